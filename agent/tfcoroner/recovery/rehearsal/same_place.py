"""Makes sure that the rehearsal works on the dead run's state, and plans what that run planned."""

from tfcoroner.errors import UserError
from tfcoroner.host.core_notes import Backend, read_backend
from tfcoroner.model.recovery import FullRecovery, Workplace
from tfcoroner.phrases import argument
from tfcoroner.recovery.rehearsal.arguments import NARROWING, flag_name
from tfcoroner.recovery.rehearsal.core import CoreRunner
from tfcoroner.recovery.rehearsal.state import State


def compare_places(dead: Workplace, core: CoreRunner) -> None:
    """Call it before the state is read. Some backends make a workspace's state when it is first asked for."""
    if dead.workspace not in (None, core.workspace):
        raise UserError(
            f"The dead run's workspace was {argument(dead.workspace, 'another')}, but {core.workspace} is"
            f" selected here. Put TF_WORKSPACE={argument(dead.workspace, 'WORKSPACE')} before this command."
        )
    if (here := read_backend(str(core.launch.data_dir))) and (difference := _difference(dead, here)):
        raise UserError(f"{difference} Go to the job's root module, and run `init` with the job's settings.")
    if core.workspace != "default" and core.workspace not in core.workspaces():
        raise UserError(
            f"This backend has no workspace {core.workspace}. Run `init` with the job's backend settings."
        )


def _difference(dead: Workplace, here: Backend) -> str | None:
    if dead.backend == here.type:
        is_same = dead.backend_digest in (None, here.digest)
        return (
            None if is_same else f"This folder's {here.type} backend has another state than the dead run's."
        )
    # A log names both of these in the same words.
    if dead.backend is None or {dead.backend, here.type} == {"cloud", "remote"}:
        return None
    return (
        f"The dead run's backend was {argument(dead.backend, 'another')}, but this folder's is {here.type}."
    )


def compare_runs(recovery: FullRecovery, core: CoreRunner, state: State) -> tuple[list[str], list[str]]:
    """Returns reasons not to apply, and notes on what could not be compared."""
    dead, warnings, notes = recovery.place, [], []
    narrowing = {flag_name(flag) for flag in dead.arguments} & {*NARROWING, "destroy", "refresh-only"}
    if lacking := sorted(narrowing - set(map(flag_name, core.flags))):
        warnings.append(
            f"The dead run had -{', -'.join(lacking)}, and this plan does not. Add that after --."
        )
    if (core.launch.folder / "errored.tfstate").exists():
        warnings.append("errored.tfstate may hold what the state lacks. Push it, delete it, and check again.")
    ids = {(one.address, one.id) for one in recovery.changes if one.id}
    is_named = dead.workspace is not None and (dead.backend_digest is not None or dead.backend == "local")
    if not (is_named or any((address, one.id) in ids for address, one in state.objects.items())):
        if (
            dead.workspace is None
            and "TF_WORKSPACE" not in core.launch.environ
            and len(core.workspaces()) > 1
        ):
            warnings.append(
                "The evidence does not name the dead run's workspace, and this backend has several."
                " Name it in TF_WORKSPACE, and check again."
            )
        notes.append("Nothing shows which state the dead run used. Make sure that it is this folder's.")
    return warnings, notes
