"""How far a run got, and what its plan holds."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import cast

from msgspec.structs import replace

from tfcoroner.logs.facts import MAX_TRACKED, Command, ExplainedChange, PlannedAction, Remark, Work, track
from tfcoroner.logs.runs import Lane
from tfcoroner.logs.syntax.addresses import ADDRESS
from tfcoroner.logs.terraform.changes import MAX_CHANGES
from tfcoroner.logs.terraform.commands import echoed_command
from tfcoroner.logs.terraform.progress_lines import (
    CHANGES,
    PROVISIONING,
    REMOTE_RUN,
    ProgressLine,
    parse_applied,
    parse_progress,
)
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.verdict import Evidence

MAX_ADDRESS = 500
_SUCCESS = re.compile(
    r"(?:Apply|Destroy) complete!|Import successful!"
    r"|Successfully (?:moved \d+ object|removed \d+ resource|replaced provider for)"
    r"|(?:Terraform|OpenTofu) state has been successfully unlocked"
    r"|(?P<final>No changes\. |Success! |(?P<saved>Saved the plan to|This plan was saved to)"
    r"|Note: You didn't (?:use|specify))"
    r"|(?P<partial>Plan: \d+ to |Changes to Outputs:|This is a refresh-only plan)"
    r"|(?P<init>(?:Terraform|OpenTofu|Terraform Cloud|HCP Terraform) has been successfully initialized)"
)
_WORKING = re.compile(
    r"(?P<init>Initializing (?:the backend|modules|provider plugins|HCP Terraform|Terraform Cloud))"
    r"|(?P<refresh>Refreshing Terraform state)|Planning failed|Failure! \d+ passed"
    r"|(?:Terraform|OpenTofu) (?:(?P<plan>will perform the following actions:|used the selected providers)"
    r"|planned the following)"
)
_REMARK = re.compile(
    r"(?P<targeted>(?:Warning: |- )(?:Resource targeting is in effect|Applied changes may be incomplete))"
    rf"|(?P<remote>{REMOTE_RUN})"
    r"|(?P<test>\S{1,500}\.t(?:f|ofu)test\.(?:hcl|json)\.\.\. )"
    r"|(?P<log_cut>Job's log exceeded limit|This step has been truncated due to its large size)"
)
_PROVISIONING = re.compile(PROVISIONING)
_WORKSPACE = re.compile(r'(?:Created and s|S)witched to workspace "([^"]{1,200})"')
_TOTAL = re.compile(r"(\d{1,9}) to ([a-z]{1,10})")
_AT_WORK = ("plan", "apply", "destroy", "refresh", "import", "init", "test", "taint", "untaint")
_READS_THE_STATE = {"list", "show", "pull"}
_DATA_SOURCE = re.compile(r"(?:^|\.)data\.")
_VERSION = re.compile(
    r"(?P<tool>Terraform|OpenTofu) v?(?P<version>\d{1,4}\.\d{1,4}\.\d{1,4}(?:-[\w.]{1,30})?)$"
)
_INSTALLED = re.compile(
    r"(?:- (?:Installed|Installing|Using(?: previously-installed)?)|\+ provider) "
    r"(?P<source>(?:[\w.-]{1,100}/){1,2}(?P<name>[\w-]{1,64})) v(?P<version>\d[\w.+-]{0,60}?)(?:\.\.\.| |$)"
)
_BACKEND = re.compile(r'Successfully configured the backend "(\w{1,30})"')
_REPLACED = re.compile(
    rf"# (?P<address>{ADDRESS}) (?:must be replaced|(?P<why>is tainted), so (?:it )?must be replaced"
    r"|will be replaced(?:,| due to) (?P<asked>as requested|changes in replace_triggered_by))"
    rf"|(?:-/\+|\+/-) (?P<old>{ADDRESS}) (?:\(tainted\) )?\(new resource required\)"
)
_FORCED = re.compile(
    r"(?:[-+~/]{1,3} )?\"?(?P<attribute>[\w.#%/-]{1,100})\"?[ :].*(?:# forces replacement"
    r"|\(forces new resource\))"
)
_DRIFTED = re.compile(rf"# (?P<address>{ADDRESS}) has (?:been )?(?P<what>changed|deleted)")
_HEADING = re.compile(rf"# (?P<address>{ADDRESS}) (?:will be (?P<verb>[a-z]+)|(?:will|must|is|has) )")
_PLANNED: dict[str, PlannedAction] = {"created": "create", "updated": "update", "destroyed": "delete"}


def is_at_work(text: str) -> bool:
    """Whether the line is one with which a run's output may begin."""
    is_opening = text.startswith(("Acquiring state lock", '{"@level"'))
    return bool(is_opening or parse_progress(text) or _WORKING.match(text) or echoed_command(text))


