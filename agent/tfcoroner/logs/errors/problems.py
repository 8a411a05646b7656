"""Reads one of Terraform's errors: first who raised it, and then what it means."""

from collections.abc import Mapping

from tfcoroner.logs.errors import core, provider
from tfcoroner.logs.errors.diagnostic import MAX_BODY, Diagnostic
from tfcoroner.logs.errors.distinct import count_error
from tfcoroner.logs.errors.replies import leaves_the_outcome_open, says_it_exists
from tfcoroner.logs.errors.rules import Meaning, anywhere, first_that_fits
from tfcoroner.logs.errors.speakers import Voice, who_spoke
from tfcoroner.logs.facts import MAX_ITEMS, Problem, RunFacts, Work
from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.logs.syntax.names import provider_in_message, provider_of_resource
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.terraform.changes import MAX_CHANGES
from tfcoroner.model.verdict import Evidence

__all__ = ["CORE_NOT_STARTED", "MAX_BODY", "Diagnostic", "read_error", "record_error"]

MAX_CANDIDATES = 64
MAX_READ_IN_FULL = 300
MAX_OF_A_CAUSE = MAX_ITEMS // 2
# How wrappers written in Go say it.
CORE_NOT_STARTED = r"(?:fork/exec \S{0,200}/|exec: \")(?:terraform|tofu)\"?: "
_FROM_WRAPPERS = (
    anywhere("environment_error", "bad_program", f"^{CORE_NOT_STARTED}(?:exec format error|bad CPU type)"),
    anywhere("environment_error", "files", f"^{CORE_NOT_STARTED}permission denied"),
    anywhere("environment_error", "missing_program", r"\b(?:terraform|tofu): (?:command )?not found",
             f"^{CORE_NOT_STARTED}", r"\bspawn (?:\S{1,300}/)?(?:terraform|tofu) ENOENT"),
    anywhere("environment_error", "node_heap", "JavaScript heap out of memory"),
)  # fmt: skip
_TERRAGRUNTS_FILE = r"\b(?:terragrunt|root)\.hcl line "
_CORES_OWN_BUG = r"(?:is(?: always)?|suggests|indicates) a bug in (?:Terraform|OpenTofu)(?! [Pp]rovider)"
_RPC = r"\(\*GRPCProvider\)\.(\w{1,60})"
_ORPHAN = (
    r"To work with (?P<resource>\S+)"
    r"|(?:its original.*? |configuration for )(?P<block>(?:module\.\S+)?provider[.\[]\S+)"
)
_SUBJECT = r"(?:When applying changes to|When expanding the plan for) ([a-z]\S{1,500}?),? "
_ABOUT_PLUGINS = ("start_failure", "vanished", "plugin_not_installed", "provider_config_missing",
                  "plugin_protocol", "plugin_error")  # fmt: skip


def record_error(facts: RunFacts, diagnostic: Diagnostic) -> None:
    errors, in_flight = facts.errors, facts.progress.in_flight
    errors.count += 1
    problem = diagnostic.problem = read_error(diagnostic, in_flight, in_full=errors.count <= MAX_READ_IN_FULL)
    if problem.speaker:
        facts.stops.prompt = None
    if problem.cause == "vanished":
        errors.collateral_count += 1
    elif problem.address and problem.cause not in ("interrupted", "plugin_error"):
        in_flight.pop(problem.address, None)
        if len(errors.answered) < MAX_CHANGES:
            errors.answered[problem.address] = problem.kind
    count_error(errors.distinct, problem)
    # Each cause has its own room, so that a flood of one cannot hide another.
    if (kept := errors.kept_by_cause.get(problem.cause, 0)) < MAX_OF_A_CAUSE:
        errors.kept_by_cause[problem.cause] = kept + 1
        errors.printed.append(problem)


def read_error(diagnostic: Diagnostic, in_flight: Mapping[str, Work], *, in_full: bool = True) -> Problem:
    """`in_flight` has the resources that were begun and not finished when the error was printed.

    Unless it is read `in_full`, all that is asked of a provider's error is whether it calls for an import.
    """
    summary, body = diagnostic.words()
    text = f"{summary} {body}".rstrip()
    work = _work_of(diagnostic, in_flight)
    names_nothing = not (diagnostic.address or diagnostic.place)
    in_call = work is not None or (names_nothing and bool(in_flight))
    voice = who_spoke(diagnostic, summary, body, in_call=in_call)
    problem = Problem(
        cause="unknown",
        speaker=voice.speaker,
        summary=diagnostic.summary,
        reason=_reason(summary, body),
        address=diagnostic.address,
        resource_type=resource_type(diagnostic.address or "") or diagnostic.resource_type,
        place=diagnostic.place,
        bare=diagnostic.is_bare,
    )
    if work and voice.speaker in ("provider", "provisioner"):
        problem.address, problem.action = work.address, work.action
        problem.resource_type = resource_type(work.address)
    if voice.speaker == "core":
        _read_cores(problem, voice, diagnostic, text[voice.start :])
    elif voice.speaker == "provisioner":
        _take(problem, provider.read_provisioner(text))
    elif voice.speaker == "provider" and not in_full:
        _take(
            problem, Meaning("cloud_api_error", "duplicate" if says_it_exists(text) else None, certain=False)
        )
    else:
        _read_providers(problem, diagnostic, summary, text, in_call)
        is_unexplained = problem.kind is None and problem.cause in ("cloud_api_error", "unknown")
        if is_unexplained and problem.address and leaves_the_outcome_open(text):
            problem.kind = "lost_reply"
    may_be_cores = voice.speaker in ("core", None) and problem.cause in ("config_error", "unknown")
    if may_be_cores and "a bug in " in text and compiled(_CORES_OWN_BUG).search(text):
        _take(problem, Meaning("unknown", "core_bug"))
    if diagnostic.read_as:
        problem.cause, problem.kind, problem.certain = diagnostic.read_as
    problem.evidence = [diagnostic.heading, *_telling_lines(diagnostic, problem.detail)]
    return problem


