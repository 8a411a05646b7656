"""Fuzzes the kernel's messages: `.venv/bin/python fuzz/kernel.py -max_total_time=600`.

An input is a process name, a NUL, a cgroup name, a NUL, and messages. Nothing may raise, and
whatever the messages and the names, a true kill that follows is read as it was written.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tfcoroner"]):
    from tfcoroner.logs.system.kernel import OomAssembler, parse_userspace_kill

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"


def check(data):
    name, _, rest = data.partition(b"\0")
    cgroup, _, log = rest.partition(b"\0")
    assembler = OomAssembler()
    for message in log.decode(errors="replace").split("\n"):
        assembler.feed(message)
        parse_userspace_kill(message)

    comm = name[:15].decode(errors="replace")
    path = "/job/" + cgroup[:255].decode(errors="replace").replace("\n", "")
    for message in (
        "sh invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0",
        "memory: usage 8kB, limit 8kB, failcnt 1",
        f"Memory cgroup stats for {path}:",
        "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,"
        f"oom_memcg=/job,task_memcg={path},task={comm},pid=7,uid=0",
    ):
        assert assembler.feed(message) is None
    record = assembler.feed(
        f"Memory cgroup out of memory: Killed process 7 ({comm}) total-vm:9kB, anon-rss:2kB"
    )
    kill = record.kill
    assert (kill.pid, kill.comm, kill.anon_rss_bytes, kill.limit_bytes) == (7, comm, 2048, 8192)
    assert (record.oom_cgroup, record.task_cgroup) in [("/job", path), (None, None)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for path in (FIXTURES / "kernel").iterdir():
            messages = [line.partition(b";")[2] for line in path.read_bytes().splitlines()[-14:]]
            Path(corpus, path.name).write_bytes(b"a) total-vm:1kB\0b,task_memcg=/c\0" + b"\n".join(messages))
        Path(corpus, "others").write_bytes(
            b'\0\0sending SIGTERM to process 9 uid 0 "a": badness 1, '
            b"VmRSS 6 MiB\nKilled /a due to swap used\n"
            b"Task in /a killed as a result of limit of /a\nOut of memory: "
            b"Kill process 3 (a) score 1\n9 pages RAM"
        )
        atheris.Setup([sys.argv[0], corpus, "-timeout=5", *sys.argv[1:]], check)
        atheris.Fuzz()
