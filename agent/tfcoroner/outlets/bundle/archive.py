"""The bundle: an incident, its reports and its files, as one .tar.gz."""

import gzip
import hashlib
import io
import tarfile
from collections.abc import Sequence
from datetime import datetime
from typing import BinaryIO

import msgspec

from tfcoroner import __version__
from tfcoroner.model.attachment import KERNEL_LOG, MEMORY_CSV, Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.outlets.imports import with_imports
from tfcoroner.outlets.reports import render_html, render_markdown

MANIFEST_SCHEMA = 1


def write_bundle(incident: Incident, attachments: Sequence[Attachment], file: BinaryIO) -> None:
    """The same incident always gives the same bytes. `file` need not be seekable."""
    members = [
        Attachment("incident.json", pretty_json(incident)),
        Attachment("report.html", render_html(incident, attachments).encode()),
        Attachment("report.md", render_markdown(incident, attachments).encode()),
        *with_imports(incident, attachments),
    ]
    members.append(Attachment("manifest.json", pretty_json(_manifest(incident, members))))
    modified = max(0, int(datetime.fromisoformat(incident.time).timestamp()))
    with (
        gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w|") as archive,
    ):
        for folder in (incident.id, f"{incident.id}/logs"):
            entry = tarfile.TarInfo(folder)
            entry.type, entry.mode, entry.mtime = tarfile.DIRTYPE, 0o755, modified
            archive.addfile(entry)
        for member in members:
            entry = tarfile.TarInfo(f"{incident.id}/{member.path}")
            entry.size, entry.mode, entry.mtime = len(member.content), 0o644, modified
            archive.addfile(entry, io.BytesIO(member.content))


def bundle_bytes(incident: Incident, attachments: Sequence[Attachment]) -> bytes:
    buffer = io.BytesIO()
    write_bundle(incident, attachments, buffer)
    return buffer.getvalue()


def pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def _manifest(incident: Incident, members: Sequence[Attachment]) -> dict[str, object]:
    paths = [member.path for member in members]
    absent = {
        KERNEL_LOG: "No kernel message belongs to this incident.",
        MEMORY_CSV: "No sample of the run's memory was kept.",
        "logs/": "No output or log of the run was captured.",
    }
    return {
        "schema": MANIFEST_SCHEMA,
        "id": incident.id,
        "tfcoroner": __version__,
        "confidential": incident.confidential,
        "files": [
            {
                "path": member.path,
                "size": len(member.content),
                "sha256": hashlib.sha256(member.content).hexdigest(),
                "cut": member.cut,
            }
            for member in members
        ],
        "missing": [
            *incident.missing,
            *(
                {"what": what, "why": why}
                for what, why in absent.items()
                if not any(path.startswith(what) for path in paths)
            ),
        ],
    }
