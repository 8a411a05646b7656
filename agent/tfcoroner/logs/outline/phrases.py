"""Fixed words with a few slots, whose forms leave no room for a job's values."""

from collections.abc import Iterable

from tfcoroner.logs.syntax.addresses import KEY_TEXT, index, module_path, resource_address
from tfcoroner.logs.syntax.markers import words_left_out
from tfcoroner.logs.syntax.patterns import compiled

Stretch = tuple[int, int]

TOOL = r"(?:Terraform|OpenTofu)"
NUMBER = r"\d{1,12}"
DURATION = r"(?:\d{1,9}(?:\.\d{1,9})?(?:h|ms|m|s|µs)){1,3}"
VERSION = r"v?\d{1,9}\.\d{1,9}\.\d{1,9}(?:-(?:alpha|beta|rc|dev|pre)[\d.-]{0,20})?"
UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
RPC = (
    r"(?:Apply|Call|Close|Configure|Diff|Generate|Get|Import|Invoke|List|Move|Open|Plan|Prepare|Read|Refresh"
    r"|Renew|Stop|Upgrade|Validate)(?:[A-Z][a-z]{1,11}){0,4}"
)
SOURCE = r"(?:[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){1,6}(?::\d{1,5})?/)?[\w-]{1,64}/[a-z0-9-]{1,64}"
PLUGIN = r"terraform-provider-[\w.+-]{1,150}(?<!\.)"
PLUGIN_PATH = rf"(?:[\w./\\:@+~-]{{0,1000}}?[/\\])?{PLUGIN}(?![\w/\\-])"
# The call in which core lost a plugin.
CALL = rf"plugin6?\.\(\*GRPCProvi(?:der|sioner)\)\.{RPC}"


def _address(quote: str, key_text: str) -> str:
    """Returns the pattern of a resource's or a provider's address. Up to 0.11, an index followed a dot."""
    alias = rf"\.[\w-]{{1,300}}+(?:{index(key_text)})?"
    provider = rf"provider(?:\[{quote}{SOURCE}{quote}\]|\.[\w-]{{1,64}})(?:{alias})?"
    return rf"(?:{module_path(key_text)}{provider}|{resource_address(key_text)}(?:\.\d{{1,9}})?)"


ADDRESS = _address('"', KEY_TEXT)
QUOTED_ADDRESS = _address(r'\\?"', r'\\?"(?>[^"\\]|\\\\\\.|\\\\[^"\\]){0,1000}+\\?"')
"""As it stands inside a quoted string."""

# What the kernel, Go's network code and gRPC call a fault.
FAULT = (
    r"(?:permission denied|exec format error|no such file or directory|text file busy|cannot allocate memory"
    r"|resource temporarily unavailable|bad CPU type in executable|operation not permitted|Access is denied"
    r"|too many open files|no space left on device|disk quota exceeded|read-only file system|invalid argument"
    r"|file name too long|not a directory|input/output error|argument list too long|address already in use"
    r"|connection (?:refused|reset by peer|is shut down)|broken pipe|no such host|i/o timeout"
    r"|network is unreachable|no route to host|TLS handshake timeout|context (?:canceled|deadline exceeded)"
    r"|transport is closing|error reading from server|(?:unexpected )?EOF"
    r"|rpc error: code = (?:Unavailable|Canceled|Unknown|Internal|ResourceExhausted|Unimplemented) desc =)"
)


class Phrases:
    """A closed list. A phrase counts only where it begins and ends with a whole word."""

    def __init__(self, *phrases: str) -> None:
        self._pattern = rf"(?<![\w/\\@+~-])(?<!\w\.)(?:{'|'.join(phrases)})(?:(?<!\w)|(?!\w))"

    def at_start(self, text: str) -> str | None:
        """The phrase with which the text begins, and a marker for the rest."""
        size = self.match(text)
        return keep_only(text, [(0, size)]) if size else None

    def match(self, text: str) -> int:
        """The length of the phrase with which the text begins, or 0."""
        found = compiled(self._pattern).match(text)
        return found.end() if found else 0

    def stretches(self, text: str) -> list[Stretch]:
        return [found.span() for found in compiled(self._pattern).finditer(text)]


def keep_only(text: str, stretches: Iterable[Stretch]) -> str:
    """Each part of the text outside the stretches becomes a marker, unless it only joins two of them."""
    kept, position = [], 0
    for start, end in [*sorted(stretches), (len(text), len(text))]:
        if between := text[position:start]:
            kept.append(_marked(between))
        kept.append(text[max(start, position) : end])
        position = max(position, end)
    return "".join(kept)


def _marked(text: str) -> str:
    """The punctuation at its ends stays, so that the phrases around it still read as they did."""
    start = lead.end() if (lead := compiled(r'"?[.,:]?(?: |$)').match(text)) else 0
    words = text[start:].removesuffix(" ").removesuffix(":") if text.endswith(" ") else text[start:]
    count = len(words.split())
    return f"{text[:start]}{words_left_out(count) if count else ''}{text[start + len(words) :]}"
