import os
import subprocess
import time

import pytest

from tests.support.daemon import wait_for
from tests.support.standins import StandIns
from tfcoroner.host import cgroups, descriptors, names, procfs
from tfcoroner.host.ci import ci_job
from tfcoroner.host.containers import Container, container_of
from tfcoroner.host.job import job_depth
from tfcoroner.host.tf_log import tf_log_of
from tfcoroner.model.programs import tool_named
from tfcoroner.model.providers import ProviderId
from tfcoroner.settings import Settings
from tfcoroner.tracking.machine import Machine

ID = "4be1" * 16
UID = "0c5c1f5e-1111-2222-3333-444455556666"


@pytest.mark.parametrize("name", ["terraform", "tofu", "terraform-bin", "terraform1.5.7", "/a/tofu_1.9.1"])
def test_core_is_known_by_its_usual_names(name):
    assert tool_named(name) == ("opentofu" if "tofu" in name else "terraform")


@pytest.mark.parametrize(
    "name", ["terraform-docs", "terraform-ls", "terraformer", "tofuenv", "terragrunt", ""]
)
def test_other_tools_are_not_core(name):
    assert tool_named(name) is None


def test_a_provider_is_named_from_its_path():
    path = ".terraform/providers/registry.terraform.io/hashicorp/google-beta/5.1.0/linux_amd64/"
    found = names.provider_named(["/bin/sh", path + "terraform-provider-google-beta_v5.1.0_x5"])
    assert found == ProviderId("google-beta", "5.1.0", "registry.terraform.io/hashicorp/google-beta")
    assert names.provider_named(["/p/terraform-provider-aws_v2.70.0_x4"]) == ProviderId("aws", "2.70.0")


@pytest.mark.parametrize(
    ("path", "version"),
    [
        ("/opt/hostedtoolcache/terraform/1.5.7/x64/terraform", "1.5.7"),
        ("/home/a/.tfenv/versions/1.9.0-rc1/terraform", "1.9.0-rc1"),
        ("/data/bin/terraform1.6.2", "1.6.2"),
        ("/opt/runner-2.319.1/bin/terraform", None),
    ],
)
def test_a_version_is_taken_only_from_a_path_that_files_core_under_it(path, version):
    assert names.version_in_path(path) == version


def test_flags_come_from_the_environment_too():
    argv = ["terraform", "-chdir=plan", "plan", "--lock=false"]
    assert names.command_of(argv) == "plan"
    assert {"-detailed-exitcode", "-lock=false"} <= names.flags_of(
        argv, {"TF_CLI_ARGS_plan": "'-detailed-exitcode'"}
    )


def test_a_name_may_hold_spaces_parentheses_and_newlines():
    stat = procfs.parse_stat(b"7 (a) Z 1\n(b) S 3 4 5 0 -1 0 " + b"0 " * 12 + b"1234 0\n")
    assert (stat.comm, stat.parent_pid, stat.start_ticks, stat.ended) == ("a) Z 1\n(b", 3, 1234, False)


@pytest.mark.parametrize("version", [1, 2])
def test_the_lowest_limit_on_the_way_up_binds(tmp_path, version):
    files = {
        1: ("memory/", "memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_"),
        2: ("", "memory.max", "memory.current", "memory.events", ""),
    }
    mount, limit, usage, events, total = files[version]
    for path, value in (
        ("pod", 1 << 28),
        ("pod/box", "max" if version == 2 else 1 << 62),
        ("pod/box/job", 1 << 29),
    ):
        folder = tmp_path / mount / path
        folder.mkdir(parents=True)
        (folder / limit).write_text(f"{value}\n")
        (folder / usage).write_text(f"{1000 + len(path)}\n")
        (folder / "memory.stat").write_text(
            f"{'total_rss' if total else 'anon'} 500\n{total}shmem 20\nanon_thp 9\n{total}inactive_file 100\n"
        )
        (folder / events).write_text(f"oom_kill_disable 0\noom_kill {len(path)}\n")
    line = "11:memory:/pod/box/job\n0::/other\n" if version == 1 else "0::/pod/box/job\n"
    cgroup = cgroups.MemoryCgroup(cgroups.parse_membership(line), str(tmp_path))
    assert (cgroup.limit, cgroup.usage(), cgroup.oom_kills()) == (1 << 28, cgroups.Usage(903, 520), 11)


@pytest.mark.parametrize(
    ("high", "most", "limit", "throttle_events"),
    [(200, "max", 200, 7), (200, 300, 200, 7), (300, 300, 300, None), ("max", "max", None, None)],
)
def test_memory_high_counts_as_a_limit(tmp_path, high, most, limit, throttle_events):
    files = {"high": high, "max": most, "current": 100, "events": "low 0\nhigh 7\nmax 0"}
    (tmp_path / "job").mkdir()
    for name, content in files.items():
        (tmp_path / f"job/memory.{name}").write_text(f"{content}\n")
    cgroup = cgroups.MemoryCgroup(cgroups.parse_membership("0::/job\n"), str(tmp_path))
    assert (cgroup.limit, cgroup.throttle_events()) == (limit, throttle_events)
    assert cgroup.kill_limit == (None if most == "max" else most)


def test_a_cgroup_setting_takes_whole_names_and_patterns():
    assert cgroups.matches("/system.slice/runner.service/job", "/system.slice/runner.service")
    assert cgroups.matches("/system.slice/docker-1.scope", "system.slice/docker-*/")
    assert not cgroups.matches("/ci-other", "/ci")


