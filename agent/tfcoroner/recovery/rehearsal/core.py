"""Runs the user's Terraform or OpenTofu in the shadow of the root module. Every command here only reads.

What these commands print may quote secrets, so none of it is ever passed on.
"""

import re
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from tfcoroner.errors import UserError
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.phrases import product, program, version_tuple
from tfcoroner.recovery.rehearsal.arguments import flags_in, variable_flags
from tfcoroner.recovery.rehearsal.plan import RehearsedPlan
from tfcoroner.recovery.rehearsal.sandbox import MemoryFile, Sandbox
from tfcoroner.recovery.rehearsal.schema import Schemas
from tfcoroner.recovery.rehearsal.shadow import make_shadow

IMPORTS_FILE = "tfcoroner_imports.tf"
_QUERY_FILE = "tfcoroner.tfquery.hcl"
# Override files are read in the order of their names, and the last one wins.
_BACKEND_FILE = "zzz_tfcoroner_override.tf"
_OWN_FILES = (IMPORTS_FILE, _BACKEND_FILE)
_DROPPED_VARIABLES = ("TF_CLI_ARGS", "TF_LOG", "TF_TEMP_LOG_PATH", "OTEL_TRACES_EXPORTER")
_PLAN_OPTIONS = ("-lock=false", "-input=false", "-no-color")
_VERSION = re.compile(rb"^(Terraform|OpenTofu) v(\d+\.\d+\.\d+)", re.MULTILINE)
_HINTS = {
    "No value for required variable": "A variable has no value. Give the job's -var and -var-file after --.",
    "Failed to read variables file": "A file that -var-file names cannot be read.",
    "terraform init|tofu init": "Run `init` first, as the job did.",
}


class CoreLaunch(Struct, kw_only=True):
    """How core is to be run."""

    program: str
    folder: Path
    environ: dict[str, str]
    flags: list[str]

    @property
    def data_dir(self) -> Path:
        return self.folder / (self.environ.get("TF_DATA_DIR") or ".terraform")


class PlanRun(Struct, kw_only=True):
    succeeded: bool
    output: str
    errors: str
    plan: RehearsedPlan | None
    """A plan that failed still has the changes that core got to."""


def _plan_run(planned: "subprocess.CompletedProcess[bytes]", plan: RehearsedPlan | None) -> PlanRun:
    return PlanRun(
        succeeded=planned.returncode == 0 and plan is not None,
        output=planned.stdout.decode(errors="replace"),
        errors=planned.stderr.decode(errors="replace"),
        plan=plan,
    )