def _work_of(diagnostic: Diagnostic, in_flight: Mapping[str, Work]) -> Work | None:
    """Before 0.15 an error names only its block, and the error of a destroy names nothing."""
    if diagnostic.address:
        return in_flight.get(diagnostic.address)
    if len(in_flight) > MAX_CANDIDATES or (diagnostic.place and not diagnostic.resource_type):
        return None
    block = f"{diagnostic.block_type}.{diagnostic.block_name}" if diagnostic.place else ""
    fitting = [work for address, work in in_flight.items() if block in address]
    return fitting[0] if len(fitting) == 1 else None


def _reason(summary: str, body: str) -> str:
    if not body:
        return summary
    return f"{summary} {body}" if summary.endswith((".", ":", "?", "!")) else f"{summary}: {body}"


def _take(problem: Problem, meaning: Meaning) -> None:
    problem.cause, problem.kind, problem.certain, problem.detail = meaning


def _read_cores(problem: Problem, voice: Voice, diagnostic: Diagnostic, text: str) -> None:
    # A heading that a later release has added is still about the file that it points into.
    _take(
        problem, core.read(voice.heading, text) if voice.heading else Meaning("config_error", certain=False)
    )
    is_mistake = problem.cause == "config_error" and problem.kind != "function_panic"
    if is_mistake and compiled(_TERRAGRUNTS_FILE).search(problem.place or ""):
        problem.kind = "terragrunt"
    if problem.kind == "provider_block":
        # Core adds this to any failure of a provider that has no block, so the other error counts more.
        problem.certain = False
    if rpc := compiled(_RPC).search(text):
        problem.rpc = rpc[1]
    if problem.cause in _ABOUT_PLUGINS or problem.kind == "constraints":
        problem.provider = provider_in_message(f"{problem.reason} {problem.address or ''}")
    if problem.cause == "state_lock":
        problem.lock = core.read_lock([diagnostic.summary, *(line.text for line in diagnostic.body)])
        if problem.kind in ("held_in_cloud", "held_in_pg"):
            # Their Lock Info describes the run that asked, which a reader would take for the holder.
            problem.reason = problem.reason.partition(" Lock Info:")[0]
    elif problem.cause == "provider_config_missing":
        for named in compiled(_ORPHAN).finditer(text):
            problem.address = problem.address or named["resource"]
            problem.provider_block = problem.provider_block or named["block"]
    elif problem.cause == "plugin_error" and (subject := compiled(_SUBJECT).search(text)):
        problem.address = problem.address or subject[1].rstrip(":")


def _read_providers(problem: Problem, diagnostic: Diagnostic, summary: str, text: str, in_call: bool) -> None:
    """An error that nothing marks as a provider's may still be one that a paste has cut from its address."""
    if problem.speaker is None and (meaning := first_that_fits(_FROM_WRAPPERS, text)):
        problem.speaker = "wrapper"
        _take(problem, meaning)
        return
    in_provider_block = diagnostic.block == "provider" or bool(problem.address and not problem.resource_type)
    situation = provider.Situation(
        is_known_to_be_providers=problem.speaker == "provider",
        resource_type=problem.resource_type,
        in_call=in_call,
        at_argument=bool(diagnostic.at_argument),
        in_provider_block=in_provider_block,
    )
    old_core = None if diagnostic.is_modern or diagnostic.boxed else first_that_fits(core.OLD_WORDINGS, text)
    if meaning := old_core or provider.read(summary, text, situation):
        _take(problem, meaning)
    elif problem.bare:
        problem.kind = "stray"
    if old_core:
        problem.speaker = "core"
    elif in_provider_block:
        problem.provider = provider_in_message(
            f" {problem.address or ''} provider.{diagnostic.block_type or ''}"
        )
    else:
        problem.provider = provider_of_resource(problem.resource_type)


def _telling_lines(diagnostic: Diagnostic, detail: str | None) -> list[Evidence]:
    """The line that holds the underlying error, or else the first under the heading."""
    words = (detail or "").split()
    for clue in (" ".join(words[:3]), " ".join(words[-2:])):
        line = next((line for line in diagnostic.body if clue in line.text), None)
        if line and clue not in diagnostic.summary:
            return [line]
    return diagnostic.body[:1]
