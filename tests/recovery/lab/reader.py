"""A person who follows the printed steps to the letter, in a fresh checkout."""

import re

from tests.recovery.lab.crash import ROOT


def follow_steps(crash, sources, recoveries, kept, outcome):
    """Gives a fault for each object of `kept` that the steps destroyed without having said so."""
    scenario, pipeline, services = crash.scenario, crash.pipeline, crash.services
    root = pipeline.checkout / ROOT
    if scenario.backend != "local":
        (root / ".terraform/environment").unlink(missing_ok=True)
    before = crash.stack.recorded()
    warned = set()
    for recovery in recoveries:
        warned |= _follow(crash, recovery, outcome)
    faults = []
    gone = {address for key, address in kept.items() if key not in services.objects}
    if gone - warned:
        faults.append(f"steps: they destroyed {sorted(gone - warned)}, and had not said so")
    after = crash.stack.recorded()
    if forgotten := [
        kept[key] for key in before if key in kept and key in services.objects and key not in after
    ]:
        faults.append(f"steps: the state lost {sorted(forgotten)}")
    if scenario.workspace != "default" and crash.stack.recorded("default"):
        faults.append("steps: they changed the default workspace")
    return faults


def _follow(crash, recovery, outcome):
    """Runs each command, and gives the addresses whose destruction was announced before the apply."""
    pipeline, scenario = crash.pipeline, crash.scenario
    blanks = {"JOB_LOG": str(pipeline.log_path), "WORKSPACE": scenario.workspace}
    is_from_log = scenario.evidence.startswith("log") or scenario.blow == "kill the group"
    prefix = f"cd {ROOT}; " if "--log" in recovery["command"] and is_from_log else ""
    warned = set()
    for step in recovery["steps"]:
        if not (command := step["command"]) or re.match(r"(sudo )?p?kill", command):
            continue
        for blank, value in blanks.items():
            command = re.sub(rf"\b{blank}\b", value, command)
        result = pipeline.shell(prefix + command)
        said = re.sub(r"\x1b\[[\d;]*m", "", result.stdout + result.stderr)
        outcome.story += f"\n$ {command}\n{said}"
        if lock := re.search(r"Lock Info:\n.*ID: +(\S+)", said):
            blanks["LOCK_ID"] = lock[1]
        warned |= set(re.findall(r"# (\S+) .*(?:must be replaced|will be destroyed)", said))
    return warned
