"""CI runners obey output such as `::add-mask::` and `##vso[...]`. A job's text must never form that."""

import re

from tfcoroner.logs.syntax.colours import COLOUR

# The .NET runners compare text by culture, which can skip characters such as variation selectors.
# So nothing outside ASCII counts as keeping two characters apart.
_SKIPPED = rf"(?>{COLOUR}|[^\x00-\x7f])*+"
_HASHES = re.compile(rf"#(?={_SKIPPED}#)")
_COMMAND_START = re.compile(rf"(?m)^((?>{COLOUR}|[^!-~\n])*+)(?=:|---|\+\+\+|~~~|\^\^\^)")


def defuse(text: str) -> str:
    """`text` must hold no control character but newlines, tabs and colours. A second call changes nothing."""
    return _COMMAND_START.sub(r"\1| ", _HASHES.sub("# ", text))


def escape_hashes(text: str) -> str:
    """Spells `##` so that `defuse` leaves it alone, in JSON or HCL where it stands inside a string."""
    return _HASHES.sub(r"\\u0023", text)
