"""A provider that is first seen as it exits has no command line left to name it."""

import pytest
from msgspec.structs import replace

from tests.support.diagnosis import incident_verdict
from tests.support.replay import Replay
from tfcoroner.model.run_record import TF_LOG, CapturedLog

PLUGIN = "terraform-provider-random_v3.9.0"
FOLDER = ".terraform/providers/registry.opentofu.org/hashicorp/random/3.9.0/linux_amd64"
LOGGED = (
    f"provider.{PLUGIN}: panic: invalid argument to Intn",
    f"provider.{PLUGIN}: goroutine 24 [running]:",
    f"provider.{PLUGIN}: math/rand.(*Rand).Intn(0x0?, 0x0?)",
    f"provider.{PLUGIN}: \tmath/rand/rand.go:180 +0x4c",
    f'provider: plugin process exited: plugin={FOLDER}/{PLUGIN} id=11 error="exit status 2"',
)


@pytest.mark.parametrize("status", [2 << 8, None], ids=["with its status", "polled"])
def test_the_log_names_it(status):
    player = Replay()
    player.start(10, 100)
    player.start(11, 101, "terraform-provi", parent=10)
    player.end(11, 101.05, 2 << 8)
    player.end(10, 101.1, 1 << 8)
    [snapshot] = player.final_snapshots()
    snapshot.record.providers[0].status = status
    text = "".join(f"2026-01-01T00:00:00.000Z [ERROR] {line}\n" for line in LOGGED)

    verdict = incident_verdict(replace(snapshot, logs=[CapturedLog(name=TF_LOG, pieces=[text.encode()])]))

    victim = verdict.victim
    assert (verdict.cause, victim.pid) == ("panic", 11)
    assert (victim.provider, victim.provider_version) == ("random", "3.9.0")
