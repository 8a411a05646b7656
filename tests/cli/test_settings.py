import os
import pwd

import msgspec
import pytest

from tfcoroner.errors import UserError
from tfcoroner.outlets.secret_files import locate
from tfcoroner.settings import SYSTEM_SOCKET, Settings, load_settings, mistyped_variables


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "config.toml"
    config.write_text('listen = "file:1"\nmax_queue = 1\nmax_incidents = 1\n')
    monkeypatch.setenv("TFCORONER_LISTEN", "variable:1")
    monkeypatch.setenv("TFCORONER_MAX_QUEUE", "2")
    monkeypatch.setenv("TFCORONER_WITHOUT", "kmsg, ebpf")
    found = load_settings(config, {"listen": "flag:1", "without": ()})
    assert (found.listen, found.max_queue, found.max_incidents) == ("flag:1", 2, 1)
    assert found.without == ["kmsg", "ebpf"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "c").write_bytes('cgroups = ["/é"]\r\ncapture_logs = false\r\n'.encode(encoding))
    assert load_settings(tmp_path / "c", {}) == Settings(cgroups=["/é"], capture_logs=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"listen = \xe2\x80\x9ca\xe2\x80\x9d", "straight quotes"),
        (b"max_incidents = 0", "max_incidents"),
        (b"max_incidnets = 5", "Did you mean max_incidents"),
        (b'without = ["dmesg"]', "proc-events, kmsg, journal, ebpf"),
        (b'cgroups = ["\xe9"]', "UTF-8"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"#" * (2 << 20), "over 1 MiB"),
        (b"max_queue = " + b"9" * 5000, "not valid TOML"),
        (b"max_age_days = " + b"9" * 400, "max_age_days"),
        (b"flush_seconds = nan", "flush_seconds"),
        (b'state_dir = "a\\u0000"', "state_dir"),
    ],
    ids=range(11),
)
def test_a_bad_file_names_its_fault(tmp_path, content, message):
    (tmp_path / "c").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_settings(tmp_path / "c", {})


@pytest.mark.parametrize("name", ["MAX_QUEUE", "WITHOUT", "WEBHOOK_FORMAT"])
def test_a_variable_that_is_not_utf_8_is_named(tmp_path, monkeypatch, name):
    (tmp_path / "c").touch()
    monkeypatch.setenv(f"TFCORONER_{name}", os.fsdecode(b"\xff"))
    with pytest.raises(UserError, match=f"TFCORONER_{name}"):
        load_settings(tmp_path / "c", {})


@pytest.mark.parametrize(
    "use",
    [
        lambda path: Settings(state_dir=path).state_path,
        lambda path: Settings(socket=path).socket_path,
        lambda path: locate(path, "token"),
    ],
    ids=["state_dir", "socket", "secret"],
)
def test_the_home_of_an_unknown_user_is_explained(use):
    with pytest.raises(UserError, match="~no-such-user/a"):
        use("~no-such-user/a")


@pytest.fixture
def _stranger(monkeypatch):
    """A uid that /etc/passwd lacks, as in a container started with --user."""
    uid = max(user.pw_uid for user in pwd.getpwall()) + 1
    for name in ("getuid", "geteuid"):
        monkeypatch.setattr(os, name, lambda: uid)
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.usefixtures("_stranger")
def test_a_user_with_no_home_has_no_state_folder_and_still_finds_the_service():
    assert Settings().daemon_socket == SYSTEM_SOCKET
    with pytest.raises(UserError, match="Set HOME"):
        _ = Settings().state_path


@pytest.mark.usefixtures("_stranger")
def test_a_relative_xdg_state_home_puts_nothing_in_a_jobs_checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", "~/state")
    assert Settings().state_path == tmp_path / ".local/state/tfcoroner"


def test_every_setting_is_documented(request):
    page = (request.config.rootpath / "docs/reference/settings.md").read_text()
    assert [field.name for field in msgspec.structs.fields(Settings) if f"`{field.name}`" not in page] == []


def test_a_slip_in_a_minor_setting_costs_only_that_setting(tmp_path, monkeypatch):
    (tmp_path / "c").write_text('heartbeat_seconds = "15s"\nupload_url = "s3://a/b"')
    monkeypatch.setenv("TFCORONER_OTEL", "yes")
    warnings = []
    assert load_settings(tmp_path / "c", {}, warn=warnings.append) == Settings(upload_url="s3://a/b")
    assert [one.rpartition(". ")[2] for one in warnings] == [
        "Write a number, with no unit.",
        "Write true or false.",
    ]


@pytest.mark.parametrize("line", ['capture_logs = "no"', 'max_age_days = "1y"', "upload_endpoint = 9000"])
def test_no_default_stands_in_where_it_could_leak_or_delete(tmp_path, line):
    (tmp_path / "c").write_text(line)
    with pytest.raises(UserError, match=line.split()[0]):
        load_settings(tmp_path / "c", {}, warn=print)


def test_only_variables_that_are_nearly_settings_are_questioned(monkeypatch):
    others = ["PORT", "SERVICE_HOST", "JOB", "CONFIG", "VERSION", "URL", "TOKEN", "UPLOAD_URL"]
    names = [*others, "WEBHOOK_SECRET", "upload_region"]
    monkeypatch.setattr(os, "environ", {f"TFCORONER_{name}": "a" for name in names})
    meant = [one.rpartition(" ")[2] for one in mistyped_variables()]
    assert meant == ["TFCORONER_WEBHOOK_SECRET_FILE?", "TFCORONER_UPLOAD_REGION?"]
