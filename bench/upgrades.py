"""How often a bad release is named, and a harmless one blamed. Run it with `python -m bench.upgrades`."""

import json
import sys

from tests.support.fleets import HARMLESS, NEW, OLD, blamed, upgrading_fleet

FLEETS = 100
FIRST_SEED = 10_000
"""The tests use lower ones."""
BAD_RATES = (0.05, 0.1, 0.3, 1.0)


def measure(seeds):
    named = {
        rate: sum(
            blamed(upgrading_fleet(seed, "bad release", bad_rate=rate)) == [(NEW, OLD)] for seed in seeds
        )
        for rate in BAD_RATES
    }
    wrongly = {kind: sum(bool(blamed(upgrading_fleet(seed, kind))) for seed in seeds) for kind in HARMLESS}
    return {"fleets_of_each_kind": len(seeds), "named_by_share_of_runs_killed": named, "blamed": wrongly}


if __name__ == "__main__":
    json.dump(measure(range(FIRST_SEED, FIRST_SEED + FLEETS)), sys.stdout, indent=2)
