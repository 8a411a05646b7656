"""What `run` says while the command runs comes between the command's lines."""

import subprocess

import pytest

from tests.support.daemon import wait_for_text
from tests.wrap.jobs import patched

WARNS_WHEN_TOLD = """
from tfcoroner.wrap.analysis import main as analysis
def warn_when_told(channel, settings, options, notices, *_):
    while not os.path.exists("told"):
        time.sleep(0.01)
    notices.warn("a\\nwarning")
    open("warned", "w").close()
analysis.analyse = warn_when_told
"""
WARNED = "touch told; until [ -e warned ]; do sleep 0.01; done"


@pytest.mark.parametrize("redirection", ["2>log", "2>>log", "2>&1 | cat >log", ">log 2>&1"])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("one\\n", "", "one\ntfcoroner: a warning\n"),
        ("one\\n\\033[0m", "", "one\n\033[0mtfcoroner: a warning\n"),
        ("half", " a line\\n", "half a line\ntfcoroner: a warning\n"),
    ],
)
def test_a_warning_comes_once_the_line_is_whole(wrapper, redirection, before, after, expected, tmp_path):
    script = f"printf '{before}' >&2; {WARNED}; printf '{after}' >&2; read answer"
    command = [
        "sh",
        "-c",
        f'"$@" {redirection}',
        "sh",
        *patched(wrapper, WARNS_WHEN_TOLD),
        "sh",
        "-c",
        script,
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE):
        wait_for_text(tmp_path / "log", "warning\n")
    assert (tmp_path / "log").read_text() == expected


def test_a_warning_is_not_lost_when_the_last_line_never_ends(wrapper, tmp_path):
    command = [*patched(wrapper, WARNS_WHEN_TOLD), "sh", "-c", f"printf half >&2; {WARNED}"]
    result = subprocess.run(command, cwd=tmp_path, stderr=subprocess.PIPE)
    assert result.stderr == b"half\ntfcoroner: a warning\n"
