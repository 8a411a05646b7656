"""The memory guard against a real kernel, many times over. With `-s`, each test prints its counts."""

import contextlib

import pytest

from tests.packaging.support import deb, run
from tests.support.guest import Machine, another_guest
from tests.support.guest_hogs import APPLY_PLAN, HOGS, SPIKES, Planned
from tests.support.guest_runner import Job

pytestmark = [pytest.mark.guest, pytest.mark.full]

MIB = 1 << 20
LIMITED, BALLAST = f"MemoryMax={1024 * MIB}", 850 * MIB
# This sets memory.oom.group.
WHOLE_GROUP = "OOMPolicy=kill"
ONE_AT_A_TIME = "OOMPolicy=continue"
SHARES = [0.9 - 0.2 * n / 19 for n in range(20)]
FILL_THE_CACHE = "test -e cached || { truncate -s 200M cached; dd if=cached of=/dev/null bs=1M; }"


@contextlib.contextmanager
def trial_guest(folder, kernel_arguments=""):
    """The guard needs no daemon, so the package is only unpacked, and that on the host."""
    run("dpkg-deb", "--extract", deb(), folder / "package")
    machine = Machine(memory_mib=1536, kernel_arguments=kernel_arguments, has_own_clock=True)
    with another_guest(machine, files=[folder / "package"]) as guest:
        guest.run(
            """
            ln -s /opt/tools/package/usr/lib/tfcoroner /usr/lib; cp -P /opt/tools/package/usr/bin/* /usr/bin
            mount -o remount,size=100% /dev/shm
            """
        )
        yield guest


def plan(guest, workload):
    return Planned(guest, workload, lambda config: Job(guest, config, None))


def assert_the_guard_saves(guest, hog, tries, *properties, ballast=BALLAST, misses=0):
    outcomes = plan(guest, HOGS[hog]).try_many([(APPLY_PLAN, None)] * tries, *properties, ballast=ballast)
    saved = [one for one in outcomes if one.was_stopped and one.has_every_change]
    unlocked = [one for one in saved if not one.is_locked]
    kernel_kills = sum(one.kernel_kills > 0 for one in outcomes)
    print(f"{hog}: {tries} tries, {len(saved)} saved, {len(unlocked)} unlocked, {kernel_kills} kernel kills")
    # At full speed, core may beat the guard.
    least = tries // 4 if hog == "core, fast" else tries - misses
    good = unlocked if HOGS[hog].role == "provider" else saved
    assert len(good) >= least, set(outcomes) - set(good)
    assert sum(one.was_stopped for one in outcomes) >= tries - misses


class TestOnCgroupV2:
    @pytest.fixture(scope="class")
    @classmethod
    def machine(cls, tmp_path_factory):
        with trial_guest(tmp_path_factory.mktemp("v2")) as guest:
            yield guest

    @pytest.mark.parametrize("hog", HOGS)
    def test_the_state_is_saved_in_19_of_20_tries(self, machine, hog):
        assert_the_guard_saves(machine, hog, 20, LIMITED, WHOLE_GROUP, misses=1)

    @pytest.mark.parametrize("role", SPIKES)
    def test_no_run_that_peaks_at_70_to_90_percent_is_stopped(self, machine, role):
        planned, apply = plan(machine, SPIKES[role]), f"GOGC=off {APPLY_PLAN}"
        [alone] = planned.try_many([(apply, None)], ballast=BALLAST, wrapper="")
        tries = [
            (f"{FILL_THE_CACHE if n < 5 else 'rm -f cached'}; {apply}", int(alone.peak / share))
            for n, share in enumerate(SHARES)
        ]
        outcomes = planned.try_many(tries, WHOLE_GROUP, ballast=BALLAST)
        stopped = [one.output for one in outcomes if one.was_stopped]
        print(f"{role}: {len(tries)} runs that peak at {alone.peak // MIB} MiB alone, {len(stopped)} stopped")
        assert stopped == []
        assert {(one.status, one.has_every_change) for one in [alone, *outcomes]} == {(0, True)}
        # The page cache did fill the limit.
        assert outcomes[0].peak >= 0.99 * tries[0][1]

    @pytest.mark.parametrize("hog", HOGS)
    def test_at_the_machines_limit(self, machine, hog):
        available_kib = int(machine.run("awk '/MemAvailable/ { print $2 }' /proc/meminfo").stdout)
        assert_the_guard_saves(machine, hog, 2, ONE_AT_A_TIME, ballast=available_kib * 1024 - 200 * MIB)


class TestOnCgroupV1:
    @pytest.fixture(scope="class")
    @classmethod
    def machine(cls, tmp_path_factory):
        with trial_guest(tmp_path_factory.mktemp("v1"), "systemd.unified_cgroup_hierarchy=0") as guest:
            guest.run("test -e /sys/fs/cgroup/memory/memory.limit_in_bytes")
            yield guest

    @pytest.mark.parametrize("hog", HOGS)
    def test_the_state_is_saved(self, machine, hog):
        assert_the_guard_saves(machine, hog, 2, LIMITED, ONE_AT_A_TIME)
