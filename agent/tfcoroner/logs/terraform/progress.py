"""How far a run got, and what its plan holds."""

import re
from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from tfcoroner.logs.facts import MAX_TRACKED, Change, RunFacts, Work, track
from tfcoroner.logs.syntax.addresses import ADDRESS
from tfcoroner.logs.terraform.endings import runs_core
from tfcoroner.logs.terraform.progress_lines import ProgressLine, parse_applied, parse_progress
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.verdict import Evidence

MAX_ADDRESS = 500
_SUCCESS = re.compile(
    r"(?:Apply|Destroy) complete!|No changes\. |Success! |Import successful!|Saved the plan to"
    r"|This plan was saved to|Note: You didn't (?:use|specify)"
    r"|Successfully (?:moved \d+ object|removed \d+ resource|replaced provider for)"
    r"|(?:Terraform|OpenTofu) state has been successfully unlocked"
    r"|(?P<partial>Plan: \d+ to |Changes to Outputs:|This is a refresh-only plan"
    r"|(?:Terraform|OpenTofu|Terraform Cloud|HCP Terraform) has been successfully initialized)"
)
_WORKING = re.compile(
    r"Initializing (?:the backend|modules|provider plugins)|Refreshing Terraform state|Planning failed"
    r"|Failure! \d+ passed"
    r"|(?:Terraform|OpenTofu) (?:will perform the following actions:|used the selected providers"
    r"|planned the following)"
)
_COMMAND = re.compile(
    r"(?:\$|\++|##\[group\]Run|Run|\[command\]) ?(?P<command>\S{0,200}(?:terraform|tofu)\S{0,20} (?:-\S+ )?"
    r"(?:plan|apply|destroy|refresh|import).*)"
)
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
_NEXT_RESOURCE = re.compile(rf"# {ADDRESS} (?:will|must|is|has) ")


class ProgressReader:
    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self._replacing: Change | None = None

    def feed(self, text: str, evidence: Evidence, stamp: str | None = None) -> bool:
        """Whether the line is one of Terraform's own reports of progress."""
        facts = self._facts
        if step := parse_progress(text):
            self.working(evidence)
            self.step(step, lambda text, _: replace(evidence, text=text), 0, stamp)
        elif success := _SUCCESS.match(text):
            facts.progress.activity = facts.progress.success = evidence
            facts.stops.prompt = None
            if (saved := parse_applied(text)) is not None:
                facts.progress.changes.note_saved(saved)
            facts.progress.success_is_partial = bool(success["partial"])
            self._name_tool(text)
        elif _WORKING.match(text) or ((command := _COMMAND.match(text)) and runs_core(command["command"])):
            self.working(evidence)
            self._name_tool(text)
        elif text.startswith("Acquiring state lock"):
            self.working(evidence)
            facts.progress.lock_acquired, facts.progress.lock_released = True, False
        elif text.startswith("Releasing state lock"):
            facts.progress.lock_acquired = facts.progress.lock_released = True
        elif version := _VERSION.match(text):
            self._name_tool(text)
            facts.identity.version = version["version"]
        elif installed := _INSTALLED.match(text):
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
            return self._plan(text)
        return True

    def working(self, evidence: Evidence) -> None:
        self._facts.progress.activity, self._facts.progress.success = evidence, None
        self._facts.stops.prompt = None

    def replaced(self, address: str, reason: str | None) -> None:
        self._replacing = _change(self._facts.plan.replacements, address, reason)

    def drifted(self, address: str, what: str) -> None:
        _change(self._facts.plan.drift, address, what)

    def _name_tool(self, text: str) -> None:
        if text.startswith(("Terraform ", "OpenTofu ")):
            self._facts.identity.tool = "opentofu" if text.startswith("OpenTofu") else "terraform"

    def step(
        self, step: ProgressLine, quote: Callable[[str, int], Evidence], number: int, stamp: str | None
    ) -> None:
        progress, address = self._facts.progress, step.address
        progress.changes.note(step, _time_of(stamp) if stamp and step.phase == "begun" else None)
        if len(address) > MAX_ADDRESS or step.activity == "refresh":
            return
        if step.phase == "done":
            progress.in_flight.pop(address, None)
        elif address not in progress.in_flight:
            short = quote(step.heading, number)
            track(progress.in_flight, address, Work(address=address, action=step.activity, evidence=short))

    def _plan(self, text: str) -> bool:
        if replaced := _REPLACED.match(text):
            reason = "it is tainted" if replaced["why"] else replaced["asked"]
            reason = "it was requested with -replace" if reason == "as requested" else reason
            self.replaced(replaced["address"] or replaced["old"], reason)
        elif drifted := _DRIFTED.match(text):
            self.drifted(drifted["address"], drifted["what"])
        elif _NEXT_RESOURCE.match(text):
            self._replacing = None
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


def _change(changes: dict[str, Change], address: str, reason: str | None) -> Change | None:
    if len(address) > MAX_ADDRESS:
        address = "a resource with an overlong address"
    if address not in changes and len(changes) < MAX_TRACKED:
        changes[address] = Change(address=address, reasons=[reason] if reason else [])
    return changes.get(address)


def _time_of(stamp: str) -> float | None:
    """Only a stamp with a date and a zone says when."""
    try:
        time = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    return time.timestamp() if time.tzinfo else None
