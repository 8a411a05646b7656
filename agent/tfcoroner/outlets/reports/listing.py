"""What the page of incidents shows: the form's values, one page of the list, and the ways onward."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from msgspec import Struct, field

from tfcoroner.store.query import FILTER_NAMES, Page

MAX_SUGGESTIONS = 12
_COMPARED_CHARACTERS = 200


class Link(NamedTuple):
    text: str
    url: str


class Listing(Struct, kw_only=True):
    typed: Mapping[str, str] = {}
    """The filters and the limit, as they were given."""
    page: Page = field(default_factory=lambda: Page([]))
    error: str | None = None
    stalled_runs: int = 0
    is_first_page: bool = True
    previous_cursor: str | None = None
    choices: Mapping[str, list[str]] = {}
    """By filter, the values that incidents have."""

    @property
    def is_filtered(self) -> bool:
        return any(self.typed.get(name) for name in FILTER_NAMES)

    @property
    def newer_url(self) -> str | None:
        return None if self.is_first_page else self._url(cursor=self.previous_cursor)

    @property
    def older_url(self) -> str | None:
        return self.page.next and self._url(cursor=self.page.next)

    def suggestions(self) -> dict[str, list[Link]]:
        """For each name that no incident has, the nearest that some have."""
        return {
            name: [Link(value, self._url(**{name: value})) for value in _nearest(typed, values)]
            for name, values in self.choices.items()
            if values and (typed := self.typed.get(name, "").strip()) and typed not in values
        }

    def _url(self, **changes: str | None) -> str:
        query = urlencode({name: value for name, value in {**self.typed, **changes}.items() if value})
        return f"/?{query}" if query else "/"


def _nearest(typed: str, values: list[str]) -> list[str]:
    from difflib import SequenceMatcher

    wanted = typed[:_COMPARED_CHARACTERS].casefold()

    def nearness(value: str) -> tuple[bool, float]:
        name = value[:_COMPARED_CHARACTERS].casefold()
        return wanted in name or name in wanted, SequenceMatcher(None, wanted, name).quick_ratio()

    return sorted(values, key=nearness, reverse=True)[:MAX_SUGGESTIONS]
