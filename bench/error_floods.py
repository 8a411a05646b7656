"""`diagnose` and the outline on a log of one-line errors, side by side with 0.2.

Run it alone with `python -m bench.error_floods [ERRORS [ROUNDS]]`. Times are of CPU, for the whole command.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from bench.diagnose import timed
from bench.job_logs import PROJECT, command_of, unpack_release

RELEASE = "98bc6ea"
ERROR = "Error: creating thing {}: access denied\n"


def run_both(source, log):
    """Returns the CPU seconds of each command, and the cause that `diagnose` gave."""
    _, diagnose, _, verdict = timed([*command_of(source), "diagnose", "--json", str(log)])
    with log.open("rb") as text:
        _, outline, _, kept = timed([*command_of(source), "redact", "--outline"], stdin=text)
    if b"lines left out]" not in kept:
        raise RuntimeError("no outline was made")
    return diagnose, outline, json.loads(verdict)["cause"]


def measure(errors=100_000, rounds=1):
    figures = {}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        sources, log = (unpack_release(RELEASE, Path(name)), PROJECT / "agent"), Path(name, "job.log")
        log.write_text("".join(map(ERROR.format, range(errors))))
        # In turns, so that both meet the same load.
        turns = [[run_both(source, log) for source in sources] for _ in range(rounds)]
    if len(causes := {run[-1] for turn in turns for run in turn}) > 1:
        raise RuntimeError(f"the verdicts differ: {causes}")
    for column, command in enumerate(("diagnose", "outline")):
        before, now = (statistics.median(turn[side][column] for turn in turns) for side in (0, 1))
        figures[command] = {
            "release_seconds": round(before, 2),
            "seconds": round(now, 2),
            "times_as_fast": round(before / now, 1),
        }
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:3])), indent=2))
