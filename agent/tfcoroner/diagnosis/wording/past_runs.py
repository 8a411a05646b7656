"""What a verdict says from the history of its root module."""

from tfcoroner.capacity.changes import describe_changes
from tfcoroner.capacity.notes import limit_setting
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.phrases import size

_NOTABLE_SHARE = 0.2


def usual_memory_sentences(found: Detection) -> list[str]:
    past_runs = found.past_runs
    if not (past_runs and past_runs.usual_peak_bytes):
        return []
    peak, count = size(past_runs.usual_peak_bytes), past_runs.good_runs
    if count == 1:
        sentences = [f"Its last good run peaked at {peak}."]
    else:
        sentences = [f"It usually peaks at {peak}, over its last {count} good runs."]
    changes = [describe_changes(past_runs.changes)] if past_runs.changes else []
    if past_runs.limit_fell_from_bytes:
        changes.append(f"the limit fell from {size(past_runs.limit_fell_from_bytes)}")
    if changes:
        sentences.append(f"Since the last good run, {', and '.join(changes)}.")
    return sentences


def limit_step(found: Detection) -> str | None:
    past_runs = found.past_runs
    if not (past_runs and (limit := past_runs.suggested_limit_bytes)):
        return None
    sentences = [f"Raise the job's memory limit: {limit_setting(limit, past_runs.runner)}."]
    if past_runs.is_lower_bound:
        sentences.append("It may need more, since a killed run shows only what it had reached.")
    else:
        sentences.append("That covers what its good runs needed.")
    if past_runs.others_bytes > _NOTABLE_SHARE * limit:
        sentences.append(f"What else shares the limit held {size(past_runs.others_bytes)}.")
    return " ".join(sentences)


def going_back_steps(found: Detection) -> list[str]:
    past_runs = found.past_runs
    if not (past_runs and found.victim and (version := past_runs.last_good_version)):
        return []
    where = "in this project" if past_runs.in_project else "on this host"
    return [
        f"{found.victim.provider} {version} is the last version that ran well {where}."
        f' To go back to it, pin version = "{version}" and run init -upgrade.'
    ]
