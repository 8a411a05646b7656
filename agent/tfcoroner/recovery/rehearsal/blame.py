"""Finds the import block behind each error of a plan. Most errors about an ID name no address."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from tfcoroner.logs.syntax.addresses import resource_address, resource_type
from tfcoroner.model.rehearsal import ImportTarget
from tfcoroner.recovery.blocks import block_lines
from tfcoroner.recovery.rehearsal.core import IMPORTS_FILE, PlanRun

_ERROR = re.compile(r"^Error: ", re.MULTILINE)
_PLACE = re.compile(r"^  on (.+?) line (\d+)\b", re.MULTILINE)
# Where core names the resource that failed. Other addresses in an error may be quoted from its source.
_SUBJECT = re.compile(rf"(?:  with |Resource (?:instance )?)({resource_address()})")
_QUOTED_SUBJECT = re.compile(r'(?:existing object to|import configuration for) "((?>[^"\\]|\\.)*+)"')
_BEGAN = re.compile(r"^(.+?): Preparing import\.\.\.", re.MULTILINE)
_NO_IMPORT = re.compile(r"does(?:n't| not) support import|Import Not Implemented", re.IGNORECASE)


class PlanError(Struct, frozen=True):
    text: str
    """It may quote secrets."""
    address: str | None
    file: str | None
    line: int

    @property
    def is_missing_object(self) -> bool:
        return self.text.startswith("Cannot import non-existent remote object")

    @property
    def is_no_import(self) -> bool:
        return _NO_IMPORT.search(self.text) is not None

    @property
    def is_about_target(self) -> bool:
        """Whether the configuration lacks the address that the block imports to."""
        return self.file == IMPORTS_FILE and re.search("target|key", self.text[:60], re.I) is not None


def imports_text(blocks: Mapping[str, ImportTarget]) -> str:
    return "".join(f"{line}\n" for block in blocks.items() for line in block_lines(*block))


def plan_errors(run: PlanRun) -> list[PlanError]:
    errors = []
    for printed in _ERROR.split(run.errors)[1:]:
        text = re.sub(r"\n+(?!  )", " ", printed).strip()
        place = _PLACE.search(printed)
        file, line = (place[1], int(place[2])) if place else (None, 0)
        errors.append(PlanError(text, _subject(text), file, line))
    return errors


def _subject(text: str) -> str | None:
    if quoted := _QUOTED_SUBJECT.search(text):
        return re.sub(r'\\(["\\])', r"\1", quoted[1])
    return named[1] if (named := _SUBJECT.search(text)) else None


def blame(
    run: PlanRun, errors: Sequence[PlanError], blocks: Mapping[str, ImportTarget]
) -> dict[str, list[PlanError]]:
    """Returns the blocks that failed, each with the errors that may be its own."""
    by_line = [block[0] for block in blocks.items() for _ in block_lines(*block)]
    blamed: defaultdict[str, list[PlanError]] = defaultdict(list)
    unplaced = []
    for error in errors:
        if error.file == IMPORTS_FILE and 0 < error.line <= len(by_line):
            blamed[by_line[error.line - 1]].append(error)
        elif error.address is None:
            unplaced.append(error)
        elif error.address in blocks:
            blamed[error.address].append(error)
    if run.plan is None:
        return blamed
    # Core began these imports, and then planned nothing for them.
    failed = blocks.keys() & set(_BEGAN.findall(run.output)) - run.plan.by_address().keys() - blamed.keys()
    named = {
        address: _quoting(unplaced, blocks[address].id) or _quoting(unplaced, resource_type(address))
        for address in failed
    }
    claimed = {error for own in named.values() for error in own}
    rest = list(set(unplaced) - claimed)
    return blamed | {address: own or rest for address, own in named.items() if own or rest}


def _quoting(errors: Sequence[PlanError], word: str | None) -> list[PlanError]:
    if not word:
        return []
    whole = re.compile(rf"(?<![\w/-]){re.escape(word)}(?![\w/-])")
    return [error for error in errors if word in error.text and whole.search(error.text)]
