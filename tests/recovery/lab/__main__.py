"""Runs the crash lab by hand, and prints its figures: `python -m tests.recovery.lab --help`."""

import argparse
from collections import Counter
from pathlib import Path

from tests.recovery.lab.trial import trials
from tests.support.daemon import TFCORONER

parser = argparse.ArgumentParser(description="Kills Terraform at random, and checks what tfcoroner says.")
parser.add_argument("seeds", nargs="+", help="seeds, or ranges such as 0:500")
parser.add_argument("--program", type=Path, default=TFCORONER[0], help="another build of tfcoroner")
parser.add_argument("--guard", action="store_true", help="give `run` --guard")
parser.add_argument("--evidence", help="use this kind of evidence for every seed, such as `run`")
parser.add_argument("--stories", type=Path, help="a folder for each seed's log, advice and steps")
parser.add_argument("--jobs", type=int, default=1)
options = parser.parse_args()

seeds = []
for word in options.seeds:
    first, _, end = word.partition(":")
    seeds += range(int(first), int(end or int(first) + 1))
totals = Counter()
how = {"program": options.program, "guard": options.guard, "evidence": options.evidence}
for outcome in trials(seeds, options.jobs, **how):
    is_missed = outcome.is_plainly_safe and outcome.retry != "safe"
    print(outcome.seed, outcome.retry, *["(it was safe)"] * is_missed, *outcome.faults, flush=True)
    if options.stories:
        options.stories.mkdir(parents=True, exist_ok=True)
        (options.stories / f"{outcome.seed}.txt").write_text(outcome.story)
    totals.update({"seeds": 1, "seeds with a fault": bool(outcome.faults)})
    totals.update({f"with the fault `{fault.partition(':')[0]}`" for fault in outcome.faults})
    totals.update({"objects lost": outcome.lost, "locks left": outcome.is_locked})
    totals.update(
        {"safe": outcome.is_safe, "safe, and called so": outcome.is_safe and outcome.retry == "safe"}
    )
    totals.update({"plainly safe": outcome.is_plainly_safe, "plainly safe, but not called so": is_missed})
for name, count in totals.items():
    print(f"{name}: {count:d}")
