"""A person who follows the printed steps to the letter, in a fresh checkout, and always answers yes."""

import json
import re
from collections import Counter

from tests.recovery.lab.crash import ROOT
from tests.recovery.lab.stack import address_of


def follow_steps(crash, recoveries, kept, outcome):
    """Gives a fault for each object of `kept` that the steps destroyed without having said so."""
    scenario, services = crash.scenario, crash.services
    if scenario.backend != "local":
        (crash.pipeline.checkout / ROOT / ".terraform/environment").unlink(missing_ok=True)
    before = crash.stack.recorded()
    kept = without_tainted(kept, before)
    reader = Reader(crash, outcome)
    for recovery in recoveries:
        reader.follow(recovery)

    faults = reader.faults
    gone = {address for key, address in kept.items() if key not in services.objects}
    if unsaid := sorted(gone - reader.announced):
        faults.append(f"steps: they destroyed {unsaid}, and had not said so")
    after = crash.stack.recorded()
    if forgotten := [kept[key] for key in before.keys() & kept & services.objects.keys() if key not in after]:
        faults.append(f"steps: the state lost {sorted(forgotten)}")
    if scenario.workspace != "default" and crash.stack.recorded("default"):
        faults.append("steps: they changed the default workspace")
    if reader.was_told_safe and (twice := doubled(services)):
        faults.append(f"check: it said safe_to_apply, and the apply left two of {twice}")
    return faults


def without_tainted(kept, recorded):
    """Core itself has marked those, so doing nothing would not keep them past the next apply."""
    return {key: one for key, one in kept.items() if recorded.get(key, {}).get("status") != "tainted"}


def doubled(services):
    copies = Counter(address_of(one) for one in services.objects.values())
    return sorted(address for address, count in copies.items() if count > 1)


class Reader:
    def __init__(self, crash, outcome):
        self._crash, self._outcome = crash, outcome
        self.faults, self.was_told_safe = [], False
        self.announced = set()
        """What tfcoroner said would be destroyed. The plan that core shows does not count."""
        self._blanks = {
            "JOB_LOG": str(crash.pipeline.log_path),
            "WORKSPACE": crash.scenario.workspace,
            "JOB_FLAGS": crash.flags,
        }
        self._start = ""

    def follow(self, recovery):
        place = recovery.get("place") or {}
        if "check" not in recovery:
            self._start = self._way_to(place)
            if not place.get("tool"):
                self._blanks["terraform"] = self._crash.scenario.tool
        for step in recovery["steps"]:
            if (command := step["command"]) and step.get("program") != "kill":
                if "recover --check" in command:
                    return self._rehearse(command)
                self._run(command)
        return None

    def _way_to(self, place):
        """Where the program, folder or workspace is unknown, the first step tells the person to choose it."""
        start = "" if place.get("directory") else f"cd {ROOT}; "
        return start + (
            "" if place.get("workspace") else f"export TF_WORKSPACE={self._blanks['WORKSPACE']}; "
        )

    def _rehearse(self, command):
        result = self._run(command.replace("recover --check", "recover --check --json"))
        if not result.stdout.startswith("{"):
            self.faults.append(f"check: it failed: {result.stderr.strip()[-200:]!r}")
            return
        checked = json.loads(result.stdout)
        self.was_told_safe = checked["check"]["safe_to_apply"]
        if not self.was_told_safe:
            self.announced |= set(checked["check"]["destroys"])
        self.follow(checked)

    def _run(self, command):
        for blank, value in self._blanks.items():
            command = re.sub(rf"(?<![\w/]){blank}(?![\w/.-])", value, command)
        result = self._crash.pipeline.shell(self._start + command)
        said = re.sub(r"\x1b\[[\d;]*m", "", result.stdout + result.stderr)
        self._outcome.story += f"\n$ {self._start}{command}\n{said}"
        if lock := re.search(r"Lock Info:\n.*ID: +(\S+)", said):
            self._blanks["LOCK_ID"] = lock[1]
        return result
