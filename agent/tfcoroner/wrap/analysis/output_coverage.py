"""Tells whether every line that a core prints reaches `run`. Only then does its silence mean something."""

import os

from tfcoroner.host import activity, descriptors
from tfcoroner.model.run_record import ProcessRecord

_COPIERS = ("tee", "cat")
_LOOKS = 4
"""The rest of a pipeline may start a moment after core."""


class OutputCoverage:
    def __init__(self, outputs: set[descriptors.FileId | None]) -> None:
        """`outputs` are the pipes, terminals and files that the command was given."""
        self.cores_heard_whole: set[int] = set()
        self._outputs = outputs - {None}
        self._looks: dict[int, int] = {}

    def look_at(self, core: ProcessRecord) -> None:
        self._looks[core.pid] = looks = self._looks.get(core.pid, 0) + 1
        if core.pid in self.cores_heard_whole or looks > _LOOKS:
            return
        unheard = {
            descriptors.file_id(core.pid, fd)
            for fd in (1, 2)
            if not os.path.isfile(f"/proc/{core.pid}/fd/{fd}")  # noqa: PTH113
        } - self._outputs
        if not unheard or unheard <= self._copied_beside(core):
            self.cores_heard_whole.add(core.pid)

    def _copied_beside(self, core: ProcessRecord) -> set[descriptors.FileId | None]:
        """The pipes that the next command of core's pipeline copies to the output."""
        shell = core.parent_pid or 0
        copied = {
            descriptors.file_id(one.pid, 0)
            for one in activity.live_children().get(shell, ())
            if one.comm in _COPIERS and descriptors.file_id(one.pid, 1) in self._outputs
        }
        # After `exec > >(tee log)` the shell does not wait for the copier, so lines can come too late.
        return copied - {None, descriptors.file_id(shell, 1), descriptors.file_id(shell, 2)}
