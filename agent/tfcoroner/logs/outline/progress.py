"""What is kept of a run's progress, its plan, and the lines that say how it ended."""

import shlex
from typing import Any

from tfcoroner.logs.facts import Ending
from tfcoroner.logs.outline.command_line import outline_of_command
from tfcoroner.logs.outline.phrases import (
    ADDRESS,
    DURATION,
    NUMBER,
    SOURCE,
    TOOL,
    VERSION,
    Phrases,
    keep_only,
)
from tfcoroner.logs.syntax.markers import ending_marker, stop_marker
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.syntax.records import text_at
from tfcoroner.logs.terraform.commands import echoed_command
from tfcoroner.logs.terraform.notices import read_notice
from tfcoroner.logs.terraform.progress_lines import PROGRESS_WORDS

_OBJECT = rf"{ADDRESS}(?: \((?:destroy|(?:destroy )?deposed(?: object)?(?: #?[0-9a-f]{{1,8}})?)\))?"
_STEP = (
    rf"(?P<address>{_OBJECT}): (?P<words>{PROGRESS_WORDS}|Provisioning with '[a-z-]{{1,20}}'\.\.\."
    r"|(?:Still )?(?:[Cc]losing|[Rr]enewing)\.\.\.|(?:Closing|Renewal) complete|(?:Creation|Modifications"
    rf"|Destruction|Refresh) errored|Plan to (?:create|update|delete|read|import|move|remove|noop))!?"
    rf"(?: after {DURATION})?"
)
_ELAPSED = rf"[\[(]?{DURATION} elapsed[\])]$"

_TOTALS = rf"(?:{NUMBER} (?:to )?(?:add|change|destroy|import|forget|invoke)(?:e?d|ten)?(?:, |\.|$)){{1,6}}"
_REPORTS = Phrases(
    rf"(?:Apply|Destroy) complete!(?: Resources: {_TOTALS})?",
    rf"Plan: {_TOTALS}",
    r"No changes\.(?: Your infrastructure (?:still )?matches the configuration\."
    r"| Infrastructure is up-to-date\.| No objects need to be destroyed\.)?",
    rf"(?:Success|Failure)!(?: {NUMBER} passed, {NUMBER} failed\.| The configuration is valid\.)?",
    r"Import successful!|Saved the plan to:|This plan was saved to:|Note: You didn't (?:use|specify)",
    rf"Successfully (?:moved {NUMBER} object|removed {NUMBER} resource|replaced provider for)",
    rf"{TOOL} state has been successfully unlocked!?",
    r"Running (?:plan|apply) in (?:HCP Terraform|Terraform (?:Cloud|Enterprise)|the (?:remote|cloud) backend)"
    r"\. Output will stream here\.",
    r"Changes to Outputs:|This is a refresh-only plan",
    rf"Planning failed\.(?: {TOOL} encountered an error while generating this plan\.)?",
    rf"(?:{TOOL}|Terraform Cloud|HCP Terraform) has been successfully initialized!?",
    r"Initializing (?:the backend|modules|provider plugins)(?:\.\.\.)?",
    r"Refreshing Terraform state(?: in-memory prior to plan\.\.\.)?",
    rf"{TOOL} (?:will perform the following actions:"
    r"|planned the following actions, but then encountered a problem:"
    r"|used the selected providers to generate the following execution(?: plan\.)?)",
    r"(?:Acquiring|Releasing) state lock(?:\. This may take a few moments\.\.\.)?",
    rf"{TOOL} {VERSION}$",
    r"var\.[A-Za-z_][\w-]{0,200}$|Enter a value:",
    rf"(?:- (?:Install(?:ed|ing)|Using(?: previously-installed)?)|\+ provider) {SOURCE} {VERSION}\.{{0,3}}",
    r'(?:Created and s|S)witched to workspace "[\w.-]{1,200}"[.!]?',
    r'Successfully configured the backend "[a-z][a-z0-9]{1,12}"!?',
    rf"# {_OBJECT} (?:will be (?:created|destroyed|updated in-place|read during apply|imported|opened"
    r"|replaced(?:, as requested| due to changes in replace_triggered_by)?|removed from the \w+ state)"
    r"|will no longer be managed|must be replaced|is tainted, so (?:it )?must be replaced"
    rf"|has (?:changed|been changed|been deleted|moved to {ADDRESS}))",
    rf"(?:-/\+|\+/-) {ADDRESS} (?:\(tainted\) )?\(new resource required\)",
)
# Only a resource's own arguments stand at this depth. Deeper names may be the keys of a job's map.
_FORCED = (
    r"( {6}(?:[-+~/]{1,3} )?[a-z][a-z0-9_]{0,100}(?: +=|:)?) .*"
    r"(# forces replacement|\(forces new resource\))$"
)
_REPLACED = {
    "tainted": "is tainted, so must be replaced",
    "requested": "will be replaced, as requested",
    "replace_triggered_by": "will be replaced due to changes in replace_triggered_by",
}

