"""Makes sure that the rehearsal works on the dead run's state, and plans what that run planned."""

from msgspec import Struct

from tfcoroner.errors import UserError
from tfcoroner.model.recovery import FullRecovery
from tfcoroner.phrases import argument
from tfcoroner.recovery.rehearsal.arguments import NARROWING, flag_name
from tfcoroner.recovery.rehearsal.core import Core
from tfcoroner.recovery.rehearsal.state import State


class DeadRun(Struct, kw_only=True):
    tool: str | None = None
    workspace: str | None = None
    arguments: list[str] = []


def compare_places(dead: DeadRun, core: Core) -> None:
    """Call it before the state is read. Some backends make a workspace's state when it is first asked for."""
    if dead.workspace not in (None, core.workspace):
        raise UserError(
            f"The dead run's workspace was {argument(dead.workspace, 'another')}, but {core.workspace} is"
            f" selected here. Put TF_WORKSPACE={argument(dead.workspace, 'WORKSPACE')} before this command."
        )
    if core.workspace != "default" and core.workspace not in core.workspaces():
        raise UserError(
            f"This backend has no workspace {core.workspace}. Run `init` with the job's backend settings."
        )


def compare_runs(
    dead: DeadRun, core: Core, state: State, recovery: FullRecovery
) -> tuple[list[str], list[str]]:
    """Returns reasons not to apply, and notes on what could not be compared."""
    warnings, notes = [], []
    narrowing = {flag_name(flag) for flag in dead.arguments} & {*NARROWING, "destroy", "refresh-only"}
    if lacking := sorted(narrowing - set(map(flag_name, core.flags))):
        warnings.append(
            f"The dead run had -{', -'.join(lacking)}, and this plan does not. Add that after --."
        )
    if (core.launch.folder / "errored.tfstate").exists():
        warnings.append("errored.tfstate may hold what the state lacks. Push it, delete it, and check again.")
    ids = {(one.address, one.id) for one in recovery.changes if one.id}
    if dead.workspace is None and not any((address, one.id) in ids for address, one in state.objects.items()):
        if "TF_WORKSPACE" not in core.launch.environ and len(core.workspaces()) > 1:
            warnings.append(
                "The evidence does not name the dead run's workspace, and this backend has several."
                " Name it in TF_WORKSPACE, and check again."
            )
        notes.append("Nothing shows which state the dead run used. Make sure that it is this folder's.")
    return warnings, notes
