"""Tables that tell an error's kind by its words, once it is known who spoke."""

from typing import NamedTuple

from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.verdict import Cause


class Meaning(NamedTuple):
    """What an error points to. The fields are those of `Problem`."""

    cause: Cause
    kind: str | None = None
    certain: bool = True
    detail: str | None = None


class Rule(NamedTuple):
    meaning: Meaning
    pattern: str
    """Sought in the heading and the body, joined into one line; `^` is the heading's start.

    A group named `detail` is the underlying error.
    """


def anywhere(cause: Cause, kind: str | None, *alternatives: str, start: str = "") -> Rule:
    return Rule(Meaning(cause, kind), f"{start}(?:{'|'.join(alternatives)})")


def at_start(cause: Cause, kind: str | None, *alternatives: str) -> Rule:
    return anywhere(cause, kind, *alternatives, start="^")


def reason(cause: Cause, kind: str | None, *alternatives: str, after: str = "") -> Rule:
    return Rule(Meaning(cause, kind), f"{after}(?P<detail>{'|'.join(alternatives)})")


def likely(rule: Rule) -> Rule:
    return rule._replace(meaning=rule.meaning._replace(certain=False))


def in_turn(*phrases: str) -> str:
    """The first place of each phrase in turn. It never goes back, so a hostile error costs one pass.

    Terraform wraps its sentences, and in a shared log another program's line may fall into any break.
    """
    return "^" + "".join(f"(?>.*?(?:{phrase}))" for phrase in phrases)


def first_that_fits(rules: tuple[Rule, ...], text: str) -> Meaning | None:
    for rule in rules:
        if match := compiled(rule.pattern).search(text):
            return rule.meaning._replace(detail=match.groupdict().get("detail"))
    return None
