"""The lines in which Terraform reports its work on one resource, and its totals.

aws_vpc.main: Creating...
aws_vpc.main: Still creating... [10s elapsed]
aws_vpc.main: Creation complete after 12s [id=vpc-0a1b]
aws_vpc.main (deposed object 0696d641): Destroying... [id=vpc-9f8e]
Apply complete! Resources: 1 added, 0 changed, 1 destroyed.
"""

import re
from typing import Literal, NamedTuple

from tfcoroner.logs.syntax.addresses import ADDRESS

Activity = Literal["create", "update", "delete", "read", "import", "open", "refresh"]
Phase = Literal["begun", "still", "done"]
CHANGES: tuple[Activity, ...] = ("create", "update", "delete")

WORDS: dict[str, tuple[Activity, Phase]] = {
    "Creating...": ("create", "begun"),
    "Still creating...": ("create", "still"),
    "Creation complete": ("create", "done"),
    "Modifying...": ("update", "begun"),
    "Still modifying...": ("update", "still"),
    "Modifications complete": ("update", "done"),
    "Destroying...": ("delete", "begun"),
    "Still destroying...": ("delete", "still"),
    "Destruction complete": ("delete", "done"),
    "Reading...": ("read", "begun"),
    "Still reading...": ("read", "still"),
    "Read complete": ("read", "done"),
    # As -json words the reading of a data source.
    "Refreshing...": ("read", "begun"),
    "Still refreshing...": ("read", "still"),
    "Refresh complete": ("read", "done"),
    "Importing...": ("import", "begun"),
    "Importing from ID": ("import", "begun"),
    "Import complete": ("import", "done"),
    "Import prepared": ("import", "done"),
    "Opening...": ("open", "begun"),
    "Still opening...": ("open", "still"),
    "Opening complete": ("open", "done"),
    # No line reports the end of these two.
    "Refreshing state...": ("refresh", "done"),
    "Preparing import...": ("refresh", "done"),
}
REMOTE_RUN = r"Running (?:plan|apply) in .{1,100}\. Output will stream here"
PROVISIONING = rf"({ADDRESS}): Provisioning with '"
PROGRESS_WORDS = "|".join(map(re.escape, WORDS))
AFTER_THE_ADDRESS = (
    rf"(?: \((?:deposed|destroy)[^)\n]{{0,30}}\))?: (?P<words>{PROGRESS_WORDS})"
    r"(?:(?: after [\dhms.]{1,20})? \[id=(?P<id>.+)\] *$)?"
)
_LINE = re.compile(rf"(?P<address>{ADDRESS}){AFTER_THE_ADDRESS}")
_APPLIED = re.compile(r"(?:Apply|Destroy) complete! Resources: ")
_COUNT = re.compile(r"(\d{1,9}) (?:added|changed|destroyed)")


class ProgressLine(NamedTuple):
    address: str
    activity: Activity
    phase: Phase
    id: str | None
    heading: str
    """The line without what follows the verb, where an ID may stand."""


def parse_progress(text: str) -> ProgressLine | None:
    """`text` is one line without its prefixes and colours."""
    line = _LINE.match(text)
    if line is None:
        return None
    activity, phase = WORDS[line["words"]]
    # A reminder shortens a long ID, and puts the time after it.
    resource_id = None if phase == "still" else line["id"]
    return ProgressLine(line["address"], activity, phase, resource_id, text[: line.end("words")])


def parse_applied(text: str) -> int | None:
    """How many changes a closing line says were made, and so saved."""
    return sum(map(int, _COUNT.findall(text))) if _APPLIED.match(text) else None
