"""Writes a bundle to a file, or into a folder that the CI system keeps as an artifact."""

import os
from collections.abc import Iterable
from pathlib import Path

from tfcoroner.errors import UserError


def save_bundle(folder: Path, incident_id: str, content: bytes) -> Path:
    path = bundle_path(folder, incident_id)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_bundle(path, [content])
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another --bundle-dir.") from None
    return path


def bundle_path(folder: Path, incident_id: str) -> Path:
    return folder / f"{incident_id}.tar.gz"


def write_bundle(path: Path, chunks: Iterable[bytes]) -> None:
    """A file appears, or is replaced, only as a whole bundle. A link, pipe or device is written through."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_bytes(b"".join(chunks))
        return
    partial = path.with_name(f".tfcoroner-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
