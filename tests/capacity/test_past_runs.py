"""A replayed death, its record, and what its verdict says from the runs before it."""

import msgspec
import pytest

from tests.support.past_runs import MIB, leave, past_run
from tests.support.replay import Replay
from tfcoroner.diagnosis.explain import explain
from tfcoroner.model.incident import CiJob
from tfcoroner.model.need import Need, PartNeed
from tfcoroner.model.past_run import MAX_RECORD_BYTES
from tfcoroner.recording.history_record import End, entry_of
from tfcoroner.recording.keeping import detect_from_outline
from tfcoroner.recording.past_runs import with_past_runs
from tfcoroner.settings import Settings

POD = "/kubepods.slice/kubepods-pod0c5f3a1e_8f4b_4d2a_9c1e_5b6a7d8e9f00.slice"
CONTAINER = f"/system.slice/docker-{'a' * 64}.scope"
UNIT = "/system.slice/runner.service"


def killed(limit_mib=2048, limited_cgroup=UNIT, aliases=1, aws="6.46.0"):
    """A plan whose AWS provider the kernel killed in a full cgroup."""
    replay = Replay()
    replay.start(10, 1.0, argv=["plan"])
    replay.start(11, 2.0, f"terraform-provider-aws_v{aws}", parent=10)
    replay.kernel_kill(11, 3.0)
    replay.end(11, 3.0, 9)
    replay.end(10, 4.0, 1 << 8)
    [snapshot] = replay.final_snapshots()
    record, held = snapshot.record, (limit_mib - 200) * MIB
    record.context.run.ci = CiJob(system="gitlab", project="group/infra", job="plan")
    record.context.run.directory, record.context.run.workspace = "envs/prod", "default"
    record.limit_bytes, record.limit_scope, record.limited_cgroup = limit_mib * MIB, "cgroup", limited_cgroup
    record.need = Need(held, 100 * MIB, held, {"aws": PartNeed(held, 100 * MIB)})
    record.most_at_once = {"aws": aliases}
    return snapshot


def verdict(snapshot, state):
    return explain(
        with_past_runs(detect_from_outline(snapshot, Settings())[1], snapshot, Settings(state_dir=str(state)))
    )


def test_it_gives_the_usual_peak_what_changed_and_a_limit(tmp_path):
    leave(tmp_path, [past_run(day, 700 + day, aws="5.99.0") for day in range(5)])
    leave(tmp_path, [past_run(6, 30, command="init"), past_run(7, 90, directory="envs/test")])
    found = verdict(killed(aliases=4), tmp_path)
    assert found.summary.endswith(
        "It usually peaks at 1.1 GiB, over its last 5 good runs. Since the last good run, aws went from"
        " 5.99.0 to 6.46.0 and aws went from 1 to 4 processes (one for each alias)."
    )
    assert found.advice[0] == (
        "Raise the job's memory limit: set `MemoryMax=3G` in its systemd unit."
        " It may need more, since a killed run shows only what it had reached."
    )
    assert "fewer provider aliases" in found.advice[1]
    assert "parallelism" not in str(found.advice)


def test_after_a_limit_was_lowered_the_good_runs_show_how_much_is_enough(tmp_path):
    leave(tmp_path, [past_run(day, 1500) for day in range(5)])
    found = verdict(killed(limit_mib=512), tmp_path)
    assert found.summary.endswith("Since the last good run, the limit fell from 2 GiB.")
    assert found.advice == [
        "Raise the job's memory limit: set `MemoryMax=1984M` in its systemd unit."
        " That covers what its good runs needed."
    ]


@pytest.mark.parametrize(
    ("limited_cgroup", "setting"),
    [
        (POD, "set the pod's `resources.limits.memory` to `3Gi`"),
        (f"{POD}/cri-containerd-{'a' * 64}.scope", "set the pod's `resources.limits.memory` to `3Gi`"),
        (CONTAINER, "start the container with `--memory=3g`"),
        (UNIT, "set `MemoryMax=3G` in its systemd unit"),
        ("/kubepods.slice", "set its cgroup's limit to 3 GiB"),
        ("/ci.slice", "set its cgroup's limit to 3 GiB"),
    ],
)
def test_the_limit_is_in_the_terms_of_the_cgroup_that_sets_it(tmp_path, limited_cgroup, setting):
    found = verdict(killed(limited_cgroup=limited_cgroup), tmp_path)
    assert found.advice[0].startswith(f"Raise the job's memory limit: {setting}.")
    assert "good run" not in found.summary


def test_a_damaged_history_costs_the_verdict_only_its_past(tmp_path):
    leave(tmp_path, [past_run()])
    (tmp_path / "history/runs.sqlite").write_bytes(b"\xa5" * 9000)
    assert verdict(killed(), tmp_path) == verdict(killed(), tmp_path / "empty")


def record_of(directory, secrets=None, providers=0):
    record = killed().record
    record.context.run.directory = directory
    record.context.run.ci = CiJob(system="gitlab", project=directory, job=directory, url=directory)
    record.most_at_once |= {f"provider-{number}": 1 for number in range(providers)}
    return entry_of(record, End("ok"), secrets or {}).run


@pytest.mark.parametrize("letter", ["a", "\N{SNOWMAN}", "\x01", '"'])
def test_a_record_stays_within_its_size_and_keeps_its_largest_provider(letter):
    run = record_of(letter * 4000, providers=200)
    assert len(msgspec.json.encode(run)) < MAX_RECORD_BYTES
    assert "aws" in run.provider_peak_bytes
    assert run.root_module != record_of("x" + letter * 4000).root_module


def test_a_record_holds_no_secret_and_redaction_joins_no_root_modules():
    runs = [
        record_of(f"envs/{value}", {value: "API_TOKEN"}) for value in ("tok-5f1c9e7a2b", "tok-77aa01c3d9")
    ]
    assert b"tok-" not in msgspec.json.encode(runs)
    assert runs[0].root_module != runs[1].root_module


def test_a_variable_that_happens_to_match_an_id_leaves_it_whole():
    record, incident = killed().record, "20261225T105340Z-7f3a9c"
    run = entry_of(record, End("crashed", incident=incident), {"20261225": "DAY", record.key: "X"}).run
    assert (run.id, run.incident) == (record.key, incident)
