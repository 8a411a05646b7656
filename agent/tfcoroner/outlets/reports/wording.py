"""How sizes, times, causes and a job's own text are put before a reader."""

import re
from datetime import UTC, datetime

from tfcoroner.diagnosis.causes import cause_named, incident_causes
from tfcoroner.diagnosis.wording.trackers import BugTracker
from tfcoroner.logs.syntax.colours import COLOUR
from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import Verdict

CONFIDENTIAL = (
    "This incident keeps the text of the job's logs, or the IDs of all its resources. These may hold secrets"
    " that tfcoroner was never told. Do not publish it or its bundle."
)
LAYERS = {
    "environment": "Look at the runner",
    "configuration": "Look at the configuration",
    "cloud": "Look at the cloud's API",
    "provider": "Look at the provider",
    "core": "Look at core",
}
HAZARDS = {
    "state_lock": "The state may be locked",
    "state_behind": "The state may be behind",
    "unrecorded_resource": "A resource may be unrecorded",
    "orphan_process": "Processes were left running",
    "silent_rerun": "The command ran again",
    "masked_exit_code": "The exit status misleads",
    "replacement": "Something will be replaced",
    "drift": "Something changed outside Terraform",
}
GAPS = {
    "ebpf": "What eBPF would have shown",
    "exit_status": "The exit status",
    "in_flight": "The calls in flight",
    "journal": "The journal",
    "kernel_log": "The kernel's log",
    "log_end": "The end of the log",
    "logs": "The run's logs",
    "output": "The run's output",
    "pid": "The victim's pid",
    "sender": "Who sent the signal",
    "stderr": "Standard error",
    "stdout": "Standard output",
    "tf_log": "TF_LOG",
    "trace": "The Go trace",
}
SOURCES = {
    "cgroup": "The cgroup's counters",
    "ebpf": "eBPF",
    "journal": "The journal",
    "kmsg": "The kernel's log",
    "output": "The run's output",
    "proc-events": "Process events",
    "tf_log": "TF_LOG",
}
TOOLS = {"terraform": "Terraform", "opentofu": "OpenTofu"}

_COLOUR = re.compile(COLOUR)
_MAYBE_HIDDEN = re.compile(r"[^\n\t -~]")


def visible(text: str) -> str:
    """Drops colours, and spells out what would hide or reorder text, such as `\\u202e`."""
    return _MAYBE_HIDDEN.sub(_spell_out, _COLOUR.sub("", text).replace("\r\n", "\n"))


def _spell_out(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else match[0].encode("unicode_escape").decode()


def label(name: str, labels: dict[str, str]) -> str:
    return labels.get(name) or name.replace("_", " ").capitalize()


def cause_label(name: str) -> str:
    return cause_named(name).label


def run_cause_label(name: str | None) -> str:
    """A past run may come from another release, whose causes this one does not know."""
    return cause_label(name) if name and name in incident_causes() else label(name or "unknown", {})


def certainty_sentence(verdict: Verdict) -> str:
    """Says what the certainty is about."""
    claim = cause_named(verdict.cause).claim
    if verdict.certainty == "inferred":
        return f"It is inferred, and not proven, that {claim}."
    return f"It is proven that {claim}." if verdict.certainty else ""


def tracker(incident: Incident) -> BugTracker:
    return cause_named(incident.cause).tracker(incident)


def moment(text: str | None) -> datetime | None:
    try:
        parsed = datetime.fromisoformat(text or "")
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def date_and_time(text: str) -> str:
    return f"{parsed:%Y-%m-%d %H:%M:%S} UTC" if (parsed := moment(text)) else text


def time_of_day(text: str) -> str:
    return parsed.time().isoformat("milliseconds") if (parsed := moment(text)) else text


def seconds_between(start: str | None, end: str | None) -> float | None:
    first, last = moment(start), moment(end)
    return (last - first).total_seconds() if first and last else None


def joined(*parts: object, separator: str = " ") -> str:
    return separator.join(str(part) for part in parts if part not in (None, ""))
