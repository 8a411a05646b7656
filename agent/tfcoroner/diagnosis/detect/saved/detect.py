"""What happened to a run, from its logs alone."""

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection, Gap
from tfcoroner.diagnosis.detect.fates import Crashed, Failed, Succeeded, Unclear
from tfcoroner.diagnosis.detect.in_flight import calls_in_logs
from tfcoroner.diagnosis.detect.saved import deaths as saved_deaths
from tfcoroner.diagnosis.detect.saved.kills import match_kill
from tfcoroner.diagnosis.detect.saved.last_words import last_words
from tfcoroner.diagnosis.detect.shared import add_plan, errors_of
from tfcoroner.logs.account import Account
from tfcoroner.logs.facts import Problem
from tfcoroner.logs.runs import MAX_RUNS
from tfcoroner.logs.syntax.lines import MAX_LINE
from tfcoroner.model.kills import KillRecord

# When errors of several kinds are printed, the first of these is the one to deal with.
_PRECEDENCE = (
    "state_not_saved",
    "plugin_not_installed",
    "provider_config_missing",
    "plugin_protocol",
    "plugin_error",
    "environment_error",
    "config_error",
    "cloud_api_error",
    "state_lock",
    "unknown",
)


def detect(logs: Account, kills: list[KillRecord] | None = None) -> Detection:
    """`kills` are those in the system's logs that may be this run's. With None, no kill is looked for."""
    found = (
        saved_deaths.oom_killed(logs, None if kills is None else match_kill(logs, kills))
        or saved_deaths.crashed(logs)
        or saved_deaths.interrupted(logs)
        or saved_deaths.killed(logs)
        or saved_deaths.failed_to_start(logs)
        or saved_deaths.vanished(logs)
        or saved_deaths.wrapper_crashed(logs)
        or _failed(logs, logs.problems)
        or _prompted(logs)
        or _failed(logs, logs.wrappers_problems)
        or _succeeded(logs)
        or _failed(logs, [] if logs.activity else logs.all(lambda log: log.errors.fragments))
        or _told_by_status(logs)
        or _unclear(logs)
    )
    found.tool, found.version = found.tool or logs.tool, logs.version
    if _was_cut_off(found):
        found.in_flight = calls_in_logs(logs)
    found.collateral_errors = sum(log.errors.collateral_count for log in logs.parts)
    found.last_words = last_words(found, logs)
    found.errors = errors_of(found, logs)
    if isinstance(found.fate, Crashed) and found.victim and found.victim.role == "core":
        found.exit_status_misleads = found.fate.how != "panic"
    for log in logs.logs:
        found.gaps += [Gap("long_lines", (log.long_lines, log.file, MAX_LINE // 1024))] * bool(log.long_lines)
        found.gaps += [Gap("too_many_runs", (log.file, MAX_RUNS))] * log.has_too_many_runs
    add_plan(found, logs)
    return found


def _was_cut_off(found: Detection) -> bool:
    fate = found.fate
    return fate.problem.cause == "unknown" if isinstance(fate, Failed) else not isinstance(fate, Succeeded)


def _failed(logs: Account, problems: list[Problem]) -> Detection | None:
    problem = min((one for one in problems if one.cause in _PRECEDENCE), key=_rank, default=None)
    if problem is None:
        return None
    if problem.cause != "plugin_not_installed":
        problem = replace(problem, provider=logs.complete(problem.provider))
    others = [other for other in problems if other.summary != problem.summary][:2]
    return Detection(
        fate=Failed(problem=problem),
        certainty=None if problem.cause == "unknown" else "proven" if problem.certain else "inferred",
        proof=list(problem.evidence),
        symptoms=[
            line for one in others for line in one.evidence[: 2 if one.cause == "state_not_saved" else 1]
        ],
    )


def _prompted(logs: Account) -> Detection | None:
    if (prompt := logs.prompt) is None:
        return None
    problem = Problem(cause="config_error", kind="prompt", speaker="core", summary="", detail=prompt.variable)
    return Detection(fate=Failed(problem=problem), certainty="inferred", proof=[prompt.evidence])


def _rank(problem: Problem) -> tuple[bool, int, bool]:
    if problem.kind == "core_bug":
        # Once core has gone wrong, what it says of the configuration may be wrong too.
        return False, _PRECEDENCE.index("environment_error"), True
    # A lock that cannot be taken ends the run. One that cannot be released is an afterthought.
    blocks = problem.cause == "state_lock" and problem.kind != "not_released"
    guess = not problem.certain or problem.cause == "unknown"
    return (
        guess,
        1 if blocks else _PRECEDENCE.index(problem.cause),
        problem.kind not in ("errored_file", "printed"),
    )


def _succeeded(logs: Account) -> Detection | None:
    if logs.success:
        return Detection(fate=Succeeded(), certainty="proven", proof=[logs.success])
    plugins_ended_well = all(
        log.has_tf_log and log.plugins.started and not (log.plugins.running or log.progress.in_flight)
        for log in logs.parts
        if log.progress.activity
    )
    if not logs.activity or not plugins_ended_well or logs.endings:
        return None
    return Detection(
        fate=Succeeded(by_tf_log_alone=True),
        certainty="inferred",
        proof=[logs.activity],
        gaps=[Gap("output_not_given")],
    )


def _told_by_status(logs: Account) -> Detection | None:
    """Core exits with 3 only from `fmt -check`, and 126 and 127 are the shell's own."""
    for ending in [] if logs.work else logs.endings:
        if ending.exit_code == 3 and ending.names_core:
            problem = Problem(cause="config_error", kind="format", summary="", reason=ending.evidence.text)
        elif ending.exit_code in (126, 127):
            problem = Problem(
                cause="environment_error", kind="not_run", summary="", reason=ending.evidence.text
            )
        else:
            continue
        return Detection(fate=Failed(problem=problem), certainty="inferred", proof=[ending.evidence])
    return None


def _unclear(logs: Account) -> Detection:
    ending = [ending.evidence for ending in logs.endings[:1]]
    activity = [logs.activity] if logs.activity else []
    if own := [end.evidence for end in logs.endings if end.names_core and end.exit_code == 1]:
        return Detection(fate=Unclear(seen="failure", lacks_its_error=True), proof=[*activity, own[0]])
    if activity:
        return Detection(
            fate=Unclear(seen="failure" if ending else "output_stops"), proof=[*activity, *ending]
        )
    return Detection(fate=Unclear(seen="system_log" if logs.has_system_log else "nothing"), proof=ending)
