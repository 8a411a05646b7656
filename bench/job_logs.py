"""`diagnose` on what a job's log is made of, side by side with the first release.

Run it alone with `python -m bench.job_logs [BYTES]`. Times are of CPU, for the whole command.
"""

import compileall
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.diagnose import timed

FIRST_RELEASE = "22f97d7"
PROJECT = Path(__file__).parent.parent
PREFIXES = {
    "plain": lambda line, number: line,
    # Terraform colours its output in CI too.
    "github": lambda line, number: f"2026-03-01T10:00:{number % 60:02}.1234567Z \x1b[0m\x1b[1m{line}\x1b[0m",
}


def progress(number):
    address = f'module.net["zone-{number % 7}"].aws_subnet.private[{number}]'
    return [
        f"{address}: Refreshing state... [id=subnet-0{number:016x}]",
        f"{address}: Modifying... [id=subnet-0{number:016x}]",
        f"{address}: Still modifying... [id=subnet-0{number:016x}, 10s elapsed]",
        f"{address}: Modifications complete after 12s [id=subnet-0{number:016x}]",
    ]


def boxed_errors(number):
    refusal = (
        f"creating EC2 Subnet: operation error EC2: CreateSubnet, https response error StatusCode: 400, "
        f"RequestID: {number:032x}, api error SubnetLimitExceeded: The maximum number has been reached."
    )
    missing = ["This object does not have an attribute", f'named "zone_{number}".']
    heading, detail = ("Unsupported attribute", missing) if number % 2 else (refusal, [])
    address = [] if detail else [f"  with aws_subnet.private[{number}],"]
    place = [
        '  on main.tf line 3, in resource "aws_subnet" "private":',
        '   3: resource "aws_subnet" "private" {',
    ]
    return ["╷", *(f"│ {text}" for text in [f"Error: {heading}", "", *address, *place, "", *detail]), "╵"]


def goroutine_dump(number):
    module, state = "github.com/hashicorp/terraform/internal", "select, 2 minutes" if number else "running"
    functions = ["runtime.gopark", "runtime.selectgo", f"{module}/dag.(*Walker).waitDeps", "runtime.goexit"]
    lines = [f"goroutine {number + 1} [{state}]:"]
    for depth, function in enumerate(functions):
        lines.append(f"{function}(0xc{number:09x}, {{0x3f2a1c0, 0xc{depth:09x}}})")
        lines.append(
            f"\t/src/terraform/walk.go:{depth + 40} +0x1ce fp=0xc{number:09x} sp=0xc000a1 pc=0x43e2ce"
        )
    lines += [f"created by {module}/dag.(*Walker).Update in goroutine 8", "\t/src/dag/walk.go:293 +0xe3b", ""]
    return lines if number else ["fatal error: concurrent map writes", "", *lines]


# What makes each kind of log, and the causes that it may be given.
KINDS = {
    progress: ["unknown"],
    boxed_errors: ["config_error"],
    goroutine_dump: ["runtime_fatal"],
}


def write_log(path, make, prefix, size):
    with path.open("w", encoding="utf-8") as log:
        for number in itertools.count():
            log.writelines(f"{prefix(line, number)}\n" for line in make(number))
            if number % 100 == 0 and log.tell() >= size:
                return


def unpack_release(commit, folder):
    archive = subprocess.run(
        ["git", "archive", commit, "agent"], cwd=PROJECT, stdout=subprocess.PIPE, check=True
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    compileall.compile_dir(folder / "agent", quiet=1)
    return folder / "agent"


def command_of(source):
    """Returns the command that runs tfcoroner from that folder."""
    start = f"import runpy, sys; sys.path.insert(0, {str(source)!r}); "
    start += "runpy.run_module('tfcoroner', run_name='__main__')"
    return [sys.executable, "-c", start]


def cpu_seconds(source, log, causes):
    _, seconds, _, output = timed([*command_of(source), "diagnose", "--json", str(log)])
    if (verdict := json.loads(output))["cause"] not in causes:
        raise RuntimeError(f"wrong verdict: {verdict['summary']}")
    return seconds


def measure(size=20 * 10**6, rounds=3):
    figures = {}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        sources, log = (unpack_release(FIRST_RELEASE, Path(name)), PROJECT / "agent"), Path(name, "job.log")
        for (make, causes), (style, prefix) in itertools.product(KINDS.items(), PREFIXES.items()):
            write_log(log, make, prefix, size)
            # In turns, so that both meet the same load.
            turns = [[cpu_seconds(source, log, causes) for source in sources] for _ in range(rounds)]
            before, now = map(statistics.median, zip(*turns, strict=True))
            figures[f"{make.__name__}, {style}"] = {
                "first_release_mb_per_second": round(log.stat().st_size / before / 1e6, 1),
                "mb_per_second": round(log.stat().st_size / now / 1e6, 1),
                "times_as_fast": round(before / now, 1),
            }
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:3])), indent=2))
