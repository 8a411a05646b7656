"""A root module's capacity, in sentences."""

from collections.abc import Iterable

from tfcoroner.capacity.changes import describe_changes
from tfcoroner.capacity.days import WINDOW_DAYS
from tfcoroner.capacity.outlook import SHORTEST_SPAN_DAYS
from tfcoroner.capacity.workload import Workload
from tfcoroner.model.capacity import Capacity, NeedStep
from tfcoroner.model.past_run import Runner
from tfcoroner.phrases import size

_NOTABLE_OTHERS = 0.2


def notes_on(capacity: Capacity, shown: Workload, steps_left_out: int, job_limit: int) -> list[str]:
    """`job_limit` is enough for the jobs that have the limit which is shown."""
    notes = [
        capacity.is_idle and f"It last ran on {_day(capacity.last_run)}.",
        _shortage(capacity, shown),
        _trend(capacity, shown),
        *(_step(step, capacity) for step in capacity.steps),
        steps_left_out and f"Smaller steps are left out: {steps_left_out}.",
    ]
    if (capacity.others_bytes or 0) > _NOTABLE_OTHERS * (capacity.need_bytes or 0):
        notes.append(f"Of that need, {size(capacity.others_bytes or 0)} is what else shares its cgroup.")
    return [note for note in notes if isinstance(note, str)] + _advice(capacity, job_limit)


def shared_limit_note(capacity: Capacity, project: Iterable[Capacity]) -> str | None:
    """One job often runs several root modules, and a limit that suits one would kill a larger one."""

    def enough(module: Capacity) -> int:
        return module.suggested_limit_bytes or module.limit_bytes or 0

    sharing = (
        module
        for module in project
        if (module.job, module.limit_bytes, module.is_idle) == (capacity.job, capacity.limit_bytes, False)
    )
    if enough(largest := max(sharing, key=enough, default=capacity)) <= enough(capacity):
        return None
    return (
        f"The same job also runs {largest.root_module.title}."
        f" If they share the limit, keep it at {size(enough(largest))} or more."
    )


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


def _shortage(capacity: Capacity, shown: Workload) -> str | None:
    largest, starved = shown.largest, shown.starved
    if starved and not shown.filled_its_cgroup:
        how = "was refused memory" if starved.cause == "runtime_oom" else "was killed when memory ran short"
        return f"It {how} on {starved.day}. That does not show how much would have been enough."
    if capacity.last_oom_kill:
        when = f"on {_day(capacity.last_oom_kill)}"
        if capacity.oom_kills > 1:
            when = f"{capacity.oom_kills:,} times in {WINDOW_DAYS} days, last {when}"
        so = f", so it needs {size(shown.need)} or more" if largest.ran_out_of_memory else ""
        return f"It ran out of memory {when}{so}."
    if capacity.is_lower_bound:
        return "No run of this command went to its end, so it may need more."
    return None


def _trend(capacity: Capacity, shown: Workload) -> str | None:
    if capacity.trend in (None, "steady"):
        return None
    it = "It" if capacity.trend_command == capacity.command else f"Its {capacity.trend_command or 'run'}"
    if capacity.growth_bytes_per_day is None:
        since = f"its runs span under {SHORTEST_SPAN_DAYS} days"
        return f"{it} is {capacity.trend}, but how fast cannot be told, since {since}."
    weekly = f"by about {size(abs(capacity.growth_bytes_per_day) * 7)} a week"
    if capacity.is_idle:
        return f"{it} was {capacity.trend} {weekly}."
    if capacity.trend == "shrinking":
        return f"{it} shrinks {weekly}."
    if capacity.meets_limit:
        return f"{it} grows {weekly}, and will meet its limit about {capacity.meets_limit}."
    if capacity.headroom_bytes is not None and capacity.headroom_bytes <= 0:
        return f"{it} grows {weekly}."
    if shown.days_left == 0:
        return f"{it} grows {weekly}, and may meet its limit in its next run."
    return f"{it} grows {weekly}. These runs cannot tell when it will meet its limit."


def _step(step: NeedStep, capacity: Capacity) -> str:
    whose = (
        "its" if capacity.trend_command == capacity.command else f"its {capacity.trend_command or 'run'}'s"
    )
    moved = (
        f"On {_day(step.time)} {whose} need went from {size(step.before_bytes)} to {size(step.after_bytes)}"
    )
    if step.changes:
        return f"{moved}, when {describe_changes(step.changes)}."
    return f"{moved}. Nothing that is recorded explains that."


def _advice(capacity: Capacity, job_limit: int) -> list[str]:
    limit, suggested = capacity.limit_bytes, capacity.suggested_limit_bytes
    if not (limit and suggested):
        return []
    if capacity.oversized:
        setting = limit_setting(suggested, capacity.runner)
        return [f"Its limit is far above its need. Unless other work needs the {size(limit)}, {setting}."]
    notes = []
    if job_limit > limit and capacity.limit_scope == "cgroup":
        notes.append(f"Raise its limit: {limit_setting(suggested, capacity.runner)}.")
    elif job_limit > limit:
        notes.append(f"Move it to a machine with {size(suggested)} or more to spare.")
    if capacity.suggested_until:
        notes.append(f"At this rate, {size(suggested)} lasts until about {capacity.suggested_until}.")
    if job_limit < suggested:
        job = f"the job {capacity.job}" if capacity.job else f"the runs under {size(limit)}"
        notes.append(
            f"The suggested {size(suggested)} also holds larger runs, which have another limit."
            f" For {job} alone, {size(job_limit)} is enough."
        )
    return notes


def _day(time: str) -> str:
    return time.partition("T")[0]
