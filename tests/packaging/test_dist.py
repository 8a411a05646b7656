"""What `make dist` builds. tests/matrix installs it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from tests.packaging.support import BUILDER, PROJECT, need_packages, package, run
from tests.support.daemon import Daemon, kill_provider_in_call
from tests.support.outlets import Receiver
from tests.support.traces import spans_sent_to
from tests.support.workspace import SLOW_CALL, Workspace

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

AGENT = "lib/python3.11/site-packages/tfcoroner"
GLIBC = re.compile(r"lib(c|dl|m|pthread|rt|util)\.so\.\d|ld-linux.*")
# Whatever the agent imports inside a function too, since the package leaves out parts of Python.
IMPORT_EVERYTHING = r"""
import importlib, pathlib, pkgutil, re, tfcoroner
for module in pkgutil.walk_packages(tfcoroner.__path__, "tfcoroner."):
    if module.name != "tfcoroner.__main__":
        text = pathlib.Path(importlib.import_module(module.name).__file__).read_text()
        for found in re.finditer(r"^ +(?:import ([\w.]+)( as \w+)?$|from ([\w.]+) import )", text, re.M):
            importlib.import_module(found[1] or found[3])
import ctypes
ctypes.CDLL("libbpf.so.1", mode=2)
print(open("/proc/self/maps").read())
"""


def unpacked(architecture, folder):
    run("tar", "-xf", package("tar.gz", architecture), cwd=folder)
    return folder / "tfcoroner"


@pytest.fixture(scope="module")
def tree(public):
    folder = public / "a folder"
    folder.mkdir()
    return unpacked("amd64", folder)


def test_there_are_six_packages_of_at_most_40_mb_with_true_checksums(tmp_path):
    need_packages("rpm")
    printed = run(sys.executable, BUILDER, "--architecture=all", f"--output={tmp_path}")
    built = {Path(line) for line in printed.splitlines()}
    assert len(built) == 6
    assert max(map(os.path.getsize, built)) <= 40_000_000
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path)
    assert all(f"{path.name}: OK" in checked for path in built)


@pytest.mark.parametrize(("architecture", "machine"), [("amd64", "X86-64"), ("arm64", "AARCH64")])
def test_it_asks_the_machine_for_glibc_2_28_and_for_the_journals_library(architecture, machine, tmp_path):
    tree = unpacked(architecture, tmp_path)
    programs = [*tree.glob("bin/*"), *tree.glob("libexec/*"), *tree.rglob("*.so"), *tree.glob("lib/*.so.*")]
    listing = run("eu-readelf", "--file-header", "--dynamic", "--version-info", *programs).upper()
    assert listing.count(machine + "\n") == len(programs)
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", listing)) <= 28
    needed = set(re.findall(r"needed .*\[(.+)\]", listing.lower())) - set(os.listdir(tree / "lib"))
    assert {name for name in needed if not GLIBC.fullmatch(name)} == {"libsystemd.so.0"}


def test_it_holds_every_file_of_the_agent_and_all_that_they_import(tree):
    tracked = run("git", "ls-files", cwd=PROJECT / "agent/tfcoroner").split()
    assert [name for name in tracked if not (tree / AGENT / name).exists()] == []
    assert (tree / AGENT / "sources/ebpf/watch.bpf.o").exists()
    mapped = run(tree / "libexec/tfcoroner", "-IB", "-c", IMPORT_EVERYTHING)
    assert all(f"{tree}/lib/{name}" in mapped for name in ("libbpf", "libelf", "libssl", "libgcc_s"))


def test_everything_that_it_carries_has_a_notice(tree):
    notices = {folder.name.rpartition("-")[0] for folder in (tree / "notices").glob("*/")}
    wheels = {
        canonicalize_name(folder.name.partition("-")[0]) for folder in tree.glob(f"{AGENT}/../*.dist-info")
    }
    assert wheels - notices == {"tfcoroner"}
    assert {"python", "openssl", "libbpf", "elfutils", "systemd-python", "libgcc"} <= notices


def test_it_trusts_the_machines_certificates(tree):
    paths = "import ssl; print(*ssl.get_default_verify_paths()[3::2])"
    assert run(tree / "libexec/tfcoroner", "-IB", "-c", paths).split() == [
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/certs",
    ]


def test_through_a_link_and_without_root_it_hands_a_command_its_environment_untouched(tree):
    link = tree.parent / "link"
    link.symlink_to(tree / "bin/tfcoroner")
    state = tree.parent / "state"
    state.mkdir()
    shutil.chown(state, "nobody")
    environ = {"PYTHONHOME": "/absent", "PYTHONPATH": "/absent", "odd.name": "a", "TF_LOG": "off"}
    options = (f"--state-dir={state}", "--without=kmsg", "--without=journal")
    printed = run(link, "run", *options, "--", "/usr/bin/env", env=environ, user="nobody", cwd="/")
    assert printed.splitlines() == [f"{name}={value}" for name, value in environ.items()]


def test_a_copy_of_the_launcher_says_what_to_do(tree, tmp_path):
    result = subprocess.run([shutil.copy(tree / "bin/tfcoroner", tmp_path)], capture_output=True, text=True)
    assert (result.returncode, "Link to bin/tfcoroner" in result.stderr) == (1, True)


def test_it_catches_a_killed_provider_and_sends_its_trace(tree, tmp_path):
    with Receiver() as collector:
        variables = {"TFCORONER_OTEL": "true", "OTEL_EXPORTER_OTLP_ENDPOINT": collector.origin}
        with Daemon(tmp_path, command=[tree / "bin/tfcoroner"], env=variables) as daemon:
            pid = kill_provider_in_call(Workspace(tmp_path / "job", SLOW_CALL % 60))
            incident = daemon.only_incident()
            assert (incident["cause"], incident["victim"]["pid"]) == ("killed", pid)
            assert incident["id"].encode() in daemon.bundle(incident)["report.html"]
    with_verdict = [span.name for span in spans_sent_to(collector) if incident["id"] in (span.error or "")]
    assert sorted(with_verdict) == ["create time_sleep.wait", "terraform apply"]
