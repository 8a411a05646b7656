"""What the causes share in which the run printed an error and nothing died."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed
from tfcoroner.logs.errors.core_list import is_fixed_sentence, sentences
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import argument, product, program, sentence

AdviceByKind = Mapping[str | None, Sequence[str]]
"""Templates for `advice_for`. The kind None serves for the kinds that are not listed."""

SERVER_DOWN = (
    "The server that holds the download failed or is busy. Look at its status page, and run it again later."
)
MAX_CORES_WORDS = 450
MAX_QUOTED = 1500
_DOING = {"create": "creating", "update": "changing", "delete": "destroying", "read": "reading"}
_OBSTACLES = {
    "disk": ("the disk is full", "Free some disk space"),
    "files": ("the file may not be written", "Mend the owner and mode of the state's file and folder"),
    "network": ("the backend could not be reached", "Mend the runner's connection to the backend"),
    "proxy": ("a proxy asked for credentials", "Give the job its credentials for the proxy"),
    "credentials": ("the job has no valid credentials", "Give the job its credentials for the backend"),
    "authentication": (
        "the backend did not accept the job's credentials",
        "Renew the job's credentials, and make them last as long as a run",
    ),
    "permissions": ("the backend denied access", "Let the job's identity write to the backend"),
    "not_found": (
        "the backend's table, bucket or object was not found",
        "Create the table or bucket, or correct its name and region in the backend's settings",
    ),
    "server_error": ("the backend failed on its side", "Wait until the backend is well again"),
}


class FailureCause(Cause[Failed]):
    fate = Failed
    advice_by_kind: AdviceByKind

    @abstractmethod
    def describe(self, problem: Problem, found: Detection) -> str:
        """The summary."""

    def subject(self, problem: Problem) -> list[str | None]:
        """What tells one error of this cause from another."""
        about = problem.provider and problem.provider.name if problem.speaker == "core" else None
        operation = problem.reply and problem.reply.operation
        return [problem.kind, about or operation or problem.resource_type]

    def fits(self, fate: Failed, found: Detection) -> bool:
        return fate.problem.cause == self.name

    def summary(self, fate: Failed, found: Detection) -> str:
        return self.describe(fate.problem, found)

    def advice(self, fate: Failed, found: Detection) -> list[str]:
        return advice_for(fate.problem, found.tool, self.advice_by_kind)

    def fault(self, fate: Failed, found: Detection) -> list[str | None]:
        words = " ".join(filter(None, self.subject(fate.problem)))
        return [words] if words else []


def advice_for(problem: Problem, tool: str | None, by_kind: AdviceByKind) -> list[str]:
    values = {
        "tf": program(tool),
        "product": product(tool),
        "provider": f"provider {problem.provider.name}" if problem.provider else "the provider",
        "address": argument(problem.address, "ADDRESS"),
        "lock": argument(problem.lock.id if problem.lock else None, "LOCK_ID"),
        "mend": obstacle_of(problem)[1] or "Mend what kept the state from being written",
        "at": place_of(problem),
    }
    return [text.format_map(values) for text in by_kind.get(problem.kind) or by_kind[None]]


def heading_of(problem: Problem) -> str:
    return problem.summary.rstrip(":. ")


def reason_of(problem: Problem) -> str:
    """All the error's words, except where core adds paragraphs of its own advice."""
    if problem.speaker != "core" or len(problem.reason) <= MAX_CORES_WORDS:
        return problem.reason.rstrip(": ")
    heading = heading_of(problem)
    its_own = " ".join(part for part in sentences(problem.reason) if not is_fixed_sentence(part))
    if len(its_own) <= MAX_QUOTED and heading in its_own:
        return its_own.rstrip(": ")
    return heading if (problem.detail or "") in heading else f"{heading} ({problem.detail})"


def said_by(problem: Problem) -> str:
    """A sentence that gives the speaker and all that it said."""
    who = {"provider": provider_of(problem), "provisioner": "the provisioner"}.get(problem.speaker or "")
    return sentence(f"{who} said: {problem.reason}" if who else f"The error was: {problem.reason}")


def obstacle_of(problem: Problem) -> tuple[str, str | None]:
    """What kept core from the state, as the end of a sentence, and how to mend it."""
    what, mend = _OBSTACLES.get(problem.obstacle or "", (None, None))
    words = problem.detail or (problem.reply and problem.reply.code)
    if what is None:
        return detail_of(problem), None
    return f": {what}" + (f" ({words})" if words else ""), mend


def detail_of(problem: Problem) -> str:
    return f": {problem.detail}" if problem.detail else ""


def place_of(problem: Problem) -> str:
    return f" at {problem.place}" if problem.place else ""


def target_of(problem: Problem) -> str:
    if problem.address:
        return f" for {problem.address}"
    return (f" for the {problem.resource_type}" if problem.resource_type else "") + place_of(problem)


def in_its_place(what: str, problem: Problem) -> str:
    """`While creating kiln_pot.a, a wait timed out`, as far as the resource and the work are known."""
    doing = _DOING.get(problem.action or "")
    where = f"while {doing} {problem.address}" if doing else target_of(problem).lstrip()
    return f"{where}, {what}" if where else what


def provider_of(problem: Problem) -> str:
    provider = problem.provider
    if provider is None:
        return "a provider"
    return " ".join(filter(None, ["provider", provider.address or provider.name, provider.version]))
