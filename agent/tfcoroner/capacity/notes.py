"""A root module's capacity, in sentences."""

from tfcoroner.capacity.changes import describe_changes
from tfcoroner.capacity.outlook import SHORTEST_SPAN_DAYS, Outlook
from tfcoroner.capacity.series import MIN_RUNS
from tfcoroner.capacity.sizing import filled_its_cgroup
from tfcoroner.model.capacity import Capacity, Step
from tfcoroner.model.past_run import PastRun, Runner
from tfcoroner.phrases import size

NOISY = 0.15
_NOTABLE_OTHERS = 0.2
_STEPS_TOLD = 3


def notes_on(capacity: Capacity, outlook: Outlook, largest: PastRun, starved: PastRun | None) -> list[str]:
    """`largest` is the run that the need comes from. `starved` ran out of memory, but filled no cgroup."""
    notes = []
    need, limit, suggested = capacity.need_bytes or 0, capacity.limit_bytes, capacity.suggested_limit_bytes
    if starved and not filled_its_cgroup(largest):
        how = "was refused memory" if starved.cause == "runtime_oom" else "was killed when memory ran short"
        notes.append(f"It {how} on {starved.day}. That does not show how much would have been enough.")
    elif largest.ran_out_of_memory:
        notes.append(f"It ran out of memory on {largest.day}, so it needs {size(need)} or more.")
    elif capacity.is_lower_bound:
        notes.append("No run of this command went to its end, so it may need more.")
    notes += filter(None, [_trend(capacity, outlook)])
    notes += map(_step, capacity.steps[-_STEPS_TOLD:])
    if (capacity.others_bytes or 0) > _NOTABLE_OTHERS * need:
        notes.append(f"Of that need, {size(capacity.others_bytes or 0)} is what else shares its cgroup.")
    if limit and suggested and suggested > limit:
        if capacity.limit_scope == "cgroup":
            notes.append(f"Raise its limit: {limit_setting(suggested, capacity.runner)}.")
        else:
            notes.append(f"Move it to a machine with {size(suggested)} or more to spare.")
    if limit and suggested and capacity.oversized:
        notes.append(
            f"Its limit is far above its need. Unless other work needs the {size(limit)},"
            f" {limit_setting(suggested, capacity.runner)}."
        )
    return notes


def limit_setting(limit_bytes: int, runner: Runner | None) -> str:
    """In the runner's own terms."""
    mebibytes = -(-limit_bytes >> 20)
    count, unit = (mebibytes >> 10, "G") if mebibytes % 1024 == 0 else (mebibytes, "M")
    return {
        "pod": f"set the pod's `resources.limits.memory` to `{count}{unit}i`",
        "container": f"start the container with `--memory={count}{unit.lower()}`",
        "unit": f"set `MemoryMax={count}{unit}` in its systemd unit",
        None: f"set its cgroup's limit to {count} {unit}iB",
    }[runner]


def _trend(capacity: Capacity, outlook: Outlook) -> str | None:
    if capacity.trend is None:
        return f"A trend cannot be told from under {MIN_RUNS} comparable runs."
    if capacity.trend == "steady":
        return "Its runs vary too much for a slow trend to be told." if outlook.noise > NOISY else None
    if outlook.per_day is None:
        since = f"its runs span under {SHORTEST_SPAN_DAYS} days"
        return f"It is {capacity.trend}, but how fast cannot be told, since {since}."
    weekly = size(round(abs(outlook.per_day.middle) * 7))
    if capacity.trend == "shrinking":
        return f"It shrinks by about {weekly} a week."
    if capacity.meets_limit:
        return f"It grows by about {weekly} a week, and will meet its limit about {capacity.meets_limit}."
    if capacity.headroom_bytes is not None and capacity.headroom_bytes <= 0:
        return f"It grows by about {weekly} a week, and has met its limit."
    return f"It grows by about {weekly} a week. These runs cannot tell when it will meet its limit."


def _step(step: Step) -> str:
    moved = (
        f"On {step.time.partition('T')[0]} it went from {size(step.before_bytes)} to {size(step.after_bytes)}"
    )
    if step.changes:
        return f"{moved}, when {describe_changes(step.changes)}."
    return f"{moved}. Nothing that is recorded explains that."
