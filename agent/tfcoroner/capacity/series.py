"""Tells steps and trends from noise in a series of sizes. Ranks and medians withstand the outliers."""

import math
from collections.abc import Container, Sequence
from itertools import combinations, pairwise, product
from statistics import fmean, median
from typing import NamedTuple

MIN_RUNS = 5
SMALLEST_STEP = math.log(1.12)
SMALLEST_TREND = math.log(1.08)
_SMALLEST_TREND_OF_FEW = math.log(1.3)
_TREND_SCORE = 2.75
"""Mann and Kendall's statistic passes it by chance 3 times in 1,000."""
_STEP_REACHES = 10, 4
"""How many runs on each side are compared. The shorter finds steps that lie close together."""
_LEAST_NOISE, _MOST_NOISE = 0.01, 0.35
_LEVEL_SCORE = 5
_LEVEL_MOVES = math.log(1.25), math.log(1.6)
"""Level sizes may always move by the first, and never by the second, however noisy they are."""


class _Proof(NamedTuple):
    """What a step must show."""

    runs: int
    """On each side."""
    score: float
    """Its height, in standard errors."""
    misfit: float
    """The most by which two levels may miss the runs, as a share of what a line misses them by."""


_WITH_A_REASON, _WITHOUT_A_REASON = _Proof(1, 3.5, 1.0), _Proof(3, 5.5, 0.75)


class Slope(NamedTuple):
    """Theil and Sen's estimate, and the ends of its 90% interval."""

    low: float
    middle: float
    high: float


def noise(sizes: Sequence[float]) -> float:
    """The usual change from one run to the next, as a standard deviation of the sizes' logarithms."""
    moves = sorted(abs(math.log(later / earlier)) for earlier, later in pairwise(sizes))
    # Not the median: with the collector's timing, peaks often fall on one of two levels.
    return max(_LEAST_NOISE, 0.65 * moves[3 * (len(moves) - 1) // 4])


def direction(sizes: Sequence[float]) -> int:
    """1 when they rise, -1 when they fall, and 0 when chance could explain them or they move too little."""
    count, levels = len(sizes), list(map(math.log, sizes))
    rises = sum((later > earlier) - (later < earlier) for earlier, later in combinations(levels, 2))
    is_clear = abs(rises) >= _TREND_SCORE * _rank_deviation(count)
    # Five runs cannot reach that score, and come in order by chance once in 120.
    if not is_clear and abs(rises) < math.comb(count, 2):
        return 0
    sign = 1 if rises > 0 else -1
    return sign if sign * _move(sizes) >= (SMALLEST_TREND if is_clear else _SMALLEST_TREND_OF_FEW) else 0


def is_level(sizes: Sequence[float]) -> bool:
    """Whether they are shown to stay where they are. A failure to prove a trend does not show that."""
    if len(sizes) < MIN_RUNS or (deviation := noise(sizes)) > _MOST_NOISE:
        return False
    by_chance = _LEVEL_SCORE * deviation / math.sqrt(len(sizes) // 3)
    return abs(_move(sizes)) < min(max(by_chance, _LEVEL_MOVES[0]), _LEVEL_MOVES[1])


def slope(places: Sequence[float], sizes: Sequence[float]) -> Slope:
    pairs = combinations(zip(places, sizes, strict=True), 2)
    slopes = sorted((y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in pairs if x2 != x1) or [0.0]
    outside = max(0, int((len(slopes) - 1.645 * _rank_deviation(len(sizes))) / 2))
    return Slope(slopes[outside], median(slopes), slopes[-1 - outside])


def steps(sizes: Sequence[float], explained: Container[int]) -> list[int]:
    """The index of the first run after each step. Less proof is asked where something is known to differ."""
    if len(sizes) < MIN_RUNS:
        return []
    levels, deviation = list(map(math.log, sizes)), noise(sizes)

    def within(start: int, end: int) -> list[int]:
        candidates = []
        for index, reach in product(range(start + 1, end), _STEP_REACHES):
            before = levels[max(start, index - reach) : index]
            after = levels[index : min(end, index + reach)]
            proof = _WITH_A_REASON if index in explained else _WITHOUT_A_REASON
            error = deviation * math.sqrt(1 / len(before) + 1 / len(after))
            least = max(SMALLEST_STEP, proof.score * error)
            if min(len(before), len(after)) >= proof.runs and _is_step(before, after, least, proof):
                # Means find the very run, where medians are the same for its neighbours.
                sharpness = abs(fmean(after) - fmean(before)) / error
                candidates.append((sharpness * (1.2 if index in explained else 1), index))
        if not candidates:
            return []
        index = max(candidates)[1]
        return [*within(start, index), index, *within(index, end)]

    return within(0, len(levels))


def _is_step(before: Sequence[float], after: Sequence[float], least: float, proof: _Proof) -> bool:
    """Whether the level moved by `least`, most of it at once, so that two levels fit better than a line."""
    low, high = median(before), median(after)
    if abs(high - low) < least or (after[0] - before[-1]) / (high - low) < 0.5:
        return False
    levels = [*before, *after]
    rate = slope(range(len(levels)), levels).middle
    flattened = [level - rate * place for place, level in enumerate(levels)]
    return len(levels) < 3 or _scatter(before) + _scatter(after) < proof.misfit * _scatter(flattened)


def _move(sizes: Sequence[float]) -> float:
    """From the first third to the last, as a logarithm."""
    third, levels = len(sizes) // 3, list(map(math.log, sizes))
    return median(levels[-third:]) - median(levels[:third])


def _scatter(levels: Sequence[float]) -> float:
    middle = median(levels)
    return sum(abs(level - middle) for level in levels)


def _rank_deviation(count: int) -> float:
    return math.sqrt(count * (count - 1) * (2 * count + 5) / 18)
