"""Where the output of a run stands when it stops short, and what may have held the run there."""

import re

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.wording.suspects import Suspect
from tfcoroner.logs.terraform.commands import echoed_command
from tfcoroner.logs.terraform.last_lines import WAITING
from tfcoroner.logs.terraform.progress_lines import parse_progress
from tfcoroner.phrases import some

_ELAPSED = r"([\dhms]{2,20}) elapsed[\])]$"
_STACKS = "run `tfcoroner stacks PID` while it hangs, which shows the call that it waits in."
_IN_A_PROVIDER = Suspect(
    "it hung in a provider, which waits for a slow object, or silently retries a call that fails.",
    "Look at the object itself, and check the job's credentials and its way to the API.",
    "run it with `TF_LOG=DEBUG`, and read the provider's last lines. That log may hold secrets.",
)
_IN_A_PROVISIONER = Suspect(
    "it hung in a provisioner, which cannot connect, or whose command waits or left a program running.",
    "Give the command a time limit, and send the output of any background program to a file.",
    "read the provisioner's last lines in the job's log, and run its command by hand.",
)
_IN_THE_GRAPH = Suspect(
    "it was still building its graph, which is slow when many resources depend on many others.",
    "Split the root module, and use depends_on on fewer modules.",
    _STACKS,
)
# By the last stage that the output shows.
_HANGS = {
    "init": Suspect(
        "it hung while it fetched a module or a provider, or called the backend.",
        "Check the runner's DNS, proxy and firewall, and that git needs no password.",
        _STACKS,
    ),
    "lock": Suspect(
        "it hung on the state's lock: another run holds it, or the backend does not answer.",
        "Let that run end, and check that the runner can reach the backend.",
        "run a plan with `-lock-timeout=0s`, which prints who holds the lock.",
    ),
    "refresh": _IN_A_PROVIDER,
    "change": _IN_A_PROVIDER,
}
_ANYWHERE = Suspect(
    "it hung, on a question that nobody answers or on a server that is silent.",
    "Pass -input=false, and check that the runner can reach the backend and the providers' APIs.",
    _STACKS,
)


def last_step(found: Detection) -> list[str]:
    """Gives a sentence on the work that was not finished, or else on the last step that core reported."""
    run = found.account
    text = run.activity.text if run.activity and run.shows_work else ""
    step, elapsed = parse_progress(text), re.search(_ELAPSED, text)
    if at_work := [call.address for call in found.in_flight if call.address]:
        took = [f"It had spent {elapsed[1]} on {step.address}."] if step and elapsed else []
        return took if took and len(at_work) == 1 else [f"It had not finished with {some(at_work)}.", *took]
    # What follows a step's heading, and a command's arguments, may be secret.
    if text and not (echoed_command(text) or run.core_was_interrupted):
        return [f'The last step that it reported was "{step.heading if step else text}".']
    return []


def hang_of(found: Detection) -> Suspect:
    run = found.account
    cores = "".join(line.text for line in found.last_words.get(None, []))
    if run.work and run.work[0].is_provisioning:
        return _IN_A_PROVISIONER
    if run.work or any(found.last_words.keys() - {None}) or re.match(WAITING, cores):
        return _IN_A_PROVIDER
    if " graph transform " in cores:
        return _IN_THE_GRAPH
    stages = [stage for stage in run.stages if stage not in ("exit", "error", "unlock")]
    return _HANGS.get(stages[-1], _ANYWHERE) if stages and "closing" not in stages else _ANYWHERE
