"""A copy of the root module that is made of links, so that files can be added to it alone."""

import os
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from tfcoroner.model.json_errors import BAD_JSON

MAX_LINKS_ABOVE = 5000
"""In each folder above the modules, which may be as large as /tmp."""


class _Module(Struct, rename="pascal"):
    dir: str


class _Modules(Struct, rename="pascal"):
    modules: list[_Module] = []


def make_shadow(root_module: Path, data_dir: Path, inside: Path, leave_out: Collection[str]) -> Path:
    """Returns the root module's place in the shadow.

    The folders above it are copied in the same way, so that `../` leads where it did. So are those of local
    modules, so that a file which a data source writes beside its module stays in the shadow.
    """
    modules = {root_module, *_local_modules(root_module, data_dir)}
    folders = {folder for module in modules for folder in (module, *module.parents)}
    for folder in sorted(folders):
        copy = inside / folder.relative_to("/")
        copy.mkdir()
        with suppress(PermissionError), os.scandir(folder) as entries:
            for entry in islice(entries, None if folder in modules else MAX_LINKS_ABOVE):
                is_left_out = folder == root_module and _is_left_out(entry.name, leave_out)
                if not is_left_out and folder / entry.name not in folders:
                    (copy / entry.name).symlink_to(entry.path)
    return inside / root_module.relative_to("/")


def _is_left_out(name: str, leave_out: Collection[str]) -> bool:
    return name in leave_out or name.endswith((".tfquery.hcl", ".tfquery.json"))


def _local_modules(root_module: Path, data_dir: Path) -> list[Path]:
    try:
        listed = msgspec.json.decode((data_dir / "modules" / "modules.json").read_bytes(), type=_Modules)
    except (OSError, *BAD_JSON):
        return []
    folders = [Path(os.path.normpath(root_module / module.dir)) for module in listed.modules]
    return [folder for folder in folders if folder.is_dir() and not folder.is_relative_to(data_dir)]
