"""Whether the victim of a shortage of memory caused it, or only stood by."""

from typing import Literal

from tfcoroner.logs.system.task_table import largest_task
from tfcoroner.model.incident import Hog
from tfcoroner.model.run_record import ProcessRecord, RunRecord


def largest_process(
    record: RunRecord, victim: ProcessRecord
) -> tuple[Hog | None, Literal["cgroup", "machine", "run"]]:
    """The largest process when the victim died, and among which others."""
    if victim.kill and (task := largest_task(victim.kill.record)):
        known = next((one for one in record.processes if one.pid == task.pid), None)
        name = known.title if known else task.name
        hog = Hog(pid=task.pid, name=name, rss_bytes=task.rss_bytes, is_victim=task.pid == victim.pid)
        return hog, "cgroup" if victim.kill.record.kill.scope == "cgroup" else "machine"
    return _largest_of_the_run(record, victim), "run"


def _largest_of_the_run(record: RunRecord, victim: ProcessRecord) -> Hog | None:
    ended = victim.ended or 0.0
    present = [one for one in record.processes if one.started <= ended <= (one.ended or ended) + 1]
    measured = (victim.kill and victim.kill.record.kill.anon_rss_bytes) or 0
    sizes = [(max(one.peak_rss, measured) if one is victim else one.rss, one) for one in present]
    resident, largest = max(sizes, key=lambda pair: pair[0], default=(0, victim))
    if not resident or len(present) < 2:
        return None
    return Hog(pid=largest.pid, name=largest.title, rss_bytes=resident, is_victim=largest is victim)
