"""What killed the jobs in a span of time. Field names are public and never change."""

from msgspec import Struct

DEFAULT_SINCE = "7d"
EARLIER_DAYS = 14
"""How far before its span a summary looks, to tell what is new and what ran well before."""


class BadUpgrade(Struct, kw_only=True):
    """A release that a group of deaths began with, and the counts that show it."""

    name: str
    version: str
    runs: int
    deaths: int
    pin: str
    pin_runs: int
    pin_deaths: int


class DeathGroup(Struct, kw_only=True):
    signature: str | None
    cause: str
    summary: str
    count: int
    hosts: int
    root_modules: int
    seconds_lost: int
    first_seen: str
    last_seen: str
    incident: str | None
    """The latest, whose summary this is."""
    new: bool = False
    upgrade: BadUpgrade | None = None


class VersionCount(Struct, kw_only=True):
    name: str
    version: str | None
    runs: int
    deaths: int
    """Those in which it was the victim."""


class DayCount(Struct, kw_only=True):
    day: str
    runs: int = 0
    deaths: int = 0


class Summary(Struct, kw_only=True):
    since: str
    runs: int
    deaths: int
    seconds_lost: int
    groups: list[DeathGroup]
    """The costliest first."""
    versions: list[VersionCount]
    days: list[DayCount]
    notices: list[str] = []
    """What the counts may lack, as sentences."""
