"""A provider could not be started, or failed its handshake."""

import re

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import FailedToStart
from tfcoroner.diagnosis.wording.advice import victim_name
from tfcoroner.diagnosis.wording.suspects import Suspect, in_order, memory_ran_out
from tfcoroner.diagnosis.wording.trackers import THE_RUNNER, BugTracker
from tfcoroner.logs.terraform.last_lines import LOADER_ERROR
from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import Victim
from tfcoroner.phrases import program, sentence

_WHAT_HAPPENED: dict[str | None, str] = {
    "timeout": "did not finish its handshake",
    "silent": "ended before its handshake",
    "gave_up": "gave up before its handshake",
    "handshake": "failed its handshake",
    "stopped_by_core": "was stopped by core as it started",
    "bad_binary": "died of {signal} as it was loaded, so its file is damaged or is not for this machine",
}
_INSTALL_AGAIN = (
    "Install it again: delete .terraform and its copy in any plugin cache, and run `{tf} init` here."
)
_TOO_SLOW = Suspect(
    "the runner was too short of memory or CPU to start it within 60 s, or a virus scanner held its file.",
    "Use a larger runner, or start fewer providers and jobs at once.",
    "run the plugin's file by hand on a quiet runner: a sound one says at once that it is a plugin.",
)
_CANNOT_RUN_HERE = Suspect(
    "the plugin cannot run in this image, or it gives up as it starts.",
    "Use a version of the provider that is built for this system, or another image.",
    "run the plugin's file by hand: a sound one says that it is a plugin, and exits. Its last words and its "
    "status are also in a log at `TF_LOG=DEBUG`.",
)
# By the operating system's words in the reason, or in the plugin's last words. The first that fits is given.
_BY_REASON = {
    LOADER_ERROR: "The image lacks a library that the plugin needs, or has too old a one. Install it, or use "
    "an image or a build that fits.",
    "bind: invalid argument": "Set TMPDIR to a shorter path. The plugin makes its socket there, "
    "and a socket's path may have only 107 bytes.",
    "listen unix": "The plugin could not make its socket. Set TMPDIR to a folder that the job may write to.",
    "could not find executable": "The provider's folder holds no program of that name. If the CLI "
    "configuration has `dev_overrides` for it, build it into that folder or remove the override. Otherwise "
    "delete .terraform, check any mirror or plugin cache, and run `{tf} init` here.",
    "permission denied": "Make the plugin executable: artifacts and zip files drop the mode. "
    "Check for a noexec mount too.",
    "exec format error": f"The plugin is damaged or built for another platform. {_INSTALL_AGAIN}",
    "no such file": "The plugin or its loader is missing, as with a glibc build on Alpine. "
    "Run `{tf} init` here, and `ldd` on the plugin.",
    "text file busy": "Another run was writing the plugin. Do not share a plugin cache between "
    "concurrent runs.",
    "cannot allocate": "The machine had no memory to start it. Give the job more, or use fewer "
    "provider aliases.",
    "temporarily unavailable": "The job reached its process limit. Raise `ulimit -u` or the "
    "cgroup's pids.max.",
    "too many open files": "The job reached its limit on open files. Raise `ulimit -n`.",
}


class StartFailure(Cause[FailedToStart]):
    name = "start_failure"
    label = "Failed to start"
    claim = "this provider did not start"
    fate = FailedToStart
    layer = "environment"
    opens_incidents = True

    def summary(self, fate: FailedToStart, found: Detection) -> str:
        what = _WHAT_HAPPENED.get(fate.kind, "could not be started")
        what = what.format(signal=found.victim and found.victim.signal)
        return sentence(f"{victim_name(found)} {what}" + (f": {fate.reason}" if fate.reason else ""))

    def advice(self, fate: FailedToStart, found: Detection) -> list[str]:
        said = " ".join([fate.reason or "", *(lines[0].text for lines in found.last_words.values())])
        by_reason = next((step for words, step in _BY_REASON.items() if re.search(words, said, re.I)), None)
        if fate.kind == "timeout":
            return in_order([_TOO_SLOW], found)
        if step := _INSTALL_AGAIN if fate.kind == "bad_binary" else by_reason:
            return [step.format(tf=program(found.tool))]
        victim = found.victim or Victim()
        may_be_oom = fate.kind in ("silent", "handshake") and victim.exit_code is None
        return in_order([_CANNOT_RUN_HERE, *([memory_ran_out(found)] if may_be_oom else [])], found)

    def tracker(self, incident: Incident) -> BugTracker:
        return BugTracker(f"{THE_RUNNER} first: a provider that cannot start is often badly installed.")


CAUSE = StartFailure()
