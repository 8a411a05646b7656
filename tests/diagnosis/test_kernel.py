from pathlib import Path

import pytest

from tfcoroner.logs.system.kernel import OomAssembler, parse_userspace_kill

RECORDINGS = Path(__file__).parent.parent / "fixtures" / "kernel"
SIZES = "total-vm:900000kB, anon-rss:2048kB, file-rss:0kB, shmem-rss:0kB, UID:0 pgtables:8kB oom_score_adj:0"


def recorded(name):
    return [line.partition(";")[2] for line in (RECORDINGS / f"{name}.kmsg").read_text().splitlines()]


def kills(messages):
    assembler = OomAssembler()
    return [record for message in messages if (record := assembler.feed(message))]


def summary(limited, task, comm="tofu", cpuset="/"):
    return (
        f"oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset={cpuset},mems_allowed=0,"
        f"oom_memcg={limited},task_memcg={task},task={comm},pid=77,uid=0"
    )


def killed(comm="tofu", pid=77):
    return f"Memory cgroup out of memory: Killed process {pid} ({comm}) {SIZES}"


def test_a_cgroup_kill_has_its_limit_its_cgroups_and_its_report():
    messages = recorded("cgroup-v1")
    (record,) = kills(messages)
    assert (record.kill.pid, record.kill.scope, record.kill.limit_bytes) == (286, "cgroup", 300 << 20)
    assert (record.task_cgroup, record.oom_cgroup, record.total_vm_bytes) == ("/job", "/job", 2000968 << 10)
    assert record.report == [message.rstrip() for message in messages]


def test_a_global_kill_has_the_machines_memory_as_its_limit():
    (record,) = kills(recorded("provider-on-host"))
    assert (record.kill.scope, record.kill.limit_bytes) == ("global", (262011 - 16137) * 4096)
    assert (record.task_cgroup, record.oom_cgroup) == ("/system.slice/agent.service", None)


@pytest.mark.parametrize("rate_limited", [False, True])
def test_a_group_kill_counts_its_first_victim_once(rate_limited):
    messages = recorded("whole-cgroup-killed")
    records = kills(messages[-5:] if rate_limited else messages)
    assert [(r.kill.pid, r.group_kill, r.follows_pid) for r in records] == [
        (937, True, None),
        (901, True, 937),
        (902, True, 937),
    ]


def test_a_later_kill_with_no_report_inherits_nothing_from_a_group():
    *_, record = kills([*recorded("whole-cgroup-killed"), killed(pid=5000)])
    assert (record.kill.pid, record.group_kill, record.kill.limit_bytes) == (5000, False, None)


def test_a_report_about_another_process_is_not_used():
    (record,) = kills(["memory: usage 8kB, limit 8kB, failcnt 1", summary("/a", "/a"), killed("sh", pid=78)])
    assert (record.kill.limit_bytes, record.task_cgroup) == (None, None)


@pytest.mark.parametrize("comm", ["a) total-vm:1kB", "x,pid=1,uid=0", ",task=tofu", "(sd-pam)", "a\nb", ""])
def test_a_process_name_cannot_change_the_other_fields(comm):
    (record,) = kills([summary("/job", "/job/a", comm), killed(comm)])
    assert (record.kill.comm, record.kill.pid, record.kill.anon_rss_bytes) == (comm, 77, 2048 << 10)
    assert (record.total_vm_bytes, record.task_cgroup) == (900000 << 10, "/job/a")


@pytest.mark.parametrize("child", ["x,task=tofu,pid=1,uid=0", "x,task_memcg=/other", "x,global_oom,y"])
def test_a_cgroup_name_cannot_pass_for_another_cgroup(child):
    (record,) = kills([summary("/job", f"/job/{child}"), killed()])
    assert (record.kill.scope, record.oom_cgroup, record.task_cgroup) == ("cgroup", "/job", f"/job/{child}")


def test_cgroup_names_that_read_two_ways_give_no_cgroup():
    (record,) = kills([summary("/job", "/job/x,oom_memcg=/other,task_memcg=/other"), killed()])
    assert (record.oom_cgroup, record.task_cgroup) == (None, None)


def test_a_kill_quoted_inside_another_message_is_no_kill():
    assert kills([f"Memory cgroup stats for /{killed()}:", f"audit: name={killed()}"]) == []


@pytest.mark.parametrize(
    ("message", "scope"),
    [
        ("Out of memory: Killed process 77 (tofu).", "global"),
        ("Out of memory: Killed process 77, UID 48, (tofu).", "global"),
        ("Killed process 77 (tofu) vsz:9000kB, anon-rss:2048kB, file-rss:4kB", None),
        (f"Out of memory (oom_kill_allocating_task): Killed process 77 (tofu) {SIZES}", "global"),
    ],
)
def test_old_and_rare_wordings_are_read(message, scope):
    (record,) = kills([message])
    assert (record.kill.pid, record.kill.comm, record.kill.scope) == (77, "tofu", scope)


def test_an_endless_report_is_bounded():
    table = [f"[{pid:7}]     0 {pid} 100 10 4096 0 0 sh" for pid in range(100, 20000)]
    (record,) = kills(["sh invoked oom-killer: gfp_mask=0xcc0", *table, summary("/a", "/a"), killed()])
    assert len(record.report) == 300
    assert record.report[-1] == killed()


def test_earlyoom_gives_the_pid_and_the_signal_but_not_the_command_line():
    record = parse_userspace_kill(
        'sending SIGTERM to process 9 uid 0 "tofu": oom_score 900, VmRSS 613 MiB, cmdline "tofu -var a=hush"'
    )
    assert (record.kill.killer, record.kill.pid, record.signal) == ("earlyoom", 9, "SIGTERM")
    assert record.rss_bytes == 613 << 20
    assert "hush" not in repr(record)
    assert parse_userspace_kill("sending SIGTERM when mem <= 10.00% and swap <= 10.00%,") is None


def test_systemd_oomd_gives_the_cgroup():
    record = parse_userspace_kill("Killed /ci.slice/a.service due to memory used (9) / total (10) and swap")
    assert (record.kill.killer, record.kill.pid) == ("systemd-oomd", None)
    assert record.task_cgroup == "/ci.slice/a.service"
