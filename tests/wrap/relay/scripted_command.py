"""A command that follows a plan, and tells its caller on a socket of their own what it meets."""

import json
import os
import random
import select
import signal
import sys


def text(seed, size):
    """Lines of many lengths, with every byte in them. The last has no end."""
    return random.Random(seed).randbytes(size)


def write(fd, data):
    while data:
        select.select([], [fd], [])
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            continue


def follow(plan, caller):
    def tell(*facts):
        os.write(caller, json.dumps(facts).encode())

    is_open = {fd: os.path.exists(f"/proc/self/fd/{fd}") for fd in (0, 1, 2)}  # noqa: PTH110
    tell("began", is_open, [os.isatty(fd) for fd in is_open], sorted(signal.pthread_sigmask(0, [])))
    for number in signal.SIGPIPE, signal.SIGINT:
        signal.signal(number, signal.SIG_DFL)
    for action, *details in plan:
        if action == "write" and is_open[details[0]]:
            write(details[0], text(*details[1:]))
        elif action == "read" and is_open[0]:
            tell("read", os.read(0, 5).hex())
        elif action == "close" and is_open[1]:
            os.close(1)
            is_open[1] = False
        elif action == "survive":
            signal.pthread_sigmask(signal.SIG_BLOCK, [details[0]])
            tell("signal", *details)
            tell("got", signal.sigwait([details[0]]))
        elif action == "be killed":
            tell("signal", *details)
            os.read(caller, 1)
        elif action == "lose the reader":
            tell("leave")
            while True:
                write(1, b"more\n")
        elif action == "kill itself":
            os.kill(os.getpid(), details[0])
        elif action == "exit":
            tell("repeats", sorted(signal.sigpending()))
            os._exit(details[0])


if __name__ == "__main__":
    follow(json.loads(sys.argv[1]), int(os.environ["CALLER"]))
