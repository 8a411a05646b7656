"""Seeded commands, each run with and without `run`. Their caller must see no difference."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support.daemon import wait_for

COMMAND = (sys.executable, "-IS", str(Path(__file__).with_name("scripted_command.py")))
READ_KINDS = ("pipe", "pipe that never blocks", "socket", "terminal")
OUTPUT_KINDS = (*READ_KINDS, "file", "appended file", "null", "closed")
SIZES = (1, 80, 4096, 4097, 65536, 110_149, 400_000)
CAUGHT = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGALRM)
FATAL = (*CAUGHT, signal.SIGKILL)
QUICK_SEEDS, ALL_SEEDS = 20, 400


def generate(seed):
    choose = random.Random(seed).choice
    case = {
        "input": choose(("pipe", "file", "null", "closed")),
        "output": choose(OUTPUT_KINDS + READ_KINDS),
        "errors": choose((*OUTPUT_KINDS, "shared", "shared", "shared")),
        "is_slow": choose((False, True)),
        "blocked": choose(([], [], [signal.SIGUSR2])),
    }
    survived = choose(CAUGHT)
    steps = [
        choose(
            (
                *[["write", choose((1, 1, 2)), number, choose(SIZES)]] * 6,
                *[["survive", survived, choose(("process", "group"))]] * 2,
                ["read"],
                ["close"],
            )
        )
        for number in range(choose(range(7)))
    ]
    # SIGKILL takes `run` too, with any output that it holds for a reader.
    killers = FATAL if not {case["output"], case["errors"]} & set(READ_KINDS) else CAUGHT
    endings = [
        ["exit", 0],
        ["exit", choose((1, 2, 11, 124, 130, 137, 255))],
        ["kill itself", choose([one for one in (*FATAL, signal.SIGSEGV, signal.SIGPIPE) if one != survived])],
        ["be killed", choose([one for one in killers if one != survived]), choose(("process", "group"))],
    ]
    if case["output"].startswith("pipe") and ["close"] not in steps:
        endings.append(["lose the reader"])
    return case | {"plan": [*steps, choose(endings)]}


class Output:
    def __init__(self, kind, path, is_slow):
        self.path, self.data, self.source, self.reader = path, b"", None, None
        self.is_slow, self.has_left = is_slow, False
        if kind.startswith("pipe"):
            self.source, self.fd = os.pipe()
            os.set_blocking(self.fd, kind == "pipe")
        elif kind == "socket":
            self.source, self.fd = (end.detach() for end in socket.socketpair())
        elif kind == "terminal":
            self.source, self.fd = os.openpty()
        elif kind.endswith("file"):
            path.write_bytes(b"from an earlier step\n")
            self.fd = os.open(path, os.O_WRONLY | (os.O_TRUNC if kind == "file" else os.O_APPEND))
        else:
            self.fd = os.open(os.devnull, os.O_WRONLY)

    def start_reading(self):
        os.close(self.fd)
        if self.source is not None:
            self.reader = threading.Thread(target=self._read, daemon=True)
            self.reader.start()

    def all_that_came(self):
        if self.reader:
            self.reader.join()
        return None if self.has_left else self.path.read_bytes() if self.path.exists() else self.data

    def _read(self):
        # A terminal reports its end as an error.
        with contextlib.suppress(OSError):
            while not self.has_left and (data := os.read(self.source, 3000 if self.is_slow else 1 << 20)):
                self.data += data
                time.sleep(0.001 * self.is_slow)
        os.close(self.source)


def open_input(kind, folder):
    if kind == "pipe":
        source, inlet = os.pipe()
        os.write(inlet, b"typed by the caller, for this command and the next")
        os.close(inlet)
        return source
    (folder / "input").write_text("read from a file, by this command and the next")
    return os.open(folder / "input" if kind == "file" else os.devnull, os.O_RDONLY)


def wait_until_at_rest(relay):
    """Until it has dealt with a signal, the same one again merges with it, as it does in any process."""
    folder = Path(f"/proc/{relay}")
    wait_for(
        lambda: (
            f"ShdPnd:\t{0:016}" in (folder / "status").read_text()
            and "sigtimedwait" in (folder / "wchan").read_text()
        )
    )


def observe(case, prefix, folder):
    folder.mkdir()
    output = Output(case["output"], folder / "output", case["is_slow"])
    errors = (
        output if case["errors"] == "shared" else Output(case["errors"], folder / "errors", case["is_slow"])
    )
    kinds = case["input"], case["output"], case["output" if errors is output else "errors"]
    source, (ours, theirs) = open_input(case["input"], folder), socket.socketpair(type=socket.SOCK_SEQPACKET)

    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, case["blocked"])
        for fd in (fd for fd, kind in enumerate(kinds) if kind == "closed"):
            os.close(fd)

    with theirs:
        job = subprocess.Popen(
            ["prlimit", "--core=0", *prefix, *COMMAND, json.dumps(case["plan"])],
            env={"CALLER": str(theirs.fileno()), "PATH": "/usr/bin:/bin"},
            stdin=source,
            stdout=output.fd,
            stderr=errors.fd,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            preexec_fn=prepare,
        )
    for one in {output, errors}:
        one.start_reading()
    told = []
    with ours, open(source, "rb") as unread:
        while message := ours.recv(4096):
            told.append(facts := json.loads(message))
            if facts[0] == "signal":
                if prefix and [facts[1], "group"] in (earlier[1:] for earlier in told[:-1]):
                    wait_until_at_rest(job.pid)
                (os.killpg if facts[2] == "group" else os.kill)(job.pid, facts[1])
            output.has_left |= facts[0] == "leave"
        return {
            "status": job.wait(),
            "told": told,
            "input left": unread.read(),
            "output": output.all_that_came(),
            "errors": errors.all_that_came(),
        }


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[pytest.mark.full] * (seed >= QUICK_SEEDS)) for seed in range(ALL_SEEDS)],
)
def test_the_caller_cannot_tell_them_apart(seed, wrapper, tmp_path):
    case = generate(seed)
    alone = observe(case, (), tmp_path / "alone")
    assert alone["told"][0][0] == "began"
    wrapped = observe(case, wrapper, tmp_path / "wrapped")
    assert [name for name in alone if alone[name] != wrapped[name]] == [], (case, wrapped["status"])
