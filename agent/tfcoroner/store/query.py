"""What a listing asks for and gets, on disk or in a bucket."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from tfcoroner.errors import UserError
from tfcoroner.model.incident import Incident, RedactedIncident
from tfcoroner.model.verdict import Victim
from tfcoroner.store.record import ID

FILTER_NAMES = ("cause", "provider", "project", "signature", "since", "until")
CORE = "core"
"""Given as the provider, it asks for the deaths of Terraform or OpenTofu itself."""
_CORE_NAMES: dict[str | None, str | None] = {
    CORE: None,
    "terraform": "terraform",
    "opentofu": "opentofu",
    "tofu": "opentofu",
}
DEFAULT_LIMIT = 20
MAX_LIMIT = 1000
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_VICTIM = re.compile(r"(?s)(?:provider\s++)?(?P<name>.*?)(?:\sv?(?P<version>\d\S*+))?")
_CLOCK = re.compile(r".{8,10}[T ]\d\d(?P<minutes>:?\d\d)?(?P<seconds>:?\d\d)?(?P<fraction>[.,]\d)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class NoSuchIncidentError(UserError):
    """No incident has the id that was asked for."""


class AmbiguousIdError(UserError):
    """Several ids start with what was typed."""


class Position(Struct, frozen=True, order=True):
    """An incident's place in a listing, which runs from the greatest to the least."""

    time_ms: int
    id: str

    @classmethod
    def of(cls, incident: Incident) -> "Position":
        return cls(milliseconds(datetime.fromisoformat(incident.time)), incident.id)

    @classmethod
    def from_cursor(cls, cursor: str) -> "Position":
        incident_id, _, time_ms = cursor.partition(".")
        if not (ID.fullmatch(incident_id) and re.fullmatch(r"-?[0-9]{1,15}", time_ms)):
            raise UserError("The cursor is not valid. Pass `next` from the previous page, unchanged.")
        return cls(int(time_ms), incident_id)

    @property
    def cursor(self) -> str:
        return f"{self.id}.{self.time_ms}"


class Facets(Struct, kw_only=True):
    """What an incident can be filtered by."""

    cause: str
    role: str | None
    provider: str | None
    version: str | None
    """The victim's."""
    project: str | None
    signature: str | None
    owner: str | None
    """Whose code the victim is, and so whose tracker its faults go to: `opentofu`, or `hashicorp/aws`."""

    @classmethod
    def of(cls, incident: Incident) -> "Facets":
        victim = incident.victim or Victim()
        publisher = "/".join((victim.provider_address or "").lower().split("/")[-2:])
        return cls(
            cause=incident.cause,
            role=victim.role,
            provider=victim.provider and victim.provider.lower(),
            version=incident.run.version if victim.role == CORE else victim.provider_version,
            project=incident.run.ci.project if incident.run.ci else None,
            signature=incident.signature,
            owner=incident.run.tool if victim.role == CORE else victim.wrapper or publisher or None,
        )


class Filters(Struct, kw_only=True, frozen=True):
    cause: str | None = None
    role: str | None = None
    provider: str | None = None
    version: str | None = None
    project: str | None = None
    signature: str | None = None
    owner: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    """Both ends are included."""

    @classmethod
    def parse(cls, typed: Mapping[str, str | None]) -> "Filters":
        texts = {
            name: (typed.get(name) or "").strip().encode(errors="replace").decode() for name in FILTER_NAMES
        }
        given = {name: text for name, text in texts.items() if text}
        cause = given.get("cause", "").lower().replace("-", "_") or None
        if cause is not None:
            _check_cause(cause)
        victim, version = _parse_victim(given.get("provider", ""))
        filters = cls(
            cause=cause,
            role=CORE if victim in _CORE_NAMES else None,
            provider=None if victim in _CORE_NAMES else victim,
            owner=_CORE_NAMES.get(victim),
            version=version,
            project=given.get("project"),
            signature=given.get("signature", "").lower() or None,
            since_ms=_parse_time("since", given["since"]) if "since" in given else None,
            until_ms=_parse_time("until", given["until"]) if "until" in given else None,
        )
        since, until = filters.since_ms, filters.until_ms
        if since is not None and until is not None and since > until:
            raise UserError("`since` is later than `until`, so nothing can match. Swap them.")
        return filters

    def facets(self) -> dict[str, str]:
        """Those that are asked for, by their names in Facets."""
        return {name: value for name in Facets.__struct_fields__ if (value := getattr(self, name))}

    def has_facets_of(self, incident: Incident) -> bool:
        has = Facets.of(incident)
        return all(getattr(has, name) == value for name, value in self.facets().items())


