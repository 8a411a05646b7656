"""The times that the unlock step gives must leave out the lock of a run that came later."""

from datetime import datetime

import pytest

from tests.support.replay import PROVIDER, Replay
from tfcoroner.recording.keeping import detect_from_outline
from tfcoroner.settings import Settings


@pytest.mark.parametrize(("providers", "seconds"), [([103, 500], 3.2), ([], 900.2)])
def test_it_ends_at_the_first_provider_or_else_at_the_death(providers, seconds):
    player = Replay()
    player.start(10, 100)
    for pid, started in enumerate(providers, 11):
        player.start(pid, started, PROVIDER, parent=10)
    player.end(10, 1000, 9)

    _, found = detect_from_outline(player.final_snapshots()[-1], Settings())

    earliest, latest = map(datetime.fromisoformat, found.aftermath.lock_window)
    assert (latest - earliest).total_seconds() == pytest.approx(seconds, abs=0.5)
