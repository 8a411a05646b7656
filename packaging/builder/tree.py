"""The folder that every package holds: tfcoroner, its libraries, and a Python to run them."""

import importlib.metadata
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import conda
from compiled import compiled
from tools import (
    INTERPRETER,
    NOTICES,
    OLDEST_GLIBC,
    PREFIX,
    PROJECT,
    SITE_PACKAGES,
    Architecture,
    cached,
    code_of,
    copy_into,
    own_architecture,
    run,
    write,
)

LOCK = PROJECT / "requirements.lock"


def fill(folder: Path, wheel: Path, architecture: Architecture) -> None:
    copy_into(folder, _runtime(architecture))
    with zipfile.ZipFile(wheel) as archive:
        # The wheel's scripts find a Python that pip installed into. Ours is in bin/.
        archive.extractall(
            folder / SITE_PACKAGES, [name for name in archive.namelist() if ".data/" not in name]
        )
    _compile(folder, f"{SITE_PACKAGES}/tfcoroner")


def _runtime(architecture: Architecture) -> Path:
    """All but tfcoroner itself."""
    layers = conda.python(architecture), compiled(architecture)
    wanted = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]

    def make(folder: Path) -> None:
        copy_into(folder, *layers)
        _install(wanted, folder / SITE_PACKAGES, architecture)
        for library in importlib.metadata.distributions(path=[str(folder / SITE_PACKAGES)]):
            _keep_notice(library, folder)
        _compile(folder, "lib")

    recipe = (code_of("tree.py"), layers, wanted, LOCK.read_text())
    return cached(f"runtime-{architecture.name}", recipe, make)


def _install(requirements: list[str], target: Path, architecture: Architecture) -> None:
    # pip takes only the tags that are named.
    newest = int(OLDEST_GLIBC.partition(".")[2])
    kinds = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, newest + 1))]
    run(
        *(sys.executable, "-m", "pip", f"--python={_own_interpreter()}", "install", "--no-compile"),
        *(f"--platform={kind}_{architecture.machine}" for kind in kinds),
        *("--only-binary=:all:", f"--constraint={LOCK}", f"--target={target}", *requirements),
    )
    for unused in (*target.glob("bin"), *target.glob("*/test"), *target.glob("*/tests")):
        shutil.rmtree(unused)
    # It would ask the machine for libstdc++. Without it, protobuf encodes in Python.
    shutil.rmtree(target / "google/_upb")


def _keep_notice(library: importlib.metadata.Distribution, folder: Path) -> None:
    notice = folder / NOTICES / f"{library.name.lower().replace('_', '-')}-{library.version}"
    terms = library.metadata.get("License-Expression") or library.metadata.get("License") or "see its files"
    write(notice / "ORIGIN", f"Its makers' wheel, unchanged. Licence: {terms}.\n".encode())
    for file in library.files or ():
        if file.name.upper().startswith(("LICEN", "COPYING", "NOTICE")) or "sboms" in file.parts:
            write(notice / file.name, file.read_binary())


def _compile(folder: Path, part: str) -> None:
    """Nothing is written at run time, and a copy that loses its files' dates must start as quickly."""
    run(
        *(_own_interpreter(), "-IB", "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash"),
        *("-s", folder, "-p", f"/{PREFIX}", folder / part),
    )


def _own_interpreter() -> Path:
    """The package's Python as this machine can run it, which may not be the one that runs the build."""
    return conda.python(own_architecture()) / INTERPRETER
