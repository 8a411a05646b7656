"""The readers, on a tree of files in the kernel's forms. Sizes are in MiB."""

import pytest

from tfcoroner.wrap.relay.memory import limits
from tfcoroner.wrap.relay.memory.limits import limits_of

MIB = 1 << 20
NO_V1_LIMIT = 9223372036854771712 // MIB


class Tree:
    def __init__(self, root):
        self.root = root
        self.machine()

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{content}\n")

    def machine(self, **sizes):
        sizes = {"MemTotal": 8000, "SwapTotal": 0, "SwapFree": 0} | sizes
        lines = (f"{name.replace('_anon', '(anon)')}:  {size * 1024:8} kB" for name, size in sizes.items())
        self.write("meminfo", "\n".join(lines))

    def cgroup(self, path, files=(), **statistics):
        self.write(f"cgroup/{path}/memory.stat", "\n".join(f"{k} {v * MIB}" for k, v in statistics.items()))
        for name, value in dict(files).items():
            self.write(f"cgroup/{path}/memory.{name}", value * MIB if isinstance(value, int) else value)

    def rooms(self, membership):
        """The limit and the room at each place that has a limit, nearest first."""
        sized = [(limit, size) for limit in limits_of(membership) if (size := limit.size())]
        return [(size.limit // MIB, (size.capacity - limit.held().total) // MIB) for limit, size in sized]


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for name, path in ("CGROUP_ROOT", "cgroup"), ("MEMINFO", "meminfo"), ("VM_SETTINGS", "vm"):
        monkeypatch.setattr(limits, name, str(tmp_path / path))
    return Tree(tmp_path)


@pytest.mark.parametrize(
    ("statistics", "room"),
    [
        pytest.param({"anon": 100, "inactive_anon": 90, "active_anon": 10}, 400, id="anonymous"),
        pytest.param(
            {"file": 490, "active_file": 400, "file_dirty": 50, "file_mapped": 80, "slab_reclaimable": 9},
            500,
            id="page cache",
        ),
        pytest.param({"file": 300, "shmem": 300, "inactive_anon": 300}, 200, id="tmpfs"),
        pytest.param({"anon": 400, "inactive_anon": 100, "inactive_file": 300}, 400, id="MADV_FREE"),
        pytest.param({"anon": 100, "anon_thp": 80, "active_anon": 400}, 400, id="huge pages freed in part"),
        pytest.param({"anon": 50, "unevictable": 50}, 450, id="locked"),
        pytest.param(
            {"pagetables": 3, "kernel_stack": 2, "slab_unreclaimable": 4, "sock": 1}, 490, id="kernel"
        ),
    ],
)
def test_only_what_cannot_be_reclaimed_counts(tree, statistics, room):
    tree.cgroup("job", {"max": 500}, **statistics)
    assert tree.rooms("0::/job\n")[0] == (500, room)


def test_each_ancestor_with_a_limit_counts_with_its_own_use(tree):
    tree.cgroup("a", {"max": 1000}, anon=950, active_anon=950)
    tree.cgroup("a/b", {"max": "max", "high": 100}, anon=200, active_anon=200)
    tree.cgroup("a/b/c:d", {"max": 500}, anon=200, active_anon=200)
    assert tree.rooms("0::/a/b/c:d\n") == [(500, 300), (1000, 50), (8000, 8000)]


@pytest.mark.parametrize(
    ("own", "above", "swappiness", "room"),
    [
        ("max", "max", 60, 1010),
        (0, "max", 60, 10),
        (300, "max", 60, 210),
        (300, 150, 60, 60),
        ("max", "max", 0, 10),
    ],
)
def test_swap_is_room_as_far_as_the_cgroup_may_use_it(tree, own, above, swappiness, room):
    tree.machine(SwapTotal=2000, SwapFree=1000)
    tree.write("vm/swappiness", swappiness)
    tree.cgroup("a", {"swap.max": above, "swap.current": 100})
    tree.cgroup("a/job", {"max": 500, "swap.max": own, "swap.current": 100}, anon=490, active_anon=490)
    assert tree.rooms("0::/a/job\n")[0] == (500, room)


@pytest.mark.parametrize(
    ("with_swap", "swappiness", "room"), [(NO_V1_LIMIT, "60", 1100), (600, "60", 150), (600, "0", 100)]
)
def test_cgroup_v1_with_swap(tree, with_swap, swappiness, room):
    tree.machine(SwapTotal=2000, SwapFree=1000)
    held = {"total_rss": 300, "total_shmem": 100, "total_inactive_anon": 400, "total_swap": 50}
    tree.cgroup(
        "memory/job",
        {"swappiness": swappiness},
        hierarchical_memory_limit=500,
        hierarchical_memsw_limit=with_swap,
        total_cache=200,
        **held,
    )
    assert tree.rooms("4:memory:/job\n1:name=systemd:/other\n0::/other\n")[0] == (500, room)


def test_a_v1_container_has_its_own_cgroup_as_the_root(tree):
    tree.cgroup("memory", hierarchical_memory_limit=500, total_rss=100, total_active_anon=100)
    assert tree.rooms("7:cpu,memory:/docker/0123\n") == [(500, 400), (8000, 8000)]


@pytest.mark.parametrize("membership", ["", "0::/../outside\n", "4:memory:/\n"])
def test_without_a_cgroup_that_applies_only_the_machine_counts(tree, membership):
    tree.cgroup("", {"max": 500})
    tree.cgroup("memory", hierarchical_memory_limit=NO_V1_LIMIT)
    assert tree.rooms(membership) == [(8000, 8000)]


def test_the_machine_counts_its_swap_and_its_reserve_but_no_cache(tree):
    tree.write("vm/min_free_kbytes", 60 * 1024)
    tree.machine(
        MemFree=70,
        MemAvailable=0,
        Cached=1900,
        AnonPages=6000,
        Shmem=900,
        Active_anon=900,
        Inactive_anon=6000,
        SUnreclaim=40,
        SwapTotal=1000,
        SwapFree=300,
    )
    assert tree.rooms("") == [(8000, 8000 - 60 - 6940 + 300)]


def test_a_hidden_meminfo_leaves_the_cgroup_guarded(tree):
    (tree.root / "meminfo").unlink()
    tree.cgroup("", {"max": 500})
    assert tree.rooms("0::/\n") == [(500, 500)]


def test_a_group_kill_holds_for_every_limit_from_that_cgroup_up(tree):
    tree.cgroup("pod", {"oom.group": "0"})
    tree.cgroup("pod/job", {"oom.group": "1"})
    tree.cgroup("pod/job/step", {"oom.group": "0"})
    job = str(tree.root / "cgroup/pod/job")
    assert [limit.group for limit in limits_of("0::/pod/job/step\n")] == [None, job, job, job]
