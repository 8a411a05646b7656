"""Cuts the facts of a log down to what its outline has, so that a verdict can quote nothing else.

Every string counts as the job's text, unless its type is a `Literal` or it is listed here as tfcoroner's own.
So a fact that is added later is safe by default.
"""

import difflib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct
from msgspec.structs import fields, replace

from tfcoroner.logs.errors.distinct import count_error
from tfcoroner.logs.facts import Errors, ExplainedChange, Problem, RunFacts, ScannedLog
from tfcoroner.logs.go.traces import Trace
from tfcoroner.logs.outline.phrases import keep_only
from tfcoroner.logs.syntax.markers import LINE_START, WORDS_LEFT_OUT
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.terraform.changes import ChangeList
from tfcoroner.logs.terraform.endings import SIGNALS
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.verdict import DistinctError, Evidence

# Fields whose values come from tfcoroner's own tables. A dictionary's keys are checked all the same.
_OWN_FIELDS = ("cause", "kind", "answered", "operation", "wrapper")
_OWN_PHRASES = {
    *SIGNALS.values(),
    "Plugin did not respond",
    "(the first line is missing)",
    "(the trace is missing)",
}
# Sentences, of which the outline may have a part. Any other string is kept whole or not at all.
_SENTENCES = ("summary", "reason", "detail", "message")
_PUBLIC_REGISTRY = r"^registry\.(?:terraform\.io|opentofu\.org)/"
_PUNCTUATION = ',.:"'


def within_outline(log: ScannedLog, outline: str, kept: Mapping[int, Sequence[str]]) -> ScannedLog:
    """`kept` has, by the number of a line of the log, the lines of the outline that stand for it."""
    cut: ScannedLog = _Cutter(outline, kept).cut(log, frozenset())
    return cut


class _Cutter:
    def __init__(self, outline: str, kept: Mapping[int, Sequence[str]]) -> None:
        # The facts spell out the dots in a Go package's path.
        self._outline, self._kept = outline.replace("%2e", "."), kept
        self._words = {word.rstrip(",:") for word in outline.split()} | _OWN_PHRASES
        self._done: dict[int, Any] = {}

    def cut(self, value: Any, literals: frozenset[str], *, is_own: bool = False) -> Any:
        if isinstance(value, str):
            return value if is_own or value in literals or self._has(value) else keep_only(value, [])
        if isinstance(value, dict):
            keys = (key for key in value if self.cut(key, literals) == key)
            return {key: self.cut(value[key], literals, is_own=is_own) for key in keys}
        if isinstance(value, list | set | tuple):
            return type(value)(self.cut(item, literals, is_own=is_own) for item in value)
        if isinstance(value, Struct):
            if id(value) not in self._done:
                self._done[id(value)] = (
                    self._line(value) if isinstance(value, Evidence) else self._struct(value)
                )
            return self._done[id(value)]
        # The changes are recovery's, which has its own rule for IDs.
        if value is None or isinstance(value, int | float | ChangeList):
            return value
        raise TypeError(f"There is no rule for cutting a {type(value).__name__} down to the outline.")

    def _has(self, text: str) -> bool:
        return text in self._words or text in self._outline

    def _struct(self, fact: Struct) -> Struct:
        changed = {}
        for name, literals, is_optional in _fields_of(type(fact)):
            value = getattr(fact, name)
            if not isinstance(value, str):
                changed[name] = self.cut(value, literals, is_own=name in _OWN_FIELDS)
            elif value in literals or self._is_safe(fact, name, value):
                continue
            elif name in _SENTENCES:
                changed[name] = self._part_of(value, fact)
            else:
                changed[name] = None if is_optional else keep_only(value, [])
        if isinstance(fact, ExplainedChange):
            # A reason is ours, but for the name of the argument that changed.
            changed["reasons"] = [one for one in fact.reasons if self._has(one.rpartition(" changed")[0])]
        elif isinstance(fact, Problem):
            first, *rest = changed["evidence"]
            changed["evidence"] = [
                first,
                *(one for one in rest if one.text != first.text and self._has(one.text)),
            ]
        elif isinstance(fact, Errors):
            changed["distinct"] = self._distinct(fact, changed["printed"])
        return replace(fact, **changed)

    def _distinct(self, errors: Errors, printed: list[Problem]) -> dict[str, DistinctError]:
        """Errors that differed only in the words that are left out become one, and keep their count."""
        reasons = {whole.reason: cut.reason for whole, cut in zip(errors.printed, printed, strict=True)}
        distinct: dict[str, DistinctError] = {}
        for one in errors.distinct.values():
            cut = self.cut(one, frozenset())
            reason = reasons.get(one.text, cut.text)
            problem = Problem(
                cause="unknown", summary="", reason=reason, address=cut.address, place=cut.place
            )
            count_error(distinct, problem, one.count)
        return distinct

    def _is_safe(self, fact: Struct, name: str, text: str) -> bool:
        if isinstance(fact, ProviderId):
            text = compiled(_PUBLIC_REGISTRY).sub("", text)
        is_own = name in _OWN_FIELDS or (name == "file" and isinstance(fact, RunFacts | ScannedLog))
        return is_own or self._has(text)

    def _line(self, evidence: Evidence) -> Evidence:
        """Quotes the line of the outline that has most of the evidence's words."""
        words, lines = set(_bare_words(evidence.text)), self._lines_of(evidence)
        best = max(lines, key=lambda line: len(words.intersection(_bare_words(line))), default=None)
        return replace(evidence, text=best.strip() if best else keep_only(evidence.text, []))

    def _part_of(self, sentence: str, fact: Struct) -> str:
        """Keeps the words that the outline has in the same order, where it stands for that very sentence."""
        evidence = getattr(fact, "evidence", None)
        if isinstance(evidence, list):
            # A trace's message comes after its heading, and an error begins with its own.
            evidence = evidence[-1 if isinstance(fact, Trace) else 0]
        # An indented line has the error's address or place, and none of its words.
        lines = [line for line in self._lines_of(evidence) if not line.startswith((" ", LINE_START))]
        kept = _bare_words(compiled(WORDS_LEFT_OUT).sub("", " ".join(lines).replace('="', " ")))
        spans = [word.span() for word in compiled(r"\S+").finditer(sentence)]
        blocks = difflib.SequenceMatcher(
            None, _bare_words(sentence), kept, autojunk=False
        ).get_matching_blocks()
        # A single word in the middle may be the same only by chance.
        runs = [(start, start + size - 1) for start, _, size in blocks if size > (1 if start else 0)]
        return keep_only(sentence, [(spans[first][0], spans[last][1]) for first, last in runs])

    def _lines_of(self, evidence: Evidence | None) -> list[str]:
        lines = self._kept.get(evidence.line or 0, ()) if evidence else ()
        return [line.removeprefix("│ ") for line in lines if line not in ("╷", "╵")]


def _bare_words(text: str) -> list[str]:
    return [word.strip(_PUNCTUATION) for word in text.split()]


@functools.cache
def _fields_of(kind: type[Struct]) -> list[tuple[str, frozenset[str], bool]]:
    """Returns each field's name, the strings that its type spells out, and whether it may be None."""
    return [(one.name, _literals(one.type), type(None) in get_args(one.type)) for one in fields(kind)]


def _literals(hint: object) -> frozenset[str]:
    if get_origin(hint) is Literal:
        return frozenset(get_args(hint))
    return frozenset().union(*map(_literals, get_args(hint)))
