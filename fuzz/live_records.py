"""Fuzzes the reading of live records: `.venv/bin/python fuzz/live_records.py -max_total_time=600`.

An input takes the place of one record of a lost run. That run is then listed or said to be damaged, and
whatever is listed can be shown, recovered and bundled.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tfcoroner"]):
    import tfcoroner.recording.live.lost_run  # noqa: F401
    from tfcoroner.outlets.text.table import render_details, render_table
    from tfcoroner.outlets.text.terminal import render_recovery, render_verdict
    from tfcoroner.recording.fleet import FleetReader
    from tfcoroner.recording.next_run import read_recovery
    from tfcoroner.settings import Settings

FIXTURE = Path(__file__).parent.parent / "tests" / "fixtures" / "store" / "live-1"
SCRATCH = tempfile.TemporaryDirectory()
BUCKET = shutil.copytree(FIXTURE, Path(SCRATCH.name, "bucket"))
RECORDS = sorted((BUCKET / "v1" / "live" / "records").rglob("*.json"))


def check(data):
    RECORDS[0].write_bytes(data)
    os.utime(RECORDS[0], (0, 0))
    reader = FleetReader(Settings(upload_url=BUCKET.as_uri()))
    page = reader.page()
    assert len(page.incidents) + len(page.notices) == 1
    for incident in page.incidents:
        recovery = read_recovery(incident, reader)
        assert recovery.retry != "safe"
        shown = (
            render_table([incident], with_host=True),
            render_details(incident),
            render_verdict(incident, colour=False),
            render_recovery(recovery),
        )
        assert "".join(shown).replace("\n", "").isprintable()
        assert b"".join(reader.bundle_chunks(incident.id))


if __name__ == "__main__":
    corpus = Path(SCRATCH.name, "corpus")
    corpus.mkdir()
    for path in RECORDS:
        shutil.copy(path, corpus)
    (corpus / "chained").write_bytes(RECORDS[0].read_bytes().replace(b'"follows":null', b'"follows":2'))
    atheris.Setup([sys.argv[0], str(corpus), "-timeout=5", *sys.argv[1:]], check)
    atheris.Fuzz()
