"""The package, unpacked. tests/guest/test_package.py installs it."""

import os
import re
import subprocess
import sys

import pytest

from tests.packaging.support import PROJECT, deb, need_packages, run
from tfcoroner import __version__
from tfcoroner.cli import COMMANDS

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]
SYSTEM_MODULES = "os|signal|select|socket|fcntl|time|resource|termios|errno|mmap"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    run("dpkg-deb", "--raw-extract", deb(), folder)
    return folder


def test_its_python_has_all_that_the_code_takes_from_the_standard_library(root):
    """It is built for an old glibc, and lacks such functions as `os.memfd_create`."""
    names = set()
    for file in (PROJECT / "agent").rglob("*.py"):
        names.update(re.findall(rf"(?<![\w./])((?:{SYSTEM_MODULES})\.\w+)", file.read_text()))
    find_missing = f"""if True:
        import sys, {SYSTEM_MODULES.replace("|", ", ")}
        for module, name in (word.split(".") for word in sys.argv[1:]):
            if not hasattr(sys.modules[module], name):
                print(f"{{module}}.{{name}}")
    """
    missing_here = run(sys.executable, "-c", find_missing, *names).split()
    missing_there = run(
        root / "usr/lib/tfcoroner/libexec/tfcoroner", "-I", "-c", find_missing, *names
    ).split()
    assert len(names) > 100
    assert set(missing_there) - set(missing_here) == set()


def test_lintian_finds_no_errors():
    need_packages("lintian")
    assert "E: " not in run("lintian", "--fail-on=error", deb())


def test_its_dependencies_can_be_met_on_this_debian():
    assert f"Inst tfcoroner ({__version__}-1 " in run("apt-get", "install", "--simulate", deb())


def test_it_asks_only_for_glibc_and_leaves_the_incidents_alone(root):
    assert run("dpkg-deb", "--field", deb(), "Depends") == "libc6 (>= 2.28)\n"
    assert sorted(os.listdir(root)) == ["DEBIAN", "etc", "usr"]
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/tfcoroner/config.toml\n"


def test_the_man_page_has_every_command_and_option(root):
    need_packages("man-db")
    command = ["man", "--warnings", "--local-file", root / "usr/share/man/man1/tfcoroner.1.gz"]
    page = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"MANWIDTH": "200"})
    assert page.stderr == ""
    for name in COMMANDS:
        section = re.search(rf"^   {name}\n(.*?)^(   )?\S", page.stdout, re.MULTILINE | re.DOTALL)[1]
        options = re.findall(r"^  (--[\w-]+)", run(sys.executable, "-m", "tfcoroner", name, "--help"), re.M)
        assert [option for option in options if option not in section] == []
        assert "Example" in section


COMPLETE = {
    "bash": "source {}/bash-completion/completions/tfcoroner; COMP_WORDS=(tfcoroner dia); COMP_CWORD=1; "
    '_tfcoroner_completion tfcoroner; echo "${{COMPREPLY[@]}}"',
    "fish": "source {}/fish/vendor_completions.d/tfcoroner.fish; complete --do-complete 'tfcoroner dia'",
    # zsh's completion functions work only in its line editor, so the one that shows the matches is replaced.
    "zsh": "compdef() {{ }}; _describe() {{ print $completions_with_descriptions }}; "
    "source {}/zsh/vendor-completions/_tfcoroner; words=(tfcoroner dia); CURRENT=2; _tfcoroner_completion",
}


@pytest.mark.parametrize("shell", COMPLETE)
def test_each_shell_completes_a_command(root, shell, tmp_path):
    need_packages(shell)
    env = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path)}
    script = COMPLETE[shell].format(root / "usr/share")
    assert subprocess.run([shell, "-c", script], env=env, capture_output=True).stdout.startswith(b"diagnose")
