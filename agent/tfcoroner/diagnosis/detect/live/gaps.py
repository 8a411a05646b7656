"""What could not be seen of a watched run."""

from collections.abc import Iterator

from tfcoroner.diagnosis.detect.detection import Detection, Gap
from tfcoroner.diagnosis.detect.fates import Crashed, Death, Interrupted, Killed, Vanished
from tfcoroner.diagnosis.detect.live.process_death import GO_DIED
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.diagnosis.detect.saved.deaths import CORE_PANICKED
from tfcoroner.model.sources import EBPF, JOURNAL, KMSG, PROC_EVENTS


def gaps(run: RunEvidence, found: Detection) -> list[Gap]:
    if not isinstance(found.fate, Death | Interrupted):
        return []
    return [*_of_sources(run, found), *_of_a_crash(found)]


def _of_sources(run: RunEvidence, found: Detection) -> Iterator[Gap]:
    sources_down, fate = run.record.sources_down, found.fate
    unexplained = isinstance(fate, Killed | Vanished) or found.certainty == "inferred"
    if unexplained and KMSG in sources_down and JOURNAL in sources_down:
        yield Gap("kernel_log_not_read", (sources_down[KMSG], sources_down[JOURNAL]))
    elif isinstance(fate, Killed) and JOURNAL in sources_down and not found.signal:
        yield Gap("journal_not_read", (sources_down[JOURNAL],))
    if EBPF in sources_down and isinstance(fate, Killed | Interrupted) and not found.signal:
        yield Gap("sender_not_seen", (sources_down[EBPF],))
    if EBPF in sources_down and not found.in_flight and not run.saw_stdout:
        yield Gap("calls_not_seen", (sources_down[EBPF],))
    if PROC_EVENTS in sources_down and (found.process is None or found.process.status is None):
        yield Gap("status_not_seen", (sources_down[PROC_EVENTS],))
    if "limits" in sources_down:
        yield Gap("too_many_processes", (sources_down["limits"],))


def _of_a_crash(found: Detection) -> Iterator[Gap]:
    fate, process = found.fate, found.process
    has_no_trace = isinstance(fate, Vanished) or (isinstance(fate, Crashed) and fate.panic is None)
    if has_no_trace and process and process.exit_code in (GO_DIED, CORE_PANICKED):
        yield Gap("trace_not_captured")
    if isinstance(fate, Crashed) and found.victim and found.victim.role == "core" and not found.version:
        yield Gap("version_not_seen")
