"""Which of the runs on one output a trace belongs to, when no pid says so."""

import pytest
from msgspec.structs import replace

from tests.support.replay import Replay
from tfcoroner.model.run_record import BOTH, CapturedLog
from tfcoroner.recording.conclude import conclude
from tfcoroner.settings import Settings
from tfcoroner.wrap.analysis.parallel_runs import Judged, ParallelRuns, unnamed
from tfcoroner.wrap.relay.handover import Piece

SUCCESS = b"Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"
TRACE = (
    b"panic: runtime error: index out of range [1] with length 1\n\ngoroutine 1 [running]:\n"
    b"github.com/hashicorp/terraform/internal/configs.decode()\n\tconfigs/decode.go:12 +0x4c\n"
)


def incidents(tmp_path, ends, output):
    """Each run ends unseen at its time, and has all of the output."""
    replay, settings = Replay(), Settings(state_dir=str(tmp_path))
    for pid in range(len(ends)):
        replay.start(10 + pid, 1.0)
    for pid, (end, run) in enumerate(zip(ends, list(replay.tracker.runs.values()), strict=True)):
        run.record.context.run.directory = f"/{pid}"
        replay.advance(end)
        replay.tracker.check_alive(end)
        replay.end(10 + pid, end, None)
    logs = [CapturedLog(name=BOTH, pieces=[b"".join(output.values())])]
    snapshots = [replace(one, logs=logs, output_is_mixed=True) for one in replay.final_snapshots()]
    parallel = ParallelRuns(snapshots, [Piece((1, 2), *one) for one in output.items()])
    judged = [
        Judged(one, conclude(one, settings)) for one in map(parallel.without_the_errors_of_others, snapshots)
    ]
    deaths = parallel.suspects_by_death(judged)
    return [
        (one[0].conclusion if len(one) == 1 else conclude(unnamed(one), settings)).incident for one in deaths
    ]


@pytest.mark.parametrize(
    ("ends", "output", "directories"),
    [
        pytest.param((5, 10, 20), {5: SUCCESS, 10: TRACE, 20: SUCCESS}, ["/1"], id="one ended with it"),
        pytest.param((10, 10.1, 20), {10: TRACE, 10.1: SUCCESS}, [None], id="two ended with it"),
        pytest.param((5, 15, 20), {10: TRACE}, [None], id="none ended with it"),
        pytest.param((5, 10, 20), {5: TRACE, 20: TRACE}, ["/0", "/2"], id="two traces"),
        pytest.param((5, 10, 20), {5: SUCCESS}, [], id="no trace"),
    ],
)
def test_each_trace_of_core_is_one_inferred_incident(tmp_path, ends, output, directories):
    found = incidents(tmp_path, ends, output)
    assert [one.run.directory for one in found] == directories
    for one in found:
        assert (one.cause, one.certainty, "run" in {gap.what for gap in one.missing}) == (
            "panic",
            "inferred",
            True,
        )
        assert (one.victim.pid is None) == (one.run.directory is None)
