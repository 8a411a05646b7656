"""Fuzzes what the store and its outlets parse: `.venv/bin/python fuzz/stored.py -max_total_time=600`.

An input's first byte picks the parser. Each may refuse in its own documented way, and in no other.
"""

import io
import shutil
import sys
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tfcoroner"]):
    from tfcoroner.errors import UserError
    from tfcoroner.outlets.delivery.object_store import Location
    from tfcoroner.outlets.text.table import render_details, render_table
    from tfcoroner.outlets.text.terminal import render_verdict
    from tfcoroner.settings import Settings
    from tfcoroner.store import record
    from tfcoroner.store.query import FILTER_NAMES, Filters, Position
    from tfcoroner.store.reader import StoreReader

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures" / "store" / "format-1"
SAMPLE = min(FIXTURES.rglob("*.incident"))
SCRATCH = tempfile.TemporaryDirectory()
DAMAGED, SOUND = Path(SCRATCH.name, "damaged"), Path(SCRATCH.name, "sound")
KEYS = Path(SCRATCH.name, "keys")


def stored_file(data):
    """A listing names a damaged incident and goes on, and whatever it lists can be shown."""
    (DAMAGED / record.FOLDER / SAMPLE.name).write_bytes(data)
    reader = StoreReader(DAMAGED)
    page = reader.page()
    assert len(page.incidents) + len(page.damaged) == 1
    for incident in page.incidents:
        reader.attachments(incident.id)
        shown = (
            render_table([incident], with_host=True),
            render_details(incident),
            render_verdict(incident, colour=False),
        )
        assert "".join(shown).replace("\n", "").isprintable()


def stored_incident(data):
    """With a true checksum, which a fuzzer would never find."""
    line = io.BytesIO(data + b"\n").readline()
    header = b'{"format":1,"job":"a","sequence":1,"stored":1,"crc32":%d,"files":[]}\n' % zlib.crc32(line)
    stored_file(header + line)


def query(data):
    cursor, prefix, *values = [*data.decode(errors="surrogateescape").split("\0"), ""]
    reader = StoreReader(SOUND)
    with suppress(UserError):
        position = Position.from_cursor(cursor)
        assert Position.from_cursor(position.cursor) == position
    with suppress(UserError):
        assert reader.get(prefix).id.lower().startswith(prefix.strip().lower())
    with suppress(UserError):
        assert not reader.page(Filters.parse(dict(zip(FILTER_NAMES, values, strict=False))), cursor).damaged


def credentials(data):
    """Only reads the settings: no client is made. A refusal never quotes the file."""
    KEYS.write_bytes(data)
    for url in ("s3://bucket", "gs://bucket"):
        try:
            Location(Settings(upload_url=url, upload_credentials_file=str(KEYS)))
        except UserError as error:
            assert "hunter2" not in str(error)  # noqa: PT017


PARSERS = (stored_file, stored_incident, query, credentials)


def check(data):
    if data:
        PARSERS[data[0] % len(PARSERS)](data[1:])


if __name__ == "__main__":
    for state in (DAMAGED, SOUND):
        (state / record.FOLDER).mkdir(parents=True)
        shutil.copy(SAMPLE, state / record.FOLDER)
    seeds = [
        SAMPLE.read_bytes(),
        SAMPLE.read_bytes().split(b"\n")[1],
        "\0".join(
            [f"{SAMPLE.stem}.1", "2026", "panic", "aws", "infra", "7d", "2036-12-25T10:00 01:00"]
        ).encode(),
        b"[default]\nexport AWS_ACCESS_KEY_ID='a' # b\naws_secret_access_key = hunter2\n[c]\n",
    ]
    corpus = Path(SCRATCH.name, "corpus")
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(bytes([number]) + seed)
    atheris.Setup([sys.argv[0], str(corpus), "-timeout=5", *sys.argv[1:]], check)
    atheris.Fuzz()
