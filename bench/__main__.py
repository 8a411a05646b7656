"""Runs the named benchmarks, or all of them, one after another."""

import compileall
import subprocess
import sys
from pathlib import Path

import tfcoroner

ALL = (
    "daemon",
    "job",
    "guard",
    "stacks",
    "diagnose",
    "job_logs",
    "error_floods",
    "redaction",
    "store",
    "history",
    "summary",
    "upgrades",
    "check",
    "limits",
    "service",
    "ebpf",
)

# As in any install. Compiling at start-up would add to both time and memory.
compileall.compile_dir(Path(tfcoroner.__file__).parent, quiet=1)
for name in sys.argv[1:] or ALL:
    print(f"== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"bench.{name}"], check=True)
