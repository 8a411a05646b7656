"""Phrases that verdicts share."""

import re
import shlex
from collections.abc import Sequence

from tfcoroner.model.verdict import Victim

MAX_ARGUMENT = 200


def product(tool: str | None) -> str:
    return "OpenTofu" if tool == "opentofu" else "Terraform"


def program(tool: str | None) -> str:
    return "tofu" if tool == "opentofu" else "terraform"


def version_tuple(version: str | None) -> tuple[int, ...] | None:
    parts = (version or "").split(".")[:2]
    return (
        tuple(map(int, parts))
        if len(parts) == 2 and all(p.isdecimal() and len(p) < 9 for p in parts)
        else None
    )


def who(victim: Victim | None, tool: str | None = None, version: str | None = None) -> str:
    """`provider aws 6.46.0`, or `Terraform 1.15.5`."""
    if victim is None or victim.role is None:
        return "a process of the job"
    if victim.role == "core":
        return " ".join(filter(None, [product(tool), version]))
    if victim.role == "wrapper":
        return victim.wrapper or "the program that runs Terraform"
    if victim.provider is None:
        return "a provider"
    return " ".join(filter(None, ["provider", victim.provider, victim.provider_version]))


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def size(count: int) -> str:
    value, unit = count / 1024, "KiB"
    for larger in ("MiB", "GiB", "TiB"):
        if value >= 1000:
            value, unit = value / 1024, larger
    return f"{value:.0f} {unit}" if value >= 10 else f"{value:.1f}".removesuffix(".0") + f" {unit}"


def some(names: Sequence[str], total: int | None = None) -> str:
    """`a, b, c and 4 more`."""
    rest = (len(names) if total is None else total) - len(names[:3])
    return ", ".join(names[:3]) + (f" and {rest} more" if rest > 0 else "")


def argument(text: str | None, placeholder: str) -> str:
    """A job's text as one word of a command that someone will paste into a shell."""
    return shell_word(text) if text and is_usable_argument(text) else placeholder


def is_usable_argument(text: str) -> bool:
    """A dash would begin an option, a backtick would end the code span, and U+FFFD was not read."""
    is_plain = text.isprintable() and "`" not in text and "\ufffd" not in text
    return 0 < len(text) <= MAX_ARGUMENT and is_plain and not text.startswith("-")


def shell_word(text: str) -> str:
    """Quotes a word for a shell. Empty quotes split each `##`, which a CI runner could take for a command."""
    return re.sub(r"#(?=[^\x00-\x7f]*+#)", "#''", shlex.quote(text))


def duration(seconds: float) -> str:
    if seconds < 59.5:
        digits = 2 if seconds < 1 else 1 if seconds < 10 else 0
        return f"{round(seconds, digits):g} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min" + (f" {rest} s" if rest else "")
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h" + (f" {minutes} min" if minutes else "")


def waiting_for_an_answer(variable: str | None) -> str:
    question = f"the value of var.{variable}" if variable else "an answer"
    return f"The run was waiting at a prompt for {question}."