_STOPS = Phrases(
    r"(?:\^C)?(?:Interrupt received\.|Two interrupts received\.?(?: Exiting immediately\.)?)",
    r"(?:\^C)?Gracefully shutting down\.\.\.|\^C|(?:Apply|Destroy) cancelled\.",
    r"(?:Error: )?The (?:(?:operation|job) was cancel+ed\.?|runner has received a shutdown signal\.?)",
    r"ERROR: Job failed(?: \(system failure\))?: (?:cancel+ed|execution took longer|aborted)",
    r"Sending interrupt signal to process|Build (?:timed out|was aborted|was canceled)|Finished: ABORTED",
    r"Cancelling nested steps due to timeout|Too long with no output|# Received cancellation signal",
    r"(?:Interrupt|Terminated) signal received|WARNING: step_script could not run to completion",
)


def progress_line(text: str) -> str | None:
    """Returns what is kept of a line of progress, which is never its ID. `text` has its indentation."""
    bare = text.lstrip()
    if step := compiled(_STEP).match(bare):
        elapsed = compiled(_ELAPSED).search(bare, max(step.end(), len(bare) - 40))
        return keep_only(bare, [(0, step.end()), *([elapsed.span()] if elapsed else [])])
    kept = _REPORTS.at_start(bare)
    return kept and f"{'  ' if bare.startswith('#') else ''}{kept}"


def planned_or_command(text: str) -> str | None:
    """Lines that only the scanner can tell from others of their shape."""
    if forced := compiled(_FORCED).match(text):
        return keep_only(text, [forced.span(1), forced.span(2)])
    if command := echoed_command(text.strip()):
        words = outline_of_command([command.words[0].rpartition("/")[2], *command.words[1:]])
        return f"$ {shlex.join(words)}"
    return None


def planned_change(record: dict[str, Any]) -> str | None:
    """A replacement or drift of -json output, under the heading that a plan gives it."""
    address, action = text_at(record, "change", "resource", "addr"), text_at(record, "change", "action")
    words = {
        ("resource_drift", "update"): "has changed",
        ("resource_drift", "delete"): "has been deleted",
        ("planned_change", "replace"): _REPLACED.get(text_at(record, "change", "reason"), "must be replaced"),
    }.get((text_at(record, "type"), action))
    return progress_line(f"# {address} {words}") if words else ""


def stop_line(text: str) -> str | None:
    """A CI system's line that names the job or a person becomes a marker with its reason."""
    reason = read_notice(text)
    return _STOPS.at_start(text) or (reason and stop_marker(reason))


def ending_line(ending: Ending) -> str:
    """Shells and wrappers quote the whole command, so a marker says only what ended, and how."""
    core = "tofu" if "tofu" in ending.evidence.text.lower() else "terraform"
    program = core if ending.names_core else ending.wrapper
    return ending_marker(program, ending.pid, ending.signal, ending.exit_code)
