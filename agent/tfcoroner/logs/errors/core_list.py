"""The closed list of what core says: its headings with their causes, and its fixed sentences.

The sentences are another project's, so only digests and short fingerprints are kept. Both files are read on
first use, since most runs print no error.
"""

import functools
import hashlib
import re
from pathlib import Path

from msgspec import Struct

from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.verdict import Cause

HEADINGS = Path(__file__).with_name("core_headings.txt")
SENTENCES = Path(__file__).with_name("core_sentences.txt")
VALUE = "%s"
CLOSING_MARKS = ".:! "


class Heading(Struct, frozen=True):
    """One of core's headings, and what it points to before its detail is read."""

    template: str
    """Empty for a fixed heading. In others, `%s` stands for a value, which may be the job's."""
    cause: Cause
    kind: str | None
    addressed: bool
    """Core may print `with ADDRESS` under it. Under any other heading, that line marks a provider's error."""

    @property
    def is_fixed(self) -> bool:
        return not self.template


# Several readers ask about the same error in turn.
@functools.lru_cache(maxsize=8)
def find_heading(text: str) -> Heading | None:
    """The entry that is the whole of `text`, which is what follows `Error: `."""
    fixed, templates = _headings()
    text = _in_terraforms_words(text).rstrip(CLOSING_MARKS)
    if found := fixed.get(digest(text)):
        return found
    first_word = text.partition(" ")[0].lower()
    for heading in templates.get(first_word, []) + (
        templates[f"{VALUE}:"] if first_word.endswith(":") else []
    ):
        if compiled(_pattern(heading.template)).fullmatch(text):
            return heading
    return None


@functools.cache
def causes_of_errors() -> frozenset[Cause]:
    """Those that any error can point to: core's own, or a server's refusal."""
    return frozenset(heading.cause for heading in _headings()[0].values()) | {"cloud_api_error", "unknown"}


def sentences(paragraph: str) -> list[str]:
    """Parts a paragraph, however it was wrapped."""
    return compiled(r"(?<=[.:?!]) (?=[A-Z%])").split(" ".join(paragraph.split()))


def is_fixed_sentence(sentence: str) -> bool:
    """Whether one of `sentences` stands word for word in core's source."""
    return digest(sentence) in _digests()


def digest(sentence: str) -> str:
    return hashlib.blake2s(_in_terraforms_words(sentence).encode(errors="replace"), digest_size=6).hexdigest()


def _in_terraforms_words(text: str) -> str:
    return " ".join(text.split()).replace("OpenTofu", "Terraform").replace("tofu ", "terraform ")


@functools.cache
def _pattern(template: str) -> str:
    """Each value ends at the first place where it can, so a hostile heading costs one pass."""
    first, *middle, last = map(re.escape, template.split(VALUE))
    # Go's errors begin in either case, by the version.
    start = f"(?i:{first[:1]}){first[1:]}"
    return start + "".join(f"(?>.+?{part})" for part in middle) + f".+{last}"


@functools.cache
def _headings() -> tuple[dict[str, Heading], dict[str, list[Heading]]]:
    """The fixed ones by their digests, and the others by their first word, longest first."""
    fixed: dict[str, Heading] = {}
    templates: dict[str, list[Heading]] = {}
    for section in HEADINGS.read_text(encoding="utf-8").split("\n[")[1:]:
        title, *lines = section.splitlines()
        names, _, flag = title.partition("]")
        cause, _, kind = names.partition(" ")
        for line in lines:
            heading = Heading("" if line.startswith("= ") else line, cause, kind or None, "addressed" in flag)
            if line.startswith("= "):
                fixed |= dict.fromkeys(line.split()[1:], heading)
            elif line and not line.startswith("#"):
                templates.setdefault(line.partition(" ")[0].lower(), []).append(heading)
    for group in templates.values():
        group.sort(key=lambda heading: -len(heading.template))
    return fixed, templates


@functools.cache
def _digests() -> frozenset[str]:
    return frozenset(SENTENCES.read_text(encoding="ascii").split())
