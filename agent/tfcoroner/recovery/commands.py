"""Commands that someone will paste into a shell. Each names its own folder, so that any can be skipped."""

import posixpath
import re
from collections.abc import Sequence

from msgspec import Struct

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.phrases import argument, program, version_tuple

UNNAMED_LOG = ("--log", "JOB_LOG")
_OWN_OPTIONS = ("--log", "--unit", "--remote", "--state-dir", "--config")
_VARIABLE_FILE = re.compile(r"\0--?var-file[=\0]([^\0]+)")
_NARROWING_FLAG = re.compile(r"\0--?((?:target|exclude)(?:-file)?)[=\0]([^\0]+)")
_REFRESH_ONLY = re.compile(r"\0--?refresh-only(?:=true)?(?![^\0])")


def has_import_blocks(tool: str | None, version: str | None) -> bool:
    return tool == "opentofu" or (version_tuple(version) or (1, 5)) >= (1, 5)


class Workplace(Struct, kw_only=True):
    """Where and how the dead run was started, as far as that is known."""

    tool: str | None = None
    version: str | None = None
    directory: str | None = None
    workspace: str | None = None
    under_terragrunt: bool = False
    variable_files: list[str] = []
    narrowing: list[str] = []
    """The flags that kept the run to a part of the configuration, quoted for a shell."""
    destroys: bool = False
    source: list[str] = []
    """The arguments with which `tfcoroner recover` finds this run."""

    @classmethod
    def of(cls, found: Detection, source: Sequence[str] = UNNAMED_LOG) -> "Workplace":
        place = cls(tool=found.tool, version=found.version, destroys=found.destroys, source=list(source))
        if context := found.context:
            place.directory, place.workspace = context.run.directory, context.run.workspace
            place.under_terragrunt = "/.terragrunt-cache/" in (context.folder or "") or any(
                ancestor.comm == "terragrunt" for ancestor in context.ancestors
            )
            place.narrowing = _narrowing_flags("\0".join(context.run.command_line))
            # Terragrunt adds its own again.
            words = [] if place.under_terragrunt else context.run.command_line
            place.variable_files = _VARIABLE_FILE.findall("\0".join(words))
        elif found.unit:
            place.directory, place.under_terragrunt = found.unit, True
            place.source += ["--unit", found.unit]
        return place

    def core(self, words: str) -> str:
        if self.under_terragrunt:
            return self._inside(f"{self._workspace}terragrunt {words}")
        if self._folder and (version_tuple(self.version) or (0, 14)) >= (0, 14):
            return f"{self._workspace}{program(self.tool)} -chdir={self._folder} {words}"
        return self._inside(f"{self._workspace}{program(self.tool)} {words}")

    def plan(self, *options: str) -> str:
        return self.core(" ".join(["plan", *options, *self.narrowing, *self._variables]))

    def recover(self) -> str:
        return f"tfcoroner recover {source_words(self.source)}"

    def write_imports(self) -> str:
        return f"tfcoroner recover --imports {self._imports_path} {source_words(self.source)}"

    def run_imports(self) -> str:
        return self._inside(" ".join([f"{self._workspace}sh {self.imports_file}", *self._variables]))

    @property
    def imports_file(self) -> str:
        """Not imports.tf, which many root modules have already."""
        return "recovered.tf" if has_import_blocks(self.tool, self.version) else "recovered.sh"

    @property
    def _imports_path(self) -> str:
        return posixpath.join(self._folder or "", self.imports_file)

    @property
    def _folder(self) -> str | None:
        return None if self.directory in (None, ".") else argument(self.directory, "DIRECTORY")

    @property
    def _workspace(self) -> str:
        is_named = self.workspace not in (None, "default")
        return f"TF_WORKSPACE={argument(self.workspace, 'WORKSPACE')} " if is_named else ""

    @property
    def _variables(self) -> list[str]:
        return [f"-var-file={argument(path, 'FILE')}" for path in self.variable_files]

    def _inside(self, command: str) -> str:
        return f"(cd {self._folder} && {command})" if self._folder else command


def _narrowing_flags(words: str) -> list[str]:
    """A value that was not kept becomes a placeholder, so that the plan is never wider than the run was."""
    flags = [
        f"-{flag}={argument(value, 'FILE' if flag.endswith('-file') else 'ADDRESS')}"
        for flag, value in _NARROWING_FLAG.findall(words)
    ]
    return [*flags, "-refresh-only"] if _REFRESH_ONLY.search(words) else flags


def source_words(source: Sequence[str]) -> str:
    return " ".join(word if word in _OWN_OPTIONS else argument(word, "FILE") for word in source)


def end_processes(pids: Sequence[int]) -> str:
    """By the time that someone reads this, a pid may belong to another program."""
    listed = f"ps -o pid=,comm= -p {','.join(map(str, pids))}"
    return f"{listed} | awk '/terraform|tofu/ {{print $1}}' | xargs -r kill"
