"""The machine as `run` sees it, which knows how its own command began."""

import os
from collections.abc import Container, Mapping
from concurrent.futures import Future

from tfcoroner.host import cgroups, descriptors, procfs
from tfcoroner.host.guard_report import find_guard_report
from tfcoroner.model.programs import tool_named
from tfcoroner.model.run_record import ProcessRecord, RunRecord
from tfcoroner.settings import Settings
from tfcoroner.stacks.core_version import core_version
from tfcoroner.tracking.logs import NAMES
from tfcoroner.tracking.machine import Machine, RunSetup, SeenProcess
from tfcoroner.wrap.analysis.core_versions import CoreVersions
from tfcoroner.wrap.analysis.output_coverage import OutputCoverage
from tfcoroner.wrap.analysis.own_files import OwnFiles
from tfcoroner.wrap.relay.command import program_path, start_of_file
from tfcoroner.wrap.relay.handover import Launch


class CommandMachine(Machine):
    """The command may be dying when it is first seen, with /proc already empty. The relay knows it still."""

    is_part_of_the_job = True

    def __init__(self, settings: Settings, launch: Launch) -> None:
        super().__init__(settings)
        self._launch = launch
        self.own_files = OwnFiles(launch.file_sizes)
        self.versions = CoreVersions()
        files = (descriptors.file_id(os.getpid(), fds[0]) for fds in launch.file_sizes)
        self.coverage = OutputCoverage({*launch.pumped.values(), *files})
        self._not_core_at = 0.0
        # Some installers put a script of core's name in front of it.
        name = launch.argv[0]
        program = self._program = program_path(name, launch.environ)
        is_script = start_of_file(program, 2) == b"#!"
        self.command_is_core = tool_named(name) is not None and not is_script
        if self.command_is_core:
            self.versions.note(launch.pid, program)

    def identify(
        self, pid: int, time: float, cores: Container[int], *, any_name: bool = False
    ) -> SeenProcess | None:
        """A shell may exec its last command. That run began then, and not when the script did."""
        sighting = super().identify(pid, time, cores, any_name=any_name)
        if pid == self._launch.pid and not self.command_is_core:
            if sighting:
                sighting.process.started = max(sighting.process.started, self._not_core_at)
            else:
                self._not_core_at = time
        return sighting

    def set_up(self, core: SeenProcess, *, late: bool) -> RunSetup:
        setup = super().set_up(core, late=late)
        self.versions.note(core.process.pid, f"/proc/{core.process.pid}/exe")
        self.coverage.look_at(core.process)
        self.expect_output(core, setup)
        return setup

    def describe(
        self,
        core: SeenProcess,
        environ: Mapping[str, str] | None,
        member: cgroups.Membership | None,
        *,
        seen_from: int,
    ) -> RunSetup:
        """The command began in this process's folder. Its own cannot be read once it is dying."""
        seen_from = os.getpid() if self._is_the_command(core.process.pid) else seen_from
        return super().describe(core, environ, member, seen_from=seen_from)

    def read_version(self, pid: int) -> Future[str | None]:
        """It starts no thread, which would count against the job's limit on processes."""
        version = Future[str | None]()
        version.set_result(
            core_version(f"/proc/{pid}/exe")
            or (core_version(self._program) if self._is_the_command(pid) else None)
        )
        return version

    def describe_unseen(self, core: SeenProcess, member: cgroups.Membership | None) -> RunSetup:
        """For a command that ended before it was seen. The memory guard may be what ended it."""
        setup = self.describe(core, self._launch.environ, member, seen_from=os.getpid())
        setup.context.run.uid = os.getuid()
        setup.guard_report = find_guard_report(self._ancestors(os.getpid()))
        setup.context.has_memory_guard = setup.guard_report is not None
        return setup

    def measure(self, process: ProcessRecord) -> bool:
        if process.role == "core":
            self.coverage.look_at(process)
        return super().measure(process)

    def expect_output(self, core: SeenProcess, setup: RunSetup) -> None:
        launch = self._launch
        is_command = _is_named_and_run_as(launch, core.process.pid, setup.context.run.command_line)
        outputs = [NAMES[targets] for targets in (*launch.pumped, *self.own_files.followed)]
        setup.logs.expect_relayed(launch.pumped.values(), every=outputs if is_command else ())

    def argv(self, pid: int) -> list[str]:
        return procfs.argv(pid) or (self._launch.argv if self._is_the_command(pid) else [])

    def environ(self, pid: int) -> Mapping[str, str] | None:
        return procfs.environ(pid) or (self._launch.environ if self._is_the_command(pid) else None)

    def credentials(self, pid: int) -> procfs.ProcessOwner | None:
        return procfs.credentials(pid) or procfs.credentials(os.getpid())

    def _is_the_command(self, pid: int) -> bool:
        return pid == self._launch.pid and self.command_is_core


def is_the_command(record: RunRecord, launch: Launch) -> bool:
    """The command is core, or a shim of its name. The pid alone does not show it: a shell may exec core."""
    return _is_named_and_run_as(launch, record.processes[0].pid, record.context.run.command_line)


def _is_named_and_run_as(launch: Launch, pid: int, command_line: list[str]) -> bool:
    is_run_so = pid == launch.pid or command_line[1:] == launch.argv[1:]
    return is_run_so and tool_named(launch.argv[0]) is not None
