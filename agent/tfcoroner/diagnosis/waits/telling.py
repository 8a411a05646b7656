"""Puts a stalled run's waits into words, each with what to do about it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.diagnosis.waits.activities import Activity, Doing, activities
from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.model.programs import role_by_comm
from tfcoroner.model.stacks import WAIT_KINDS, Peer, Reading, RunSigns, Wait, WaitKind
from tfcoroner.model.verdict import Call, Role
from tfcoroner.model.work import process_name, short_name

MAX_WAITS = 8
MAX_NAMED = 3

_NO_INPUT = "Add `-input=false`, so that a run fails at once where it would ask."
_REACH = "Check that the runner can reach it: the endpoint's setting, routes, firewalls and the proxy."
_STOPPED = "Find who stopped it. A process that a signal stopped goes on after `kill -CONT`."
_SLOW_CLOUD = (
    "This is normal while the cloud builds something slow. If it is overdue, see the resource's state there,"
    " and set its `timeouts`."
)
_KINDS: dict[Doing, tuple[WaitKind, str | None]] = {
    "variable": ("input", f"Set the variable with `-var`, a tfvars file or `TF_VAR_`. {_NO_INPUT}"),
    "prompt": ("input", f"Apply a saved plan, or pass `-auto-approve`. {_NO_INPUT}"),
    "lock": (
        "lock",
        "Another run holds the lock, or died with it."
        " A plan with `-lock-timeout=0s` prints who took it, and when.",
    ),
    "lookup": ("network", "Check the runner's DNS servers, and the endpoint's name."),
    "connect": ("network", _REACH),
    "reply": ("network", "The peer took the connection but is silent. Check it, and any proxy on the way."),
    "child": (
        "child",
        "See that the program needs no terminal, and give it a time limit, as with `timeout`.",
    ),
    "output": (
        "child",
        "Redirect the output of what the command starts in the background: `>/dev/null 2>&1 &`.",
    ),
    "compute": (
        "cpu",
        "Look for a very large value, `for` expression or graph, or for a loop without an end.",
    ),
    "retry": (
        "provider",
        "Its requests may be failing or throttled, which `TF_LOG_PROVIDER=debug` shows."
        " If they are throttled, lower `-parallelism`.",
    ),
    "poll": ("provider", _SLOW_CLOUD),
    "rest": ("provider", None),
}


class ProcessSigns(Struct, kw_only=True):
    role: Role
    provider: str | None = None
    readings: list[Reading] = []
    """A moment apart, oldest first."""
    why_no_stacks: str | None = None
    is_stopped: bool = False
    peers: list[Peer] = []
    programs: list[str] = []
    """What it has started, apart from providers."""
    calls: list[Call] = []


def tell_waits(processes: Sequence[ProcessSigns], run: RunSigns) -> list[Wait]:
    """Never empty. What cannot be told is listed only where nothing else can."""
    found = [wait for process in processes for wait in _waits_of(process, run)]
    told = [wait for wait in found if wait.kind != "unknown"]
    # A provider that is stopped or unreadable says more than the core that waits for it.
    untold = sorted(found, key=lambda wait: wait.role == "core")[:1]
    waits = sorted(dict.fromkeys(told or untold), key=lambda wait: WAIT_KINDS.index(wait.kind))
    return waits[:MAX_WAITS] or [Wait(kind="unknown", text="something that its stacks do not show")]


def _waits_of(process: ProcessSigns, run: RunSigns) -> list[Wait]:
    if process.is_stopped:
        return [replace(_unknown(process, "stopped by a signal or a debugger"), advice=_STOPPED)]
    if process.readings:
        found = activities(process.readings, process.role)
        return [_wait(process, run, one) for one in sorted(found, key=lambda one: one.doing == "call")]
    found = [Activity(doing, None) for doing in _without_stacks(process, run)]
    return [_wait(process, run, one) for one in found] or [
        _unknown(process, f"whose stacks cannot be read, since {process.why_no_stacks}")
    ]


def _without_stacks(process: ProcessSigns, run: RunSigns) -> list[Doing]:
    """An open connection or a provider's child proves nothing alone, since both are often kept for later."""
    is_core = process.role == "core"
    signs: dict[Doing, bool] = {
        "variable" if run.asked_for else "prompt": is_core and run.shows_prompt,
        "connect": any(not peer.is_connected for peer in process.peers),
        "child": is_core and not all(map(role_by_comm, process.programs)),
    }
    return [doing for doing, is_shown in signs.items() if is_shown]