class ProgressReader:
    def __init__(self, lane: Lane) -> None:
        self._lane, self._facts = lane, lane.facts
        self._replacing: ExplainedChange | None = None

    def feed(self, text: str, evidence: Evidence, stamp: str | None = None, *, in_box: bool = False) -> bool:
        """Whether the line is one of Terraform's own reports of progress. `in_box`, it cuts into an error."""
        lane, facts = self._lane, self._facts
        if step := parse_progress(text):
            was_held, lane.is_held = lane.is_held, lane.is_held or in_box
            self.step(step, lambda text, _: replace(evidence, text=text), evidence.line or 0, stamp)
            lane.is_held = was_held
            self.working(evidence)
        elif provisioning := _PROVISIONING.match(text):
            if (work := facts.progress.in_flight.get(provisioning[1])) and work.action == "create":
                work.is_provisioning = True
            return False
        elif success := _SUCCESS.match(text):
            self._succeeded(success, evidence)
        elif working := _WORKING.match(text):
            for stage in ("init", "refresh", "plan"):
                if working[stage]:
                    lane.enter(stage, evidence, heading=working[stage])
            self.working(evidence)
            self._name_tool(text)
        elif text.startswith("Acquiring state lock"):
            lane.enter("lock", evidence)
            self.working(evidence)
            facts.progress.lock_acquired, facts.progress.lock_released = True, False
        elif text.startswith("Releasing state lock"):
            facts.stages.setdefault("unlock", evidence)
            facts.progress.lock_acquired = facts.progress.lock_released = True
        elif workspace := _WORKSPACE.match(text):
            lane.enter("workspace", evidence)
            facts.identity.workspace = workspace[1]
        elif version := _VERSION.match(text):
            self._name_tool(text)
            facts.identity.version = version["version"]
        elif installed := _INSTALLED.match(text):
            if lane.stage == "init" and not facts.progress.success:
                self.working(evidence)
            source = installed["source"]
            address = source if source.count("/") == 2 else None
            if address is None and facts.identity.tool:
                registry = "opentofu.org" if facts.identity.tool == "opentofu" else "terraform.io"
                address = f"registry.{registry}/{source}"
            facts.identity.note_provider(
                ProviderId(name=installed["name"], version=installed["version"], address=address)
            )
        elif backend := _BACKEND.match(text):
            facts.identity.backend = backend[1]
        else:
            return self.remark(evidence) or self._plan(text)
        return True

    def remark(self, evidence: Evidence) -> bool:
        """Notes a line that says what kind of run this is, or that its log is cut."""
        if (found := _REMARK.match(evidence.text)) is None:
            return False
        if found["remote"] or (found["test"] and "test" not in self._facts.progress.remarks):
            self._lane.enter("start", evidence)
            self.working(evidence)
        self._facts.progress.remarks.add(cast(Remark, found.lastgroup))
        return True

    def begin_command(self, command: Command, evidence: Evidence) -> None:
        self._lane.enter_command(command, evidence)
        writes_the_state = command.operation == "state" and _READS_THE_STATE.isdisjoint(command.words)
        if command.operation in _AT_WORK or writes_the_state:
            self.working(evidence)

    def _succeeded(self, success: re.Match[str], evidence: Evidence) -> None:
        lane, facts, text = self._lane, self._facts, evidence.text
        if success["partial"] and "error" in facts.stages and "change" not in facts.stages:
            pass  # A plan that fails shows its totals too.
        elif success["init"]:
            lane.enter("init", evidence)
        else:
            lane.enter("totals" if success["partial"] or success["final"] else "closing", evidence)
        # A wrapper may run `init` by itself, under the echo of another command.
        is_prelude = success["init"] and facts.command and facts.command.operation != "init"
        if not (success["partial"] or is_prelude):
            lane.note("closing", evidence)
        facts.progress.activity = facts.progress.success = evidence
        facts.progress.success_is_partial = bool(success["partial"] or success["init"])
        facts.plan.is_saved |= bool(success["saved"])
        facts.stops.prompt = None
        if text.startswith("Plan: "):
            facts.plan.totals = {word: int(count) for count, word in _TOTAL.findall(text[:200])}
        elif (saved := parse_applied(text)) is not None:
            facts.progress.changes.note_saved(saved)
        self._name_tool(text)

    def working(self, evidence: Evidence) -> None:
        self._facts.progress.activity, self._facts.progress.success = evidence, None
        self._facts.stops.prompt = None

    def planned(self, address: str, action: PlannedAction) -> None:
        if len(self._facts.plan.actions) < MAX_CHANGES and len(address) <= MAX_ADDRESS:
            self._facts.plan.actions[address] = action

    def replaced(self, address: str, reason: str | None) -> None:
        self.planned(address, "replace")
        self._replacing = _change(self._facts.plan.replacements, address, reason)

    def drifted(self, address: str, what: str) -> None:
        _change(self._facts.plan.drift, address, what)

    def _name_tool(self, text: str) -> None:
        if text.startswith(("Terraform ", "OpenTofu ")):
            self._facts.identity.tool = "opentofu" if text.startswith("OpenTofu") else "terraform"

    def step(
        self, step: ProgressLine, quote: Callable[[str, int], Evidence], number: int, stamp: str | None
    ) -> None:
        address = step.address
        if step.phase == "begun" or step.activity == "refresh":
            self._begin(step, quote, number)
        progress = self._facts.progress
        progress.changes.note(step, _time_of(stamp) if stamp and step.phase == "begun" else None)
        if len(address) > MAX_ADDRESS or step.activity == "refresh":
            return
        if step.phase == "done":
            if progress.in_flight.pop(address, None) is None and len(progress.stray_ends) < MAX_TRACKED:
                progress.stray_ends.add(address)
        elif address not in progress.in_flight:
            short = quote(step.heading, number)
            track(progress.in_flight, address, Work(address=address, action=step.activity, evidence=short))

    def _begin(self, step: ProgressLine, quote: Callable[[str, int], Evidence], number: int) -> None:
        """Only the first line of a stage, or a create that is begun again, can begin the next run."""
        lane = self._lane
        if step.activity in CHANGES:
            begun = self._facts.progress.in_flight.get(step.address) if step.activity == "create" else None
            if begun and begun.action == "create" and number > (begun.evidence.line or 0) + 1:
                lane.next_run()
            if lane.stage == "change":
                return
        elif lane.stage == "refresh" or (
            lane.stage in ("plan", "totals", "change")
            and (step.activity != "refresh" or _DATA_SOURCE.search(step.address))
        ):
            return
        evidence = quote(step.heading, number)
        lane.enter("change" if step.activity in CHANGES else "refresh", evidence)
        self.working(evidence)

    def _plan(self, text: str) -> bool:
        if replaced := _REPLACED.match(text):
            reason = "it is tainted" if replaced["why"] else replaced["asked"]
            reason = "it was requested with -replace" if reason == "as requested" else reason
            self.replaced(replaced["address"] or replaced["old"], reason)
        elif drifted := _DRIFTED.match(text):
            self.drifted(drifted["address"], drifted["what"])
        elif heading := _HEADING.match(text):
            self._replacing = None
            if action := _PLANNED.get(heading["verb"]):
                self.planned(heading["address"], action)
        elif self._replacing and (forced := _FORCED.match(text)):
            reason = f"{forced['attribute']} changed"
            if (
                len(self._replacing.reasons) < 4
                and reason not in self._replacing.reasons
                and reason != "id changed"
            ):
                self._replacing.reasons.append(reason)
        else:
            return False
        return True


def _change(changes: dict[str, ExplainedChange], address: str, reason: str | None) -> ExplainedChange | None:
    if len(address) > MAX_ADDRESS:
        address = "a resource with an overlong address"
    if address not in changes and len(changes) < MAX_TRACKED:
        changes[address] = ExplainedChange(address=address, reasons=[reason] if reason else [])
    return changes.get(address)


def _time_of(stamp: str) -> float | None:
    """Only a stamp with a date and a zone says when."""
    try:
        time = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    return time.timestamp() if time.tzinfo else None
