"""What happened to each of the runs in saved logs."""

from collections.abc import Sequence

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import OomKilled, Succeeded, Unclear
from tfcoroner.diagnosis.detect.saved.detect import detect
from tfcoroner.diagnosis.detect.saved.kills import distinct_kills
from tfcoroner.logs.facts import ScannedLog
from tfcoroner.logs.joining import accounts_of
from tfcoroner.model.verdict import Missing

# These print no line to say that they have finished.
_END_IN_SILENCE = ("refresh", "show", "taint", "untaint", "state", "workspace")


def detect_each(logs: Sequence[ScannedLog], not_captured: Sequence[Missing] = ()) -> list[Detection]:
    """One for each run that failed or stopped short, in order, or else one for the last success."""
    accounts = accounts_of(logs)
    kills = distinct_kills(accounts[0])
    every = [detect(account) for account in accounts]
    failures = [found for found in every if went_wrong(found)]
    results = failures or [_last_success(every)]
    # A kill explains one run. Those that have its pid choose first, and then the latest.
    free = kills
    for certainty in ("proven", "inferred") if kills or accounts[0].unit_kills else ():
        for index, found in reversed(list(enumerate(results))):
            again = found if isinstance(found.fate, OomKilled) else detect(found.account, free)
            if isinstance(again.fate, OomKilled) and again.certainty == certainty:
                results[index] = again
                free = [one for one in free if one.kill is not again.fate.kill or one.kill.pid is None]
    has_units = len({account.unit for account in accounts} - {""}) > 1
    for found in results:
        found.unit = found.account.unit or None if has_units and failures else None
        found.oom_kills = [record.kill for record in kills if not record.is_candidate]
        found.not_captured = list(not_captured)
    return results


def went_wrong(found: Detection) -> bool:
    """Whether the run failed or stopped short."""
    run = found.account
    if not isinstance(found.fate, Unclear):
        return not isinstance(found.fate, Succeeded)
    if run.work or (run.activity and run.endings) or run.first(lambda part: part.plugins.running):
        return True
    if run.operation in _END_IN_SILENCE or run.is_tf_log_alone:
        return any(ending.names_core for ending in run.endings)
    # The output of an echoed command may have gone to a file, and the job then went on.
    return run.shows_work or bool(run.activity and not run.later) or any(e.names_core for e in run.endings)


def _last_success(every: list[Detection]) -> Detection:
    """What any of the plans would replace, or found changed, is still worth a warning."""
    last = max(
        reversed(every), key=lambda found: (isinstance(found.fate, Succeeded), found.certainty == "proven")
    )
    last.replacements = list({one.address: one for found in every for one in found.replacements}.values())
    last.drift = list({one.address: one for found in every for one in found.drift}.values())
    return last