class Page(Struct):
    incidents: list[RedactedIncident]
    next: str | None = None
    damaged: list[str] = []
    """The ids of incidents that belong on this page and cannot be read."""
    notices: list[str] = []
    """What else the page may lack, as sentences."""

    def public(self) -> dict[str, object]:
        return {"incidents": self.incidents, "next": self.next}


def milliseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)


def id_time_ms(incident_id: str) -> int | None:
    try:
        return milliseconds(datetime.fromisoformat(incident_id.partition("-")[0]))
    except ValueError:
        return None


def normal_prefix(typed: str) -> str:
    """The start of an id, in the case that ids have."""
    stamp, dash, suffix = typed.strip().partition("-")
    return stamp.upper() + dash + suffix.lower()


def only_match(prefix: str | None, ids: list[str], where: str) -> str:
    """`ids` are the first few that start with `prefix`, newest first."""
    if prefix is None and not ids:
        raise NoSuchIncidentError(f"There are no incidents in {where}.")
    if not ids:
        raise NoSuchIncidentError(
            f"No incident in {where} has an id that starts with {prefix!r}. See `tfcoroner list`."
        )
    if prefix is not None and len(ids) > 1:
        raise AmbiguousIdError(
            f"Several ids start with {prefix!r}, such as {ids[0]} and {ids[1]}. Type more of it."
        )
    return ids[0]


def _parse_victim(text: str) -> tuple[str | None, str | None]:
    """Takes `aws`, its address, its file's name or `provider aws 6.46.0`. Gives the name and the version."""
    typed = _VICTIM.fullmatch(text.lower())
    assert typed
    name = typed["name"].rstrip("/ ").rpartition("/")[2].removeprefix("terraform-provider-")
    return name or None, typed["version"]


def _parse_time(name: str, text: str) -> int:
    try:
        # A capital M could mean months.
        if ago := re.fullmatch(r"([0-9]{1,9}) ?([smhdwSHDW])", text):
            return milliseconds(datetime.now(UTC) - timedelta(**{_UNITS[ago[2].lower()]: int(ago[1])}))
        # In a URL that was typed by hand, the + of an offset arrives as a space.
        typed = re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", text.upper()).removesuffix("UTC").strip()
        start = milliseconds(datetime.fromisoformat(typed))
        return start + _span_ms(typed) - 1 if name == "until" else start
    except (ValueError, OverflowError):
        raise UserError(
            f"`{name}` cannot be {text[:40]!r}. Use 2026-12-25, 2026-12-25T10:00Z, or an age like 90m or 7d."
        ) from None


def _span_ms(typed: str) -> int:
    """A time stands for the whole of its last unit: a day, an hour, a minute or a second."""
    if (clock := _CLOCK.match(typed)) is None:
        return 86_400_000
    spans = {"fraction": 1, "seconds": 1000, "minutes": 60_000}
    return next((span for unit, span in spans.items() if clock[unit]), 3_600_000)


def _check_cause(cause: str) -> None:
    # Imported only now: `run` opens the store too, and should not pay for the causes.
    from tfcoroner.diagnosis.causes import incident_causes

    if cause not in incident_causes():
        raise UserError(f"No incident has the cause {cause!r}. Use one of: {', '.join(incident_causes())}.")