def _wait(process: ProcessSigns, run: RunSigns, activity: Activity) -> Wait:
    doing, function = activity.doing, activity.frame.function if activity.frame else None
    where = f" in `{short_name(function)}`" if function else ""
    if doing == "call" or (doing == "rest" and process.role == "core"):
        return _unknown(process, f"at rest{where}", function)
    kind, advice = _KINDS[doing]
    addresses = _resources(process, run, doing)
    subjects = addresses or [call.type for call in process.calls if call.type]
    # With several resources in flight, nothing says which of them this goroutine serves.
    serving = f", with {_listed(subjects, 'and')} in flight" if subjects else ""
    return Wait(
        kind=kind,
        role=process.role,
        provider=process.provider,
        address=addresses[0] if len(addresses) == 1 else None,
        function=function,
        text=_describe(doing, process, run, where) + serving,
        advice=advice,
    )


def _describe(doing: Doing, process: ProcessSigns, run: RunSigns, where: str) -> str:
    who = process_name(process.role, process.provider)
    connected = [peer.address for peer in process.peers if peer.is_connected]
    connecting = [peer.address for peer in process.peers if not peer.is_connected]
    programs = _listed([f"`{name}`" for name in process.programs], "or")
    return {
        "variable": f"an answer at the prompt for {run.asked_for or 'a variable'}",
        "prompt": "an answer at a prompt",
        "lock": "the state's lock",
        "lookup": f"the network: {who} looking up a host's name{where}",
        # With none half open, the wait is in the handshake of TLS or of a proxy.
        "connect": f"the network: {who} connecting to {_any_of(connecting or connected)}{where}",
        "reply": f"the network: {who} awaiting a reply from {_any_of(connected)}{where}",
        "child": f"{f'the program {programs}' if programs else 'a program'}, which {who} started",
        "output": "a program that a provisioner left running, which holds its output open",
        "compute": f"{who}'s own computing{where}",
        "retry": f"{who}, between retries{where}",
        "poll": f"{who}, between polls{where}",
    }.get(doing, f"{who}, at rest{where}")


def _resources(process: ProcessSigns, run: RunSigns, doing: Doing) -> list[str]:
    if process.role == "core":
        is_provisioner = doing in ("child", "output", "connect", "reply")
        return [one for one in run.in_flight if is_provisioner and one in run.provisioned]
    types = {call.type for call in process.calls if call.type}
    # The resources of google-beta are named as those of google.
    prefix = (process.provider or "").partition("-")[0]
    found = [(one, kind) for one in run.in_flight if (kind := resource_type(one))]
    return [
        address
        for address, name in found
        if (name in types if types else name.partition("_")[0] == prefix) and address not in run.provisioned
    ]


def _unknown(process: ProcessSigns, what: str, function: str | None = None) -> Wait:
    text = f"{process_name(process.role, process.provider)}, {what}"
    return Wait(kind="unknown", role=process.role, provider=process.provider, function=function, text=text)


def _any_of(peers: list[str]) -> str:
    return _listed(peers, "or") or "a peer"


def _listed(names: list[str], joiner: str) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > MAX_NAMED:
        names = [*names[: MAX_NAMED - 1], f"{len(names) - MAX_NAMED + 1} others"]
    return f" {joiner} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
