"""One error as it was printed, before anything is made of it."""

from collections.abc import Callable

from msgspec import Struct

from tfcoroner.logs.facts import Problem
from tfcoroner.logs.syntax.addresses import ADDRESS
from tfcoroner.logs.syntax.lines import whole_words
from tfcoroner.logs.syntax.markers import ReadAs
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.syntax.records import text_at
from tfcoroner.model.verdict import Evidence

MAX_BODY = 8192
COUNT = r"\d+ errors?(?:\(s\))? occurred:"

_LIST = (
    rf"Errors:|{COUNT}|module \S+: {COUNT}"
    rf"|Error (?:configuring|applying plan|running plan|refreshing state|asking for user input):(?: {COUNT})?"
)
# A web page that shows an error may drop the comma, or join the address and the place.
_WITH = rf"with (?P<address>\S.{{0,500}}(?=,$)|(?=\S*\.){ADDRESS}(?=$|, on \S+ line \d))(?:,? ?$|, (?=on ))"
_PLACE = r"on (?P<file>\S.{0,300}?) line (?P<line>\d{1,9})(?:, in (?P<block>(?:[^:]|:\S)*)(?::.*)?|.{0,3}:)$"
_BLOCK = r'(?P<keyword>\w{1,20})(?: "(?P<type>[\w-]{1,100})"(?: "(?P<name>[\w-]{1,200})")?)?'
_SNIPPET = r"\d{1,9}:(?: +(?P<code>.*)|$)|[├│]|\|--|\(source code not available\)"
_LINE = f"{_WITH}|{_PLACE}|{_SNIPPET}"


class Diagnostic(Struct, kw_only=True):
    """An error as printed: its heading, its place, and the rest of its lines."""

    summary: str
    heading: Evidence
    body: list[Evidence] = []
    address: str | None = None
    place: str | None = None
    block: str | None = None
    """The keyword of the block that holds the place, such as `resource`, `provider` or `locals`."""
    block_type: str | None = None
    block_name: str | None = None
    at_argument: bool | None = None
    """Whether the quoted source is one of the block's arguments, and not its first line."""
    boxed: bool = False
    is_modern: bool = False
    """It names its resource as only 0.15 and later do."""
    is_quoted: bool = False
    """It stands inside the words of a provider or of a provisioner's command."""
    read_as: ReadAs | None = None
    """What it meant before an outline left out its words."""
    size: int = 0
    problem: Problem | None = None
    """What it was read as, once it has ended."""

    @property
    def resource_type(self) -> str | None:
        return self.block_type if self.block in ("resource", "data", "ephemeral") else None

    @property
    def is_bare(self) -> bool:
        """No box, place or address shows that Terraform printed it."""
        return not (self.place or self.address or self.boxed)

    def take_part(self, text: str) -> bool:
        """Whether the line is the address, the place or quoted source, and so none of the error's words."""
        part = compiled(_LINE).match(text)
        if part is None:
            return False
        address, file, line, block, code = part.groups()
        if address and (self.address or (not text.endswith(",") and (self.body or self.place))):
            return False
        if address:
            self.address, self.is_modern = address, True
            if rest := text[part.end() :]:
                self.take_part(rest)
        elif file and self.place is None:
            self.place = f"{file} line {line}"
            self.note_block(block or "")
        elif code:
            self.note_source(code)
        return True

    def add_words(self, evidence: Evidence) -> None:
        if not self.summary:
            self.summary = evidence.text
        elif self.size < MAX_BODY:
            self.body.append(evidence)
            self.size += len(evidence.text)

    def note_block(self, header: str) -> None:
        if block := compiled(_BLOCK).match(header):
            self.block, self.block_type, self.block_name = block.groups()

    def note_source(self, code: str) -> None:
        if self.at_argument is None and self.block and code:
            self.at_argument = not code.lstrip().startswith((self.block + " ", "}"))

    def words(self) -> tuple[str, str]:
        """The heading, and the rest as one line. The first item of a list stands for the list's heading."""
        lines = [self.summary, *(line.text for line in self.body)]
        if len(lines) > 1 and compiled(_LIST).fullmatch(lines[0]):
            lines = [lines[1].removeprefix("* "), *lines[2:]]
        return " ".join(lines[0].split()), " ".join(whole_words(" ".join(lines[1:]), MAX_BODY).split())


def from_json(fields: object, quote: Callable[[str], Evidence]) -> Diagnostic | None:
    """One of the diagnostics of -json, if it is an error."""
    if text_at(fields, "severity") != "error":
        return None
    summary = whole_words(" ".join(text_at(fields, "summary").split()))
    detail = whole_words(text_at(fields, "detail"), MAX_BODY).split("\n")
    file, line = text_at(fields, "range", "filename"), text_at(fields, "range", "start", "line")
    diagnostic = Diagnostic(
        summary=summary,
        heading=quote(f"Error: {summary}"),
        body=[quote(text) for text in detail if text.strip()],
        address=whole_words(text_at(fields, "address"), 500) or None,
        boxed=True,
        is_modern=bool(text_at(fields, "address")),
        place=whole_words(f"{file} line {line}") if file else None,
    )
    diagnostic.note_block(text_at(fields, "snippet", "context"))
    diagnostic.note_source(text_at(fields, "snippet", "code"))
    return diagnostic
