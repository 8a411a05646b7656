"""A death is scanned, detected and explained once, and the order of the scans changes no result."""

import cProfile
import pstats
import signal

import pytest

from tests.logs.outline.places import TRACE, boxed_error
from tests.support.replay import PROVIDER, Replay
from tfcoroner.findings import verdict_on
from tfcoroner.model.events import Output
from tfcoroner.recording import keeping
from tfcoroner.recording.conclude import conclude
from tfcoroner.settings import Settings

LOST = boxed_error(
    "Plugin did not respond",
    "The plugin encountered an error, and failed to respond to the "
    "plugin.(*GRPCProvider).ApplyResourceChange call.",
)
LOCKED = boxed_error("Error acquiring the state lock", "Lock Info:\n  ID:        1\n  Who:       me@runner")


def snapshot_of(errors, provider_status):
    player = Replay(without=())
    player.start(10, 100.0)
    player.start(11, 101.0, PROVIDER, parent=10)
    player.deliver(Output(101.5, 10, 1, b"a_b.c: Creating...\n" if provider_status else b"\n"))
    player.end(11, 102.0, provider_status)
    player.deliver(Output(102.1, 10, 2, errors.encode()))
    player.end(10, 102.2, 1 << 8)
    [snapshot] = player.final_snapshots()
    return snapshot


@pytest.mark.parametrize("log_text", [False, True])
@pytest.mark.parametrize(("errors", "status"), [(LOST + TRACE, 2 << 8), (LOST, signal.SIGKILL)])
def test_a_providers_death_is_scanned_detected_and_explained_once(tmp_path, errors, status, log_text):
    snapshot, profile = snapshot_of(errors, status), cProfile.Profile()
    conclusion = profile.runcall(conclude, snapshot, Settings(state_dir=str(tmp_path), log_text=log_text))
    assert conclusion.incident.victim.role == "provider"

    def calls(file, name):
        counts = pstats.Stats(profile).stats.items()
        return sum(one[1] for (path, _, called), one in counts if path.endswith(file) and called == name)

    assert calls("logs/scan.py", "__init__") == len(snapshot.logs) == 2
    assert calls("live/detect.py", "detect") == calls("diagnosis/explain.py", "explain") == 1


@pytest.mark.parametrize(("errors", "status"), [(LOST + TRACE, 2 << 8), (LOCKED, 0)])
def test_a_wrong_guess_changes_no_result(monkeypatch, errors, status):
    snapshot, results = snapshot_of(errors, status), []
    for guess in (False, True):
        monkeypatch.setattr(keeping, "_seems_to_have_died", lambda _, guess=guess: guess)
        kept, found = keeping.detect_from_outline(snapshot, Settings())
        results.append((kept.logs, found.fate, verdict_on(found)))
    assert results[0] == results[1]
