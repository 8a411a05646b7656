"""Finds the release that a group of deaths began with, where the counts leave little room for chance.

Runs are compared only with runs of the same command in the same root module. Otherwise a root module that
always dies a lot would put the blame on whichever version it happens to use.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from tfcoroner.model.past_run import RootModule
from tfcoroner.model.summary import BadUpgrade
from tfcoroner.summary.chances import Toll, chance_of_so_few, fits_by_time
from tfcoroner.summary.ledger import CountedDeath, CountedRun
from tfcoroner.summary.versions import is_version, release_order

MIN_DEATHS = 3
MAX_CHANCE = 0.001
"""How likely chance alone may be to put so many of the deaths on the newer versions."""
MIN_RATIO = 4
"""How many times as often the newer versions must die."""
MAX_LEAD, MAX_LEAD_OF_AN_OUTAGE, MAX_LEAD_IN_ONE_MODULE = 3.5, 7.0, 0.1
"""By how much log-likelihood a time may explain the deaths better than the version does.

Where all upgrade at once, the best of all times leads a little by chance alone.
"""
MIN_EXPECTED = 3
"""The version to pin must have run so often that, had it the fault, this many runs would have died."""
MAX_SUSPECTS = 8


class _Use(NamedTuple):
    """One run of the program in question."""

    run: CountedRun
    version: str
    died: bool


_Series = list[_Use]
"""The runs of one command in one root module, oldest first."""


def bad_upgrade(like: CountedDeath, runs: Iterable[CountedRun], since: float) -> BadUpgrade | None:
    """`runs` are those that used the victim of `like`, oldest first. Only the victim can be blamed."""
    assert like.victim
    uses = [
        _Use(run, version, _may_be_alike(run.death, like))
        for run in runs
        if (version := run.kind.version_of(like.victim))
    ]
    versions = sorted(filter(is_version, {use.version for use in uses}), key=release_order)
    died_lately = {use.version for use in uses if _is_alike(use.run.death, like) and use.run.time >= since}
    suspects = [at for at, version in enumerate(versions) if at and version in died_lately][-MAX_SUSPECTS:]
    # A fault is in one release, or stays in those that follow.
    spans = sorted({(first, last) for first in suspects for last in (first, suspects[-1])})
    if not spans:
        return None
    affected = _affected_series(uses)
    chance, first, last = min(
        (_chance(affected, versions[:first], versions[first : last + 1]), first, last)
        for first, last in spans
    )
    older, newer = versions[:first], versions[first : last + 1]
    if chance * len(spans) > MAX_CHANCE or not _follows_the_version(affected, older, newer):
        return None
    pin = _version_to_pin(uses, affected, older, newer)
    if pin is None or _is_one_modules_own(uses, affected, older, newer):
        return None
    bad, good = _of(uses, newer[:1]), _of(uses, [pin])
    return BadUpgrade(
        name=like.victim,
        version=newer[0],
        runs=len(bad),
        deaths=sum(_is_alike(use.run.death, like) for use in bad),
        pin=pin,
        pin_runs=len(good),
        pin_deaths=sum(_is_alike(use.run.death, like) for use in good),
    )


def _is_alike(death: CountedDeath | None, like: CountedDeath) -> bool:
    return death is not None and death.signature == like.signature


def _may_be_alike(death: CountedDeath | None, like: CountedDeath) -> bool:
    """The oldest incidents are removed first, and that must not make an old version look good."""
    if death and death.incident is None:
        return death.cause == like.cause
    return _is_alike(death, like)


def _affected_series(uses: Iterable[_Use]) -> list[_Series]:
    by_work: defaultdict[tuple[RootModule, str | None], _Series] = defaultdict(list)
    for use in uses:
        by_work[use.run.kind.module, use.run.kind.command].append(use)
    return [_without_retries(series) for series in by_work.values() if any(use.died for use in series)]


def _without_retries(series: _Series) -> _Series:
    """Deaths in a row count as one if the same version then lived. They were one mishap and its retries."""
    streaks = [list(streak) for _, streak in groupby(series, key=lambda use: (use.version, use.died))]
    kept = []
    for streak, following in zip(streaks, [*streaks[1:], None], strict=True):
        has_passed = streak[0].died and following and following[0].version == streak[0].version
        kept += streak[:1] if has_passed else streak
    return kept


def _of(uses: Iterable[_Use], versions: Collection[str]) -> list[_Use]:
    return [use for use in uses if use.version in versions]


def _toll(uses: Sequence[_Use]) -> Toll:
    return Toll(len(uses), sum(use.died for use in uses))


def _chance(affected: Sequence[_Series], older: Collection[str], newer: Collection[str]) -> float:
    return chance_of_so_few([(_toll(_of(one, older)), _toll(_of(one, newer))) for one in affected])


def _follows_the_version(
    affected: Sequence[_Series], older: Collection[str], newer: Collection[str], lead: float = MAX_LEAD
) -> bool:
    """Whether the deaths go with the version, and not with a time, as those of an outage or a new limit."""
    uses = sorted(_of(chain(*affected), {*older, *newer}), key=lambda use: use.run.time)
    old, new = _toll(_of(uses, older)), _toll(_of(uses, newer))
    if new.deaths < MIN_DEATHS or new.rate < MIN_RATIO * old.rate:
        return False
    lasting, passing = fits_by_time([use.died for use in uses])
    return max(lasting - lead, passing - MAX_LEAD_OF_AN_OUTAGE) <= old.fit + new.fit


def _is_one_modules_own(
    uses: Sequence[_Use], affected: Sequence[_Series], older: Collection[str], newer: Collection[str]
) -> bool:
    """Whether one root module dies while others do well on the release, and not from its first runs of it."""
    dead = Counter(use.run.kind.module for use in _of(chain(*affected), newer) if use.died)
    [(module, _)] = dead.most_common(1)
    own = [series for series in affected if series[0].run.kind.module == module]
    others = [series for series in affected if series[0].run.kind.module != module]
    elsewhere = _toll([use for use in _of(uses, newer) if use.run.kind.module != module])
    rate = _toll(_of(chain(*own), newer)).rate
    is_alone = elsewhere.runs * rate >= MIN_EXPECTED and elsewhere.rate * MIN_RATIO <= rate
    if not is_alone or _chance(others, older, newer) <= MAX_CHANCE:
        return False
    return not _follows_the_version(own, older, newer, MAX_LEAD_IN_ONE_MODULE)


def _version_to_pin(
    uses: Sequence[_Use], affected: Sequence[_Series], older: Sequence[str], newer: Collection[str]
) -> str | None:
    """Returns the newest of the older versions that is shown to be better, for the commands that die."""
    commands = {series[0].run.kind.command for series in affected}
    comparable = [use for use in uses if use.run.kind.command in commands]
    bad = _of(comparable, newer)
    for version in reversed(older):
        good = _of(comparable, [version])
        has_run_enough = sum(use.run.outcome == "ok" for use in good) * _toll(bad).rate >= MIN_EXPECTED
        is_spared = _toll(good).rate * MIN_RATIO <= _toll(bad).rate
        if has_run_enough and is_spared and _any_rate(good) < _any_rate(bad):
            return version
    return None


def _any_rate(uses: Sequence[_Use]) -> float:
    """An older version may have a worse fault of its own."""
    return sum(use.run.death is not None for use in uses) / len(uses)
