"""The words for what could not be seen."""

from tfcoroner.diagnosis.detect.detection import Detection, GapKind
from tfcoroner.model.sources import OFF
from tfcoroner.model.verdict import Missing

# The public name of what is missing, and why. Each `{}` takes one of the gap's details.
_WORDS: dict[GapKind, tuple[str, str]] = {
    "kernel_log_not_given": ("kernel_log", "None was given, and only it can prove an OOM kill."),
    "kernel_log_not_read": ("kernel_log", "The kmsg source is {}, and the journal source is {}."),
    "journal_not_read": (
        "journal",
        "The journal source is {}, so a kill by earlyoom or systemd-oomd would not show.",
    ),
    "tf_log_not_given": ("tf_log", "It would give the provider's name, and its signal or status."),
    "output_not_given": ("output", "Core's own crashes and some errors never reach TF_LOG."),
    "candidate_only": ("pid", "The kernel's next line, `Killed process`, names the victim."),
    "joined_by_name": (
        "pid",
        "No pid in the run's logs matches the kill, so they are joined by name. Check that their "
        "times agree.",
    ),
    "trace_cut_short": ("trace", "It ends before the failed stack does."),
    "trace_not_given": ("trace", "It goes to standard error, and core's never reaches TF_LOG_PATH."),
    "trace_not_captured": (
        "trace",
        "Go exits so after a panic, a fatal error or a signal dump, but no trace was captured.",
    ),
    "sender_not_seen": ("sender", "The eBPF source is {}."),
    "calls_not_seen": ("in_flight", "The eBPF source is {}, and no output was read."),
    "status_not_seen": ("exit_status", "The proc-events source is {}."),
    "version_not_seen": ("version", "Neither core's logs nor its executable gave it. TF_LOG=INFO would."),
    "shared_output": (
        "run",
        "Several runs wrote to this output at once, and no pid or exit status shows which one this is about.",
    ),
    "too_many_processes": ("processes", "{}"),
    "too_many_errors": ("errors", "The list ends after {} distinct ones."),
    "long_lines": ("long_lines", "{} of the lines of {} were read only to {} KiB."),
    "too_many_runs": ("runs", "{} holds over {} runs, or too much to keep, so the last were read as one."),
}


def missing(found: Detection) -> list[Missing]:
    """Leaves out what only a source that the operator turned off would have shown."""
    gaps = [(*_WORDS[gap.kind], gap.details) for gap in found.gaps if set(gap.details) != {OFF}]
    return [
        *found.not_captured,
        *(Missing(what=what, why=why.format(*details)) for what, why, details in gaps),
    ]
