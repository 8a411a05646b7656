"""Draws one crash from a seed: what is run, what goes wrong and when, and what evidence is left."""

import random
from dataclasses import dataclass

GROUPS = ("created", "updated", "replaced", "rolled", "deleted", "provisioned", "derived")
"""`replaced` is destroyed first, `rolled` is created first, and `derived` depends on a random value."""
CANCELS = ("interrupt core", "interrupt the group", "terminate the group", "cancel as GitHub does")
BLOWS = (
    *("kill core",) * 5,
    *("kill the provider",) * 3,
    *CANCELS,
    "interrupt core twice",
    "kill the group",
    "lose the reply",
    "refuse the save",
    "reject the call",
)
_WRITES = {
    "created": ["create"],
    "updated": ["update"],
    "replaced": ["delete", "create"],
    "rolled": ["create", "delete"],
    "deleted": ["delete"],
    "provisioned": ["create", "provision"],
    "derived": ["create"],
}


@dataclass(frozen=True)
class Scenario:
    seed: int
    tool: str
    backend: str
    workspace: str
    selects_by_variable: bool
    counts: dict
    """How many resources each group has."""
    command: str
    target: str | None
    parallelism: int
    output: str
    script: str
    blow: str
    event: str
    nth: int
    """The blow falls at the nth request of the kind `event`."""
    takes_effect: bool
    """Whether that request is carried out before the blow."""
    evidence: str
    cut: float

    @property
    def destroys(self):
        return self.command == "destroy"


def draw(seed, only_evidence=None):
    chance = random.Random(seed)
    pick = chance.choice
    tool, backend = pick(["terraform", "tofu"]), pick(["local", "http", "http", "s3", "s3"])
    counts = {group: chance.randint(1, 3) for group in chance.sample(GROUPS, chance.randint(1, 4))}
    command = pick([*("apply",) * 6, "apply saved", "apply saved", "destroy", "destroy", "plan", "refresh"])
    existing = [group for group in counts if group in ("updated", "replaced", "rolled", "deleted")]
    targets = existing if command == "destroy" else list(counts)
    target = pick(targets) if targets and chance.random() < 0.25 else None

    requests = [*("read",) * 2, *["lock"] * (backend != "local")]
    if command == "destroy":
        requests += ["delete"] * sum(counts[group] for group in existing if target in (None, group)) * 2
    elif command.startswith("apply"):
        changed = [group for group in counts if target in (None, group)]
        requests += [event for group in changed for event in _WRITES[group] * counts[group]] * 2
        requests += ["save", "unlock"] * (backend != "local")
    event, blow = pick(requests), pick(BLOWS)
    if blow == "refuse the save" and "save" in requests:
        event = "save"
    elif blow in ("refuse the save", "lose the reply", "reject the call") and event in (
        "lock",
        "unlock",
        "save",
    ):
        blow = "kill core"
    evidence = pick(
        ["run", "run", "run", "daemon", "log", "log", "log with its end cut", "log with its start cut"]
    )
    return Scenario(
        seed=seed,
        tool=tool,
        backend=backend,
        workspace=pick(["default", "staging"]) if backend != "http" else "default",
        selects_by_variable=chance.random() < 0.3,
        counts=counts,
        command=command,
        target=target,
        parallelism=pick([1, 2, 10]),
        output=pick(
            [*("plain",) * 3, "no colour", "json", "concise" if tool == "tofu" else "json", "discarded"]
        ),
        script=pick([*("direct",) * 3, "script", "tee", "retry", "retry after an error"]),
        blow=blow,
        event=event,
        nth=chance.randint(1, max(1, requests.count(event) // 2)),
        takes_effect=chance.random() < 0.7,
        evidence=only_evidence or evidence,
        cut=chance.random(),
    )
