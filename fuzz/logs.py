"""Fuzzes `diagnose`: `.venv/bin/python fuzz/logs.py -max_total_time=600`.

An input is one or two logs, parted by a NUL. Nothing may raise or hang, the verdict must encode
and print safely, and a live job's output may never prove an OOM kill.
"""

import sys
import tempfile
from pathlib import Path

import atheris
import msgspec

with atheris.instrument_imports(include=["tfcoroner"]):
    from tfcoroner.diagnosis.detect.saved.runs import detect_each
    from tfcoroner.diagnosis.wording.shorten import shorten
    from tfcoroner.findings import examine_saved, verdict_on
    from tfcoroner.logs.go.traces import parse_trace
    from tfcoroner.logs.scan import scan_log
    from tfcoroner.model.verdict import Verdict
    from tfcoroner.outlets.text.terminal import render_verdict

CASES = Path(__file__).parent.parent / "tests" / "fixtures" / "cases"
SEED_BYTES = 2500


def check(data):
    texts = data.decode(errors="replace").split("\0", 1)
    trusted = len(data) % 4 > 0
    findings = [scan_log([text], file=str(n), trust_kernel_lines=trusted) for n, text in enumerate(texts)]
    verdict = shorten(verdict_on(examine_saved(detect_each(findings))[0]))
    assert msgspec.json.decode(msgspec.json.encode(verdict), type=Verdict) == verdict
    assert render_verdict(verdict, colour=False).replace("\n", "").isprintable()
    if not trusted:
        assert verdict.cause != "oom_kill"
        assert not verdict.oom_kills
        if trace := parse_trace(texts[0], source="ebpf"):
            trace.panic("provider")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for name, case in msgspec.json.decode((CASES / "expected.json").read_bytes()).items():
            logs = [(CASES / file).read_bytes()[-SEED_BYTES:] for file in case["files"]]
            Path(corpus, name).write_bytes(b"\0".join(logs))
        atheris.Setup([sys.argv[0], corpus, "-timeout=5", *sys.argv[1:]], check)
        atheris.Fuzz()
