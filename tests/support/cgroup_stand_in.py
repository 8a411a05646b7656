"""A folder with a cgroup's files, which the memory guard reads in place of the kernel's."""

MIB = 1 << 20


class CgroupStandIn:
    def __init__(self, folder, limit, *, kills_whole_group=True):
        self.folder, self.limit = folder, limit
        folder.mkdir()
        folder.chmod(0o755)
        self._write("memory.max", limit)
        self._write("memory.swap.max", 0)
        self._write("memory.oom.group", int(kills_whole_group))
        self.hold(0)

    @property
    def patch(self):
        """Code for `patched`."""
        return f"""
from tfcoroner.wrap.relay.memory import limits
limits.CGROUP_ROOT, limits_of = {str(self.folder)!r}, limits.limits_of
limits.limits_of = lambda membership: limits_of("0::/")
"""

    def hold(self, anonymous, cache=0):
        lines = {"anon": anonymous, "file": cache, "shmem": 0, "inactive_anon": anonymous}
        lines |= {"inactive_file": cache} | {f"other_{n}": n for n in range(50)}
        self._write("memory.stat", "".join(f"{name} {size}\n" for name, size in lines.items()))

    def _write(self, name, content):
        (self.folder / "next").write_text(str(content))
        (self.folder / "next").chmod(0o644)
        (self.folder / "next").replace(self.folder / name)
