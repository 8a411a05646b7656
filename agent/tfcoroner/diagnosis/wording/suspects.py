"""The likeliest reasons for a death that the evidence does not explain, in order."""

from collections.abc import Sequence
from typing import NamedTuple

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.wording.advice import steps_to_use_less_memory
from tfcoroner.phrases import program


class Suspect(NamedTuple):
    """A reason, what mends it, and how to confirm it. `{tf}` stands for core's command."""

    reason: str
    """It follows the words "Most likely,"."""
    remedy: str
    check: str
    """It follows the words "To confirm it,"."""


STOPPED_FROM_OUTSIDE = Suspect(
    "the job was stopped from outside, by a time limit, a cancel or a runner that shut down.",
    "Raise the limit, or use a runner that stays up.",
    "compare the time of death with the job's time limit and the runner's own log.",
)
SENT_BY_A_PROGRAM = Suspect(
    "another program on the runner sent the signal, such as `timeout`, a clean-up or a security agent.",
    "Make that program spare the job's processes.",
    "run `tfcoroner watch` on the runner's host, which names the sender.",
)
BAD_BINARY = Suspect(
    "the program's file is damaged, was overwritten as it ran, or is for another architecture.",
    "Install it again for this machine, and share no plugin cache between concurrent runs.",
    "compare its checksum with the release's, and what `file` says of it with `uname -m`.",
)
_EMULATED = Suspect(
    "it runs under an emulator, or with a limit that leaves it no room to start.",
    "Use an image for the runner's own architecture, and lift `ulimit -v` and `ulimit -s`.",
    "run `{tf} version` in the same image and with the same limits.",
)
# Nobody has to send these. The kernel or the program itself raises them.
OWN_SIGNALS: dict[str | None, tuple[Suspect, ...]] = {
    **dict.fromkeys(("SIGSEGV", "SIGBUS", "SIGILL", "SIGTRAP", "SIGFPE"), (BAD_BINARY, _EMULATED)),
    "SIGABRT": (
        Suspect(
            "it aborted itself, because it was refused a thread or memory.",
            "Raise the job's limits on processes and memory.",
            "read its last lines on standard error, and `ulimit -a` in the job.",
        ),
    ),
    "SIGSYS": (
        Suspect(
            "a seccomp filter forbade one of its system calls.",
            "Update the container runtime, or allow that call in the profile or in SystemCallFilter=.",
            "look for `type=1326` in the kernel's log, which gives the call's number.",
        ),
    ),
    "SIGPIPE": (
        Suspect(
            "the program that read its output had ended, as `head` does.",
            "Write the output to a file, and filter that afterwards.",
            "look at what follows the `|` in the job's script.",
        ),
    ),
    "SIGXCPU": (Suspect("it used up its CPU time.", "Raise that limit.", "run `ulimit -t` in the job."),),
}


def memory_ran_out(found: Detection) -> Suspect:
    check = (
        "run `journalctl -k -o short-precise --since -1d > kernel.log` (or `dmesg > kernel.log`) as root on "
        "the runner's host, and give that file to `tfcoroner diagnose` with the output."
    )
    remedy = " ".join(["Give the job more memory.", *steps_to_use_less_memory(found)])
    return Suspect("memory ran out, and an OOM killer ended it.", remedy, check)


def in_order(suspects: Sequence[Suspect], found: Detection) -> list[str]:
    """Gives one step of advice for each suspect."""
    steps: list[str] = []
    for reason, remedy, check in suspects:
        step = f"{'Or' if steps else 'Most likely,'} {reason} {remedy} To confirm it, {check}"
        steps.append(step.replace("{tf}", program(found.tool)))
    return steps
