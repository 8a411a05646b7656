"""The codes with which programs colour their output."""

import re

COLOUR = r"\x1b\[[0-9;]{0,40}+m"
COLOURS = rf"(?>{COLOUR}){{0,4}}+"
"""The codes that may stand between two words, if there are any."""

_COLOUR = re.compile(COLOUR)
# Any escape sequence, and colour as `cat -v`, syslog and lossy copies spell it.
_ESCAPES = re.compile(
    r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|[\]_][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)|\([A-Z])"
    r"|(?:\^\[|#033|\\033|\\x1b|\\u001[bB]|\\e|[←␛\ufffd])?"
    r"\[(?:\d{1,2}(?:;\d{1,3}){0,4}m(?!\w{0,3}s? elapsed)|0K)"
)


def without_colour(text: str) -> str:
    """Removes colours and other escape sequences, also where a copy has spelled them out."""
    if "\x1b" in text:
        # Nearly all colour has this form, which is many times quicker to find.
        text = _COLOUR.sub("", text.replace("\x1b[0m", "").replace("\x1b[1m", ""))
    return _ESCAPES.sub("", text) if "\x1b" in text or "[0m" in text else text