@pytest.mark.parametrize(
    "path",
    [
        f"/docker/{ID}",
        f"/system.slice/docker-{ID}.scope",
        f"/machine.slice/libpod-{ID}.scope/container/{'a' * 64}",
    ],
)
def test_containers_are_named(path):
    assert container_of(path) == Container(ID)


@pytest.mark.parametrize(
    "path",
    [
        f"/kubepods/burstable/pod{UID}/{ID}",
        f"/kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice/cri-containerd-{ID}.scope",
        f"/containerd.service/kubepods-besteffort-pod{UID.replace('-', '_')}.slice:cri-containerd:{ID}",
    ],
)
def test_pods_are_named_from_the_kubelets_folders(tmp_path, path):
    (tmp_path / "pods" / f"ci_runner-7_{UID}").mkdir(parents=True)
    assert container_of(path, str(tmp_path)) == Container(ID, None, "runner-7", "ci")
    (tmp_path / "containers").mkdir()
    (tmp_path / "containers" / f"runner-7_ci_build-step-{ID}.log").touch()
    assert container_of(path, str(tmp_path)) == Container(ID, "build-step", "runner-7", "ci")


def test_a_ci_job_is_named_and_a_partial_url_is_not_guessed():
    environ = {"GITHUB_RUN_ID": "7", "GITHUB_REPOSITORY": "a/b", "GITHUB_JOB": "deploy"}
    assert (ci_job(environ).project, ci_job(environ).url) == ("a/b", None)
    environ |= {"GITHUB_SERVER_URL": "https://git.example", "GITHUB_RUN_ATTEMPT": "2"}
    assert ci_job(environ).url == "https://git.example/a/b/actions/runs/7/attempts/2"
    assert ci_job({"CI": "true"}) is None


@pytest.mark.parametrize(
    ("environ", "core", "provider", "note"),
    [
        (
            {"TF_LOG": "warn", "TF_LOG_CORE": "info", "TF_LOG_PROVIDER": "json"},
            "WARN",
            "TRACE",
            "standard error",
        ),
        ({"TF_LOG_CORE": "yes", "TF_LOG_PATH": "a"}, "TRACE", "OFF", None),
        ({"TF_LOG_PATH": "a"}, "OFF", "OFF", "stays empty"),
        ({"TF_LOG_SDK": "trace"}, "OFF", "OFF", "only filter"),
        ({}, "OFF", "OFF", "No TF_LOG"),
    ],
)
def test_log_levels_and_why_there_is_no_log(environ, core, provider, note):
    found = tf_log_of(environ)
    assert (found.variables, found.core, found.provider) == (environ, core, provider)
    assert note in found.note if note else found.note is None


@pytest.mark.parametrize(
    ("chain", "depth"),
    [
        ("node bash Runner.Worker Runner.Listener", 3),
        ("sh make bash gitlab-runner bash", 3),
        ("bash* buildkite-agent buildkite-agent systemd", 2),
        ("python3 bash* bash", 2),
        ("bash python3 bash", 1),
        ("atlantis systemd", 1),
    ],
)
def test_the_job_ends_below_the_runner(chain, depth):
    """A star marks the leader of a process group."""
    core = procfs.Stat(99, 0, "terraform", 10)
    ancestors = [
        procfs.Stat(pid, 0, name.rstrip("*"), pid + 1, group=pid if "*" in name else 0)
        for pid, name in enumerate(chain.split(), 10)
    ]
    assert job_depth(core, ancestors) == depth


@pytest.mark.parametrize(
    ("mode", "uid", "permissions", "refusal"),
    [("rb", None, 0o644, "for writing"), ("ab", 54321, 0o622, "may not read"), ("ab", 54321, 0o644, None)],
)
def test_a_file_is_read_only_if_core_writes_it_and_its_user_may_read_it(
    tmp_path, mode, uid, permissions, refusal
):
    path = tmp_path / "log"
    path.write_text("text")
    path.chmod(permissions)
    user = procfs.ProcessOwner(uid or os.getuid(), frozenset(), 0, None)
    with path.open(mode) as file:
        if refusal:
            with pytest.raises(descriptors.UnreadableDescriptorError, match=refusal):
                descriptors.open_written_file(os.getpid(), file.fileno(), user)
        else:
            assert os.read(descriptors.open_written_file(os.getpid(), file.fileno(), user), 9) == b"text"


def test_looking_at_a_pipe_neither_takes_its_bytes_nor_withholds_its_end():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:
        with pytest.raises(descriptors.NotAFileError):
            descriptors.open_written_file(cat.pid, 1, procfs.credentials(cat.pid))
        assert cat.communicate(b"all of it", timeout=30)[0] == b"all of it"


def test_a_variable_that_only_begins_like_tf_log_is_not_kept():
    assert tf_log_of({"TF_LOGIN_PIN": "1234", "TF_LOG_SDK": "off"}).variables == {"TF_LOG_SDK": "off"}


def test_a_core_inside_its_exec_is_left_for_the_next_look_but_a_dead_one_is_not(tmp_path, monkeypatch):
    machine, read = Machine(Settings(under=os.getpid())), procfs.read
    with StandIns(tmp_path).start_gated("read -r", "plan") as core:
        assert wait_for(lambda: machine.identify(core.pid, time.monotonic(), ())).argv[1] == "plan"
        monkeypatch.setattr(
            procfs, "read", lambda path, *size: b"" if "cmdline" in path else read(path, *size)
        )
        assert machine.identify(core.pid, time.monotonic(), ()) is None
        core.kill()
        os.waitid(os.P_PID, core.pid, os.WEXITED | os.WNOWAIT)
        assert machine.identify(core.pid, time.monotonic(), ()).process.role == "core"