class CoreRunner:
    def __init__(
        self,
        box: Sandbox,
        launch: CoreLaunch,
        leave_out: Collection[str],
        plan: MemoryFile,
        state: MemoryFile,
    ) -> None:
        """`leave_out` names files of the root module that no plan is to see."""
        self.launch, self._box, self._plan, self._state = launch, box, plan, state
        self.flags = [*flags_in(launch.environ), *launch.flags]
        self.shadow = make_shadow(launch.folder, launch.data_dir, box.folder / "s", [*leave_out, *_OWN_FILES])
        self._environ = {
            name: value for name, value in launch.environ.items() if not name.startswith(_DROPPED_VARIABLES)
        } | {
            "CHECKPOINT_DISABLE": "1",
            "TF_INPUT": "0",
            "TMPDIR": box.short_path,
            "PWD": str(launch.folder),
            # Or HCP Terraform would start a run of its own, with a copy of this folder.
            "TF_FORCE_LOCAL_BACKEND": "1",
        }
        printed = _VERSION.search(box.run([launch.program, "version"], self.shadow, self._environ).stdout)
        if printed is None:
            raise UserError(f"{launch.program} is not Terraform or OpenTofu: it did not print its version.")
        self.tool, self.version = printed[1].decode().lower(), printed[2].decode()
        if not self.is_at_least(0, 12):
            raise UserError(f"--check needs Terraform 0.12 or later, and this is {self.version}.")
        self.workspace = self._output("workspace", "show").decode(errors="replace").strip()

    @property
    def name(self) -> str:
        return f"{product(self.tool)} {self.version}"

    def is_at_least(self, *version: int) -> bool:
        return (version_tuple(self.version) or version) >= version

    def workspaces(self) -> list[str]:
        """Returns only the default one for a backend that has no others."""
        listed = self._run("workspace", "list").stdout.decode(errors="replace").splitlines()
        return [line[2:] for line in listed if line.startswith(("* ", "  "))] or ["default"]

    def pull_state(self) -> bytes:
        return self._output("state", "pull")

    def schemas(self) -> Schemas:
        try:
            return msgspec.json.decode(self._output("providers", "schema", "-json"), type=Schemas)
        except BAD_JSON:
            raise self.failure("providers schema", "") from None

    def graph(self) -> str:
        return self._output("graph", "-type=plan").decode(errors="replace")

    def plan(self, imports: str, state: bytes | None = None) -> PlanRun:
        """Plans with these import blocks, and with `state` in place of the real one if that is given."""
        self._plan.write(b"")
        environ = self._use_copy(state) if state else {}
        (self.shadow / IMPORTS_FILE).write_text(imports, encoding="utf-8")
        try:
            planned = self._run("plan", *self.flags, *_PLAN_OPTIONS, f"-out={self._plan.path}", **environ)
            shown = self._run("show", "-json", self._plan.path, **environ) if self._plan.read() else None
        finally:
            for name in _OWN_FILES:
                (self.shadow / name).unlink(missing_ok=True)
        try:
            plan = msgspec.json.decode(shown.stdout if shown else b"", type=RehearsedPlan)
        except BAD_JSON:
            plan = None
        return _plan_run(planned, plan)

    def query(self, lists: str) -> list[bytes]:
        """Returns the lines of JSON that it printed, even if one of the lists failed."""
        (self.shadow / _QUERY_FILE).write_text(lists, encoding="utf-8")
        return self._run("query", "-json", *variable_flags(self.flags)).stdout.splitlines()

    def read_data(self, blocks: str, addresses: Collection[str]) -> PlanRun:
        """Reads these data sources, and plans nothing else."""
        targets = [f"-target={address}" for address in addresses]
        (self.shadow / IMPORTS_FILE).write_text(blocks, encoding="utf-8")
        try:
            return _plan_run(self._run("plan", *variable_flags(self.flags), *targets, *_PLAN_OPTIONS), None)
        finally:
            (self.shadow / IMPORTS_FILE).unlink()

    def failure(self, command: str, errors: str) -> UserError:
        hint = next((hint for words, hint in _HINTS.items() if re.search(words, errors)), None)
        advice = (
            hint or "Run it yourself to see why. Its error is not shown here, since it may quote secrets."
        )
        return UserError(f"`{program(self.tool)} {command}` fails here. {advice}")

    def _use_copy(self, state: bytes) -> dict[str, str]:
        """Makes a local backend that holds this state, and returns the variables that select it."""
        folder = self._box.folder / "copy"
        backend = (
            'terraform {\n  backend "local" {\n'
            f'    path = "{folder}/default/terraform.tfstate"\n    workspace_dir = "{folder}"\n  }}\n}}\n'
        )
        data_dir = folder / ".data"
        if not folder.exists():
            (folder / self.workspace).mkdir(parents=True)
            (folder / "backend.tf").write_text(backend, encoding="utf-8")
            alone = self._environ | {"TF_DATA_DIR": str(data_dir), "TF_WORKSPACE": "default"}
            data_dir.mkdir()
            self._box.run([self.launch.program, "init", "-input=false"], folder, alone)
            for entry in self.launch.data_dir.glob("*"):
                if entry.name != "terraform.tfstate" and not (data_dir / entry.name).exists():
                    (data_dir / entry.name).symlink_to(entry)
            (folder / self.workspace / "terraform.tfstate").symlink_to(self._state.path)
        self._state.write(state)
        (self.shadow / _BACKEND_FILE).write_text(backend, encoding="utf-8")
        return {"TF_DATA_DIR": str(data_dir), "TF_WORKSPACE": self.workspace}

    def _output(self, *words: str) -> bytes:
        result = self._run(*words)
        if result.returncode:
            raise self.failure(" ".join(words), result.stderr.decode(errors="replace"))
        return result.stdout

    def _run(self, *words: str, **variables: str) -> "subprocess.CompletedProcess[bytes]":
        command: Sequence[str] = [self.launch.program, *words]
        if not self.is_at_least(0, 14):
            return self._box.run(command, self.shadow, self._environ | variables)
        # With -chdir, `path.cwd` is still the real folder.
        command = [command[0], f"-chdir={self.shadow}", *words]
        return self._box.run(command, self.launch.folder, self._environ | variables)
