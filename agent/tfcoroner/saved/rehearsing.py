"""Joins a rehearsal to the file of imports, which it both reads and writes."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tfcoroner.errors import UserError
from tfcoroner.model.rehearsal import Rehearsal
from tfcoroner.outlets.imports import render_imports
from tfcoroner.outlets.imports_output import check_writable, existing_text, refuse_to_overwrite
from tfcoroner.recovery.rehearsal.arguments import JobCommand
from tfcoroner.recovery.rehearsal.check import CheckRequest, rehearse
from tfcoroner.recovery.rehearsal.imports_file import USUAL_NAME, chosen_imports, render_blocks
from tfcoroner.saved.recoveries import RunRecovery
from tfcoroner.settings import expand_home


class CheckedRecovery(NamedTuple):
    rehearsal: Rehearsal
    imports: str
    earlier_imports: str
    """The text of the file that `imports` takes the place of."""


def check_recovery(
    run: RunRecovery,
    words: Sequence[str],
    output: str | None,
    progress: Callable[[str], None],
) -> CheckedRecovery:
    """`words` is the job's command, and `output` is the value of --imports."""
    if run.notices and not run.recovery.changes:
        behind = run.notices[0].incident
        fix = f"Check the death behind it: {behind}." if behind else "Leave out --check, to see what it met."
        raise UserError(f"This log is of a later run. {fix}")
    place = replace(run.recovery.place, tool=run.recovery.place.tool or run.tool)
    recovery = replace(run.recovery, changes=run.printed or run.recovery.changes, place=place)
    job = JobCommand.parse(words)
    file = None if output == "-" else output
    earlier_name = file or str(Path(job.folder, USUAL_NAME))
    earlier_text = existing_text(earlier_name)
    chosen = chosen_imports(earlier_text)
    if file:
        check_writable(file)
        if chosen is None:
            raise refuse_to_overwrite(file)
    earlier = expand_home(earlier_name)
    is_in_module = chosen is not None and earlier.parent.resolve() == Path(job.folder).resolve()
    request = CheckRequest(
        job=job, file=file, chosen=chosen or {}, earlier_file=earlier.name if is_in_module else None
    )
    rehearsal = rehearse(recovery, request, progress)
    if rehearsal.has_import_blocks:
        return CheckedRecovery(rehearsal, render_blocks(rehearsal.blocks), earlier_text)
    lacking = {block.address for block in rehearsal.blocks}
    changes = [change for change in recovery.changes if change.address in lacking]
    script = render_imports(replace(recovery, changes=changes), "terraform", "1.4")
    # Core reads such a file, and commands in it would fail every plan.
    is_configuration = (file or "").endswith(".tf")
    return CheckedRecovery(
        rehearsal, textwrap.indent(script, "# ") if is_configuration else script, earlier_text
    )
