"""How to get past a crash until it is fixed. What the process was doing, as its stack shows, decides that."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed
from tfcoroner.diagnosis.wording.suspects import BAD_BINARY, in_order
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.go_code import CORE_CODE
from tfcoroner.phrases import argument, program

_NARROW = (
    "It crashed while it worked through the resources. Narrow it down with `{tf} plan -target={address}`."
)
_SERVED_CALL = r"hashicorp/terraform.*\(\*(?:GRPCProviderServer|[Ss]erver)\)\.(\w+)$"
_LEAVE_OUT = "Leave {resource} out for now: {how}"
# By core's packages. The innermost frame that is in one of them decides.
_IN_CORE = {
    r"/(?:backend/(?:remote|init|atlas|backendbase)|cloud\.|states/remote)": (
        "It crashed in the state's backend, and not on a resource. Check the backend's settings and "
        "credentials, and what its server answers."
    ),
    r"/states/(?:statefile|statemgr)\.": (
        "It crashed while it read or wrote the state. Keep a copy of the state, and check that it is whole."
    ),
    r"/configs(?:/configload\.|\.(?:\(\*Parser\)|decode|BuildConfig|NewModule))": (
        "It crashed while it read the configuration. Find the block by taking out the latest changes, and "
        "running `{tf} validate` each time."
    ),
    r"/(?:getproviders|providercache|getmodules|initwd|registry|depsfile)\.": (
        "It crashed while it installed providers or modules. Check their sources and any mirror, and try "
        "again without the .terraform folder."
    ),
    r"/command/(?:format|jsonformat|jsonplan|jsonstate)\b": (
        "It crashed while it printed a plan or the state. A value that it cannot show is the usual "
        "reason, so look at the arguments and outputs that changed last."
    ),
    r"/(?:terraform|tofu)\.(?:\(\*?(?:[Nn]ode|Eval|evaluationStateData|ContextGraphWalker)|node)": _NARROW,
}
# By the call that a provider was serving.
_IN_A_PROVIDER = {
    r"Configure(?:Provider)?|Get(?:Provider)?Schema|(?:Validate|Prepare)ProviderConfig": (
        "It died before it worked on any resource. Check the arguments of its provider block."
    ),
    r"Upgrade(?:Resource)?(?:State|Identity)": (
        "It crashed while it upgraded what an older version of it had stored. Use that version for now."
    ),
    r"ImportResourceState": "It crashed during an import. Check the ID's form in the provider's manual.",
    r"ReadResource": (
        "It crashed while it refreshed {resource}. Check whether the object was changed or deleted by hand. "
        "`{tf} plan -refresh=false` skips the refresh, and so misses any drift."
    ),
}


def way_round(crash: Crashed, found: Detection) -> list[str]:
    panic, role = crash.panic, found.victim and found.victim.role
    if panic and panic.message.startswith(("SIGILL", "SIGBUS")):
        return in_order([BAD_BINARY], found)
    if role == "wrapper":
        return []
    calls = [
        call for call in found.in_flight if role == "core" or not panic or call.type == panic.resource_type
    ]
    addresses = [call.address for call in calls if call.address]
    resource = addresses[0] if len(addresses) == 1 else None
    step = _in_a_provider(crash, found) if role == "provider" else _in_core(crash, bool(addresses))
    if panic and panic.kind == "concurrent_map":
        step = "Rerun with -parallelism=1: this is a race between two calls."
    address = argument(resource, "ADDRESS")
    exclude = f"`-exclude={address}` does so from OpenTofu 1.9."
    values = {
        "tf": program(found.tool),
        "address": address,
        "resource": resource or "the resource that it was working on",
        "how": exclude if found.tool == "opentofu" else "name the others with -target.",
    }
    return [step.format_map(values)] if step else []


def _in_core(crash: Crashed, was_at_work: bool) -> str | None:
    functions = [frame.function for frame in crash.stack if CORE_CODE.match(frame.function)]
    steps = (step for name in functions for code, step in _IN_CORE.items() if compiled(code).search(name))
    return next(steps, _NARROW if was_at_work and not functions else None)


def _in_a_provider(crash: Crashed, found: Detection) -> str:
    """The outermost frames name the call. Without them, the calls in flight do, if they agree."""
    methods = (compiled(_SERVED_CALL).search(frame.function) for frame in crash.stack)
    calls = [method[1] for method in methods if method][-1:] or [call.rpc or "" for call in found.in_flight]
    for call, step in _IN_A_PROVIDER.items():
        if calls and all(compiled(call).fullmatch(name) for name in calls):
            return step
    return _LEAVE_OUT
