"""Tells from the names in a folder or an archive which files are logs, and of which job."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct

from tfcoroner.model.attachment import KERNEL_LOG
from tfcoroner.model.recovery import RECOVERY_JSON
from tfcoroner.saved.archives import ArchiveMember

INCIDENT = "incident.json"
# GitHub and Azure Pipelines write a job as `0_apply.txt`, and its steps again as `apply/4_Run tofu.txt`.
_NUMBERED = re.compile(r"-?\d+_(.+)\.txt")
# A Terraform folder may be given for its logs. Its state and variables are secret, and are no evidence.
_TERRAFORMS_OWN = re.compile(r"\.(?:tf|tofu|tfvars|hcl)(?:\.json)?$|\.tfstate\b")


class Choice(Struct):
    member: ArchiveMember
    kind: Literal["log", "incident", "recovery"] = "log"
    job: str | None = None
    """The CI job that it belongs to, where the names tell jobs apart."""
    bundle: str | None = None
    """The name of the `incident.json` that it belongs to."""


def choose(members: Sequence[ArchiveMember]) -> Iterator[Choice]:
    """Leaves out a bundle's reports, the second copy of each step, and Terraform's own files."""
    paths = {member.path for member in members}
    bundles = {
        member.path.parent: member.name
        for member in members
        if member.path.name == INCIDENT and member.path.with_name("manifest.json") in paths
    }
    job_folders = set(map(_steps_folder, paths))
    numbered = []
    for member in members:
        path = member.path
        if path.name == INCIDENT:
            yield Choice(member, "incident", bundle=member.name)
        elif path.parent in bundles:
            # Any other log beside these is one that the person has put there.
            if path.name == KERNEL_LOG:
                yield Choice(member, bundle=bundles[path.parent])
            elif path.name == RECOVERY_JSON:
                yield Choice(member, "recovery", bundle=bundles[path.parent])
            elif not _is_made_for_a_bundle(path):
                yield Choice(member)
        elif path.parent.name == "logs" and path.parent.parent in bundles:
            yield Choice(member, bundle=bundles[path.parent.parent])
        elif _NUMBERED.fullmatch(path.name):
            numbered.append(member)
        elif path.name == "system.txt" and path.parent in job_folders:
            continue  # It says only how GitHub chose a runner.
        elif member.was_named or not _TERRAFORMS_OWN.search(path.name):
            yield Choice(member)
    yield from _jobs(numbered, {path.parent for path in paths})


def _is_made_for_a_bundle(path: PurePosixPath) -> bool:
    return path.suffix in (".html", ".md", ".csv", ".tf") or path.stem in ("manifest", "imports", "stacks")


def _steps_folder(path: PurePosixPath) -> PurePosixPath | None:
    numbered = _NUMBERED.fullmatch(path.name)
    return path.parent / numbered[1] if numbered else None


def _jobs(numbered: Sequence[ArchiveMember], folders: set[PurePosixPath]) -> Iterator[Choice]:
    wholes: dict[PurePosixPath, list[ArchiveMember]] = defaultdict(list)
    steps: dict[PurePosixPath, list[ArchiveMember]] = defaultdict(list)
    for member in numbered:
        if (folder := _steps_folder(member.path)) and folder in folders:
            wholes[folder].append(member)
        else:
            steps[member.path.parent].append(member)
    for folder in dict.fromkeys([*wholes, *steps]):
        # Some archives lack the steps, and in some the job's own file holds only its first lines.
        if wholes[folder] and _size(wholes[folder]) * 2 >= _size(steps[folder]):
            yield from (Choice(member, job=member.name) for member in wholes[folder])
        else:
            job = str(PurePosixPath(steps[folder][0].name).parent)
            yield from (Choice(member, job=job) for member in steps[folder])


def _size(members: Sequence[ArchiveMember]) -> int:
    return sum(member.size for member in members)
