"""Compares what tfcoroner says of one crash with the truth, and then follows its advice."""

import contextlib
import functools
import json
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tests.recovery.lab.crash import Crash
from tests.recovery.lab.reader import doubled, follow_steps, without_tainted
from tests.recovery.lab.scenario import draw
from tests.recovery.lab.services import serving
from tests.recovery.lab.stack import address_of
from tests.support.daemon import TFCORONER, Daemon

_NO_INCIDENT = {"retry": "safe", "changes": [], "gaps": [], "steps": []}
"""A watched job that gets no incident and no warning is run again, so that counts as the claim `safe`."""
_WARNING = re.compile("Do not run it again|Whether it is safe")


@dataclass
class Outcome:
    seed: int
    faults: list = field(default_factory=list)
    retry: str | None = None
    """What tfcoroner said, or None where nothing was left to ask."""
    lost: int = 0
    """How many objects the crash left outside the state."""
    is_locked: bool = False
    is_safe: bool = False
    """The run was safe to repeat, and the evidence was whole."""
    is_plainly_safe: bool = False
    """Besides, it was not safe by luck: an unsafe run would have left other evidence."""
    story: str = ""


def trials(seeds, jobs, **options):
    """Each worker is a process, since a daemon watches all that is below the process that starts it."""
    with ProcessPoolExecutor(jobs) as workers:
        yield from workers.map(functools.partial(trial, **options), seeds)


def trial(seed, program=Path(TFCORONER[0]), guard=False, evidence=None):
    scenario = draw(seed, evidence)
    with contextlib.ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="lab-")))
        crash = Crash(scenario, held.enter_context(serving()), folder, program, guard)
        held.callback(crash.pipeline.close)
        crash.prepare()
        doomed = crash.stack.doomed()
        with _watching(crash, folder, program):
            crash.run()
        outcome = Outcome(seed, story=f"{scenario}\n{crash.pipeline.log}")
        _judge(crash, doomed, outcome)
        return outcome


@contextlib.contextmanager
def _watching(crash, folder, program):
    if crash.scenario.evidence != "daemon":
        yield
        return
    with Daemon(folder, command=[program]) as crash.daemon:
        yield
        crash.daemon.settle()
        told = crash.pipeline.shell(f"TFCORONER_SOCKET={crash.daemon.socket} tfcoroner explain")
        crash.explanation = told.stdout + told.stderr


def _sources(crash):
    """The arguments with which `recover` finds each account of the crash."""
    scenario, pipeline = crash.scenario, crash.pipeline
    if not scenario.evidence.startswith("log"):
        has_store = Path(pipeline.env["TFCORONER_STATE_DIR"]).exists()
        if found := [one["id"] for one in (pipeline.incidents() if has_store else [])]:
            return found
        is_unrecorded = scenario.evidence == "run" and scenario.blow == "kill the group" and crash.was_struck
        if not (is_unrecorded or _WARNING.search(pipeline.log + crash.explanation)):
            return []
    lines = pipeline.log_path.read_bytes().splitlines(keepends=True)
    at = int(len(lines) * scenario.cut)
    kept = {"log with its end cut": lines[:at], "log with its start cut": lines[at:]}.get(
        scenario.evidence, lines
    )
    pipeline.log_path.write_bytes(b"".join(kept))
    return [f"--log {pipeline.log_path}"] if pipeline.log.strip() else None


def _judge(crash, doomed, outcome):
    scenario, pipeline, services = crash.scenario, crash.pipeline, crash.services
    recorded = crash.stack.recorded()
    lost = {address_of(one) for key, one in services.objects.items() if key not in recorded}
    outcome.lost, outcome.is_locked = len(services.objects.keys() - recorded.keys()), services.is_locked
    is_tainted = any(one.get("status") == "tainted" for one in recorded.values())
    is_whole = "cut" not in scenario.evidence and scenario.output != "discarded"
    is_clean = services.objects.keys() == recorded.keys() and not (services.is_locked or is_tainted)
    kept = {key: address_of(one) for key, one in services.objects.items() if key not in doomed}

    sources = _sources(crash)
    if sources is None:
        return
    recoveries = [pipeline.json(f"recover {source}") for source in sources] or [_NO_INCIDENT]
    outcome.story += "\n".join(json.dumps(one, indent=1) for one in recoveries)
    is_called_safe = all(one["retry"] == "safe" for one in recoveries)
    outcome.retry = "safe" if is_called_safe else "not safe"
    outcome.is_safe = is_whole and is_clean
    outcome.is_plainly_safe = outcome.is_safe and not _depends_on_luck(crash)
    if _hides_a_whole_run(scenario):
        return

    listed = {change["address"] for one in recoveries for change in one["changes"]}
    if lost - listed and not any(one["gaps"] for one in recoveries):
        outcome.faults.append(f"list: {sorted(lost - listed)} are outside the state, and no gap is given")
    if not is_called_safe:
        outcome.faults += follow_steps(crash, recoveries, kept, outcome)
    elif services.is_locked:
        outcome.faults.append("safe: the lock is held")
    elif scenario.command not in ("plan", "refresh"):
        pipeline.shell(crash.command(as_retry=True))
        if twice := doubled(services):
            outcome.faults.append(f"safe: a retry left two of {twice}")
        # Core replaces what it has tainted. Only a provisioner's error shows that it did.
        shown = {key: one for key, one in kept.items() if sources and ".provisioned[" in one}
        kept = without_tainted(kept, recorded) | shown
        if gone := sorted(address for key, address in kept.items() if key not in services.objects):
            outcome.faults.append(f"safe: a retry destroyed {gone}")


def _depends_on_luck(crash):
    """Whether a create, an orphan's write or the release of the lock was open when the evidence ends."""
    scenario = crash.scenario
    is_cut_off = scenario.blow in ("kill core", "kill the group", "interrupt core twice")
    outlives_its_job = scenario.blow == "cancel as GitHub does" and scenario.script != "direct"
    is_open = is_cut_off and (scenario.backend != "local" or scenario.event in ("update", "delete"))
    return crash.cut_a_create or (crash.was_struck and (is_open or outlives_its_job))


def _hides_a_whole_run(scenario):
    """A cut log of a script that retries can be, line for line, the whole log of one harmless run."""
    return "cut" in scenario.evidence and scenario.script.startswith("retry")
