"""Steps and sentences that several causes give."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Cancel
from tfcoroner.diagnosis.wording.trackers import THE_RUNNER, BugTracker, owner_of
from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import Victim
from tfcoroner.phrases import duration, version_tuple, who

ANSWER_BEFOREHAND = (
    "Nobody can answer in CI. Pass -input=false, so that it fails at once, and give the answer beforehand: "
    "-var or TF_VAR_name for a variable, and a saved plan or -auto-approve for an apply."
)
AFTER_THE_DEADLINE = (
    "Core waits for its calls in flight, so the deadline must leave time for the slowest before the job's "
    "time limit. If the run was only slow, raise both, or split the root module."
)


def victim_name(found: Detection) -> str:
    return who(found.victim, found.tool, found.version)


def sent_by(found: Detection) -> str:
    return f", sent by {sent.sender_comm} (pid {sent.sender_pid})" if (sent := found.signal) else ""


def time_given(cancel: Cancel) -> list[str]:
    seconds = cancel.seconds_given
    return [] if seconds is None else [f"Core ended {duration(seconds)} after the first signal."]


def steps_to_guard(found: Detection) -> list[str]:
    """Suggests the guard where a cancel cut off core or its providers, which it would have shielded."""
    left, is_guarded = found.aftermath, found.context and found.context.has_cancel_guard
    was_cut_off = left.end in ("died", "unseen") or bool(found.account.losses)
    if is_guarded or left.goes_on_remotely or not (left.needs_mending and was_cut_off):
        return []
    return [
        "Run it under `tfcoroner run --guard`, which has core save its state and free its lock at a cancel."
    ]


def alias_sentences(found: Detection) -> list[str]:
    name, count = _most_aliased(found)
    return [f"Provider {name} ran as {count} processes at once: each alias starts one."] if count > 1 else []


def steps_to_use_less_memory(found: Detection, *, limit_is_shared: bool = True) -> list[str]:
    """Aliases count only against a limit that the run's processes share."""
    victim, steps = found.victim or Victim(), []
    if limit_is_shared and _most_aliased(found)[1] > 1:
        steps.append(
            "Use fewer provider aliases, since each is a process of its own, or split the root module."
        )
    elif victim.role == "wrapper":
        steps.append(f"Have {victim_name(found)} run fewer root modules at once.")
    elif victim.role == "core":
        steps.append("Split the root module, and keep large files out of the configuration and the state.")
    elif limit_is_shared and found.memory is None:
        steps.append(
            "Split the root module. If a provider has several aliases, use fewer: each is a process."
        )
    old_core = found.tool != "opentofu" and (version_tuple(found.version) or (1, 6)) < (1, 6)
    old_aws = (version_tuple(victim.provider_version) or (5, 20)) < (5, 20)
    if victim.provider == "aws" and (old_core or old_aws):
        steps.append(
            "Move to Terraform 1.6 or later with AWS provider 5.20 or later, which need far less memory."
        )
    return steps


def memory_tracker(incident: Incident) -> BugTracker:
    owner = owner_of(incident.victim, incident.run.tool)
    if owner is None:
        return BugTracker(f"{THE_RUNNER}.")
    return owner.after(f"{THE_RUNNER}. If the process used far more than its work needs, report that to")


def _most_aliased(found: Detection) -> tuple[str, int]:
    """The victim's own provider, if that has aliases."""
    counts = found.memory.provider_processes if found.memory else {}
    own = (found.victim and found.victim.provider) or ""
    if counts.get(own, 0) > 1:
        return own, counts[own]
    return max(counts.items(), key=lambda item: item[1], default=("", 0))
