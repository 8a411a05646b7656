"""The statistics that tell a bad release from bad luck."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

_MAX_EXACT_DEATHS = 100


class Toll(NamedTuple):
    runs: int
    deaths: int

    @property
    def rate(self) -> float:
        return self.deaths / self.runs if self.runs else 0

    @property
    def fit(self) -> float:
        """The log-likelihood of these outcomes, if every run had the same risk."""
        return sum(
            count * math.log(count / self.runs) for count in (self.deaths, self.runs - self.deaths) if count
        )


def chance_of_so_few(tables: Sequence[tuple[Toll, Toll]]) -> float:
    """Returns how likely so few deaths are on the first side of all tables, if the side does not matter.

    This is Fisher's exact test, one-sided and stratified.
    """
    tables = [(first, second) for first, second in tables if first.runs and second.runs]
    seen = sum(first.deaths for first, _ in tables)
    if seen > _MAX_EXACT_DEATHS:
        # The exact test's work grows with the square of this count.
        return _approximate_chance(tables, seen)
    by_count = [1.0] + [0.0] * seen
    for first, second in tables:
        deaths = first.deaths + second.deaths
        ways = math.comb(first.runs + second.runs, deaths)
        here = [
            math.comb(first.runs, count) * math.comb(second.runs, deaths - count) / ways
            for count in range(min(deaths, seen) + 1)
        ]
        by_count = [
            sum(chance * by_count[total - count] for count, chance in enumerate(here[: total + 1]))
            for total in range(seen + 1)
        ]
    return sum(by_count)


def _approximate_chance(tables: Sequence[tuple[Toll, Toll]], seen: int) -> float:
    """This is the Cochran-Mantel-Haenszel test, which comes close to the exact one when deaths are many."""
    expected = variance = 0.0
    for first, second in tables:
        both = Toll(first.runs + second.runs, first.deaths + second.deaths)
        expected += first.runs * both.rate
        variance += first.runs * second.runs * both.rate * (1 - both.rate) / (both.runs - 1)
    return math.erfc((expected - seen - 0.5) / math.sqrt(2 * variance)) / 2 if variance else 1


def fits_by_time(died: Sequence[bool]) -> tuple[float, float]:
    """Returns the best fit of a risk that rose at some time and stayed, and of one that rose and fell again.

    `died` has the outcome of each run, oldest first, and at least one death.
    """
    before = [0, *accumulate(died)]
    places = [at for at, is_death in enumerate(died) if is_death]

    def fit(start: int, end: int) -> float:
        inside = Toll(end - start, before[end] - before[start])
        return inside.fit + Toll(len(died) - inside.runs, before[-1] - inside.deaths).fit

    start = max(places, key=lambda at: fit(at, len(died)))
    lasting = fit(start, len(died))
    end = max((at + 1 for at in places if at >= start), key=lambda at: fit(start, at))
    return lasting, max(fit(at, end) for at in places if at < end)
