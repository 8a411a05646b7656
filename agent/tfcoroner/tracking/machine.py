"""The tracker's view of the real machine. Replays and property tests put another in its place."""

import hashlib
import os
import threading
import time
from collections.abc import Container, Mapping
from concurrent.futures import Future
from typing import Literal

from msgspec import Struct

from tfcoroner.host import cgroups, ci, descriptors, names, procfs
from tfcoroner.host.containers import container_of
from tfcoroner.host.guard_report import GuardReportReader, find_guard_report, has_cancel_guard
from tfcoroner.host.job import job_depth
from tfcoroner.host.kept_files import KeptFiles
from tfcoroner.host.root_module import RootModuleFolder
from tfcoroner.host.tf_log import is_logging, tf_log_of
from tfcoroner.model.incident import Run
from tfcoroner.model.programs import COMM_PREFIXES, PROVIDER_COMM, base_name, role_by_comm, tool_named
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.run_record import Ancestor, ProcessRecord, RunContext
from tfcoroner.model.verdict import Role
from tfcoroner.redaction.known import known_secrets
from tfcoroner.redaction.spans import marker
from tfcoroner.settings import Settings
from tfcoroner.tracking.change_timer import ChangeTimer
from tfcoroner.tracking.logs import PRINTING_NO_STATE, RunLogs

MAX_VERSION_READS = 64
_CLOCK_TICK_SLACK = 0.02
_BEFORE_FIRST_OUTPUT_SECONDS = 0.03


class SeenProcess(Struct, kw_only=True):
    process: ProcessRecord
    argv: list[str] = []
    program: str | None = None
    pid_namespace: str | None = None


class RunSetup(Struct, kw_only=True):
    context: RunContext
    logs: RunLogs
    version: Future[str | None] | None = None
    secrets: dict[str, str] = {}
    cgroup: cgroups.MemoryCgroup | None = None
    root_module: RootModuleFolder | None = None
    guard_report: GuardReportReader | None = None
    timer: ChangeTimer | None = None


class Machine:
    is_part_of_the_job = False
    """Whether this process is the job's own, and so may read the job's files."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.boot_id = procfs.boot_id()
        self._under = procfs.stat(settings.under) if settings.under else None
        self.sampled_files = KeptFiles()
        self._version_reads = threading.Semaphore(MAX_VERSION_READS)

    def identify(
        self, pid: int, time: float, cores: Container[int], *, any_name: bool = False
    ) -> SeenProcess | None:
        """Core or a provider, as it is at or after `time`. `cores` is empty when no run is live."""
        # This runs for every exec on the machine, so it reads as little as it can.
        if not (cores or any_name or procfs.read(f"/proc/{pid}/comm", 16).startswith(COMM_PREFIXES)):
            return None
        stat = procfs.stat(pid)
        if stat is None or not (any_name or stat.parent_pid in cores or role_by_comm(stat.comm)):
            return None
        if not stat.has_execed or procfs.started(stat.start_ticks) > time + _CLOCK_TICK_SLACK:
            return None
        member = cgroups.membership(pid)
        if not self._in_scope(stat, member):
            return None
        # A child of core may still have core's name then. Its own event, or the next poll, follows.
        if procfs.is_inside_exec(pid):
            return None
        # Read first, so that an exec during the rest shows as a change of program.
        program = self.program(pid)
        argv = self.argv(pid)
        # Up to 0.14, core runs itself so as each of its provisioners.
        if argv[1:2] == ["internal-plugin"]:
            return None
        # A script's first word is its interpreter, so a shim named `terraform` is not core.
        name = base_name(argv[0]) if argv else stat.comm
        role: Role = "provider" if self._is_provider(stat, cores) else "core"
        if role == "core" and not tool_named(name):
            name = base_name(program or "")
            if not tool_named(name):
                return None
        provider = names.provider_named(argv) if role == "provider" else ProviderId()
        user = procfs.credentials(pid)
        process = ProcessRecord(
            pid=pid,
            start_ticks=stat.start_ticks,
            parent_pid=stat.parent_pid,
            job_pid=user.job_pid if user else None,
            role=role,
            comm=stat.comm,
            name=f"terraform-provider-{provider.name}" if provider.name else name[:255],
            provider=provider,
            cgroup=member.memory if member else None,
            started=procfs.started(stat.start_ticks),
            last_alive=time,
        )
        namespace = procfs.own_pid_namespace(pid) if role == "core" else None
        return SeenProcess(process=process, argv=argv, program=program, pid_namespace=namespace)

    def set_up(self, core: SeenProcess, *, late: bool) -> RunSetup:
        pid = core.process.pid
        late = late and time.monotonic() - core.process.started > _BEFORE_FIRST_OUTPUT_SECONDS
        environ, user, member = self.environ(pid), self.credentials(pid), cgroups.membership(pid)
        setup = self.describe(core, environ, member, seen_from=pid)
        setup.context.run.uid = user.uid if user else None
        setup.context.ancestors = self._ancestors(pid)
        setup.guard_report = find_guard_report(setup.context.ancestors)
        setup.context.has_memory_guard = setup.guard_report is not None
        setup.context.has_cancel_guard = has_cancel_guard(pid)
        if user and user.job_pid != pid:
            setup.context.container_init = _first_in_namespace(setup.context.ancestors)
        if not self._settings.capture_logs:
            setup.logs.refuse("The setting capture_logs is off.")
        elif environ is None or user is None or not core.argv:
            setup.logs.refuse(
                "The job's environment could not be read, so the secrets to remove are unknown."
            )
        else:
            tf_log = setup.context.tf_log
            path = tf_log.path if is_logging(tf_log) else None
            setup.logs.attach(pid, user, stdout=not setup.context.may_print_state, tf_log=path, late=late)
        return setup

    def describe(
        self,
        core: SeenProcess,
        environ: Mapping[str, str] | None,
        member: cgroups.Membership | None,
        *,
        seen_from: int,
    ) -> RunSetup:
        """`seen_from` is a live process that shares the job's root and working folder."""
        argv, variables = core.argv, environ or {}
        container = container_of(member.memory if member else "")
        flags = names.flags_of(argv, variables)
        given, shown = dict(variables), argv
        if names.command_of(argv) == "import" and argv[-1] != "import":
            # A password, for one, is imported by its value.
            given["import.id"], shown = argv[-1], [*argv[:-1], marker("argument")]
        run = Run(
            tool=tool_named(core.process.name),
            version=names.version_in_path(core.program or ""),
            command=names.command_of(argv),
            command_line=shown if environ is not None else [],
            cgroup=core.process.cgroup,
            container=container.id,
            container_name=container.name,
            pod=container.pod,
            namespace=container.namespace,
            ci=ci.ci_job(variables),
        )
        context = RunContext(
            run=run,
            job_instance=job_digest(variables),
            mounts=procfs.mount_namespace(seen_from),
            unit_cgroup=member.systemd if member else None,
            detailed_exit_code="-detailed-exitcode" in flags,
            locks="-lock=false" not in flags,
            has_plan_flags_in_environment=names.has_plan_flags_in_environment(argv, variables),
            parallelism=names.parallelism_of(argv, variables),
            process_limit=procfs.memory_limit(seen_from),
            may_print_state=environ is None or not may_capture_stdout(argv, environ),
        )
        if environ is not None:
            context.tf_log = tf_log_of(environ)
        secrets = known_secrets(
            given,
            argv,
            spare=ci.IDENTITY_VARIABLES.union(self._settings.spare_variables),
            path_exists=lambda path: _exists_for(seen_from, path),
        )
        cgroup = cgroups.MemoryCgroup(member, read=self.sampled_files.read) if member else None
        return RunSetup(
            context=context,
            logs=RunLogs(self._settings),
            version=None if run.version else self.read_version(core.process.pid),
            secrets=secrets,
            cgroup=cgroup,
            timer=ChangeTimer(variables.get("TRACEPARENT")) if self._settings.otel else None,
            root_module=RootModuleFolder(seen_from, argv, environ, reads_notes=self.is_part_of_the_job),
        )

    def read_version(self, pid: int) -> Future[str | None]:
        """Reads core's executable on a thread, since a file system that a job serves can block for good."""
        version = Future[str | None]()

        def read() -> None:
            from tfcoroner.stacks.core_version import core_version

            try:
                version.set_result(core_version(f"/proc/{pid}/exe"))
            finally:
                self._version_reads.release()

        if self._version_reads.acquire(blocking=False):
            try:
                threading.Thread(target=read, name="version", daemon=True).start()
            except RuntimeError:
                self._version_reads.release()
        return version

    def program(self, pid: int) -> str | None:
        return procfs.link(f"/proc/{pid}/exe")

    def argv(self, pid: int) -> list[str]:
        return procfs.argv(pid) or []

    def environ(self, pid: int) -> Mapping[str, str] | None:
        return procfs.environ(pid)

    def credentials(self, pid: int) -> procfs.ProcessOwner | None:
        return procfs.credentials(pid)

    def is_alive(self, process: ProcessRecord | Ancestor) -> bool:
        stat = procfs.stat(process.pid)
        return stat is not None and stat.start_ticks == process.start_ticks and not stat.ended

    def is_replaced(self, process: ProcessRecord, time: float) -> bool:
        """Whether another process had the pid by `time`."""
        stat = procfs.stat(process.pid)
        if stat is None or stat.start_ticks == process.start_ticks:
            return False
        return procfs.started(stat.start_ticks) <= time + _CLOCK_TICK_SLACK

    def comm(self, pid: int) -> str | None:
        return procfs.read(f"/proc/{pid}/comm", 16).removesuffix(b"\n").decode(errors="replace") or None

    def measure(self, process: ProcessRecord) -> bool:
        """Whether it still has memory to measure."""
        reading = procfs.resident(process.pid, self.sampled_files.read)
        if not reading or not reading[0]:
            return False
        if reading != (process.rss, process.shared):
            process.rss, process.shared = reading
            peak, process.unreclaimable = procfs.peak_and_unreclaimable(process.pid)
            process.peak_rss = max(process.peak_rss, process.rss, peak)
        return True

    def memory(self) -> tuple[int, int]:
        return procfs.machine_memory(self.sampled_files.read)

    def backend(self, core: ProcessRecord) -> Literal["local", "remote"]:
        return "local" if descriptors.holds_file_lock(core.pid) else "remote"

    def watches(self, stat: procfs.Stat) -> bool:
        """Whether a run beside that live process would be watched."""
        return self._in_scope(stat, cgroups.membership(stat.pid))

    def covers(self, cgroup: str | None) -> bool:
        """Whether a process that was never seen would have been watched."""
        return self._settings.under is None and self._in_cgroups([cgroup] if cgroup else [])

    def _is_provider(self, stat: procfs.Stat, cores: Container[int]) -> bool:
        if stat.comm == PROVIDER_COMM:
            return True
        # A provider that is a script may already have become its interpreter.
        unnamed = stat.parent_pid in cores and not tool_named(stat.comm)
        # A core that a provider started hands the cookie down to every child.
        return unnamed and _has_cookie(stat.pid) and not _has_cookie(stat.parent_pid)

    def _in_scope(self, stat: procfs.Stat, member: cgroups.Membership | None) -> bool:
        if not self._in_cgroups([member.memory, member.systemd] if member else []):
            return False
        if self._settings.under is None:
            return True
        return self._under is not None and any(
            (ancestor.pid, ancestor.start_ticks) == (self._under.pid, self._under.start_ticks)
            for ancestor in procfs.ancestors(stat)
        )

    def _in_cgroups(self, paths: list[str]) -> bool:
        wanted = self._settings.cgroups
        return not wanted or any(cgroups.matches(path, pattern) for path in paths for pattern in wanted)

    def _ancestors(self, pid: int) -> list[Ancestor]:
        if (stat := procfs.stat(pid)) is None:
            return []
        chain = list(procfs.ancestors(stat))
        depth = job_depth(stat, chain)
        return [
            Ancestor(
                pid=one.pid,
                start_ticks=one.start_ticks,
                parent_pid=one.parent_pid,
                comm=one.comm,
                in_job=position < depth,
            )
            for position, one in enumerate(chain)
        ]


def may_capture_stdout(argv: list[str], environ: Mapping[str, str]) -> bool:
    command, flags = names.command_of(argv), names.flags_of(argv, environ)
    prints_state = "-show-sensitive" in flags or (command == "test" and "-verbose" in flags)
    return command in PRINTING_NO_STATE and not prints_state


def job_digest(environ: Mapping[str, str]) -> str | None:
    instance = ci.job_instance(environ)
    return hashlib.sha256(os.fsencode(instance)).hexdigest()[:16] if instance else None


def _first_in_namespace(ancestors: list[Ancestor]) -> Ancestor | None:
    return next(
        (one for one in ancestors if (user := procfs.credentials(one.pid)) and user.job_pid == 1), None
    )


def _has_cookie(pid: int) -> bool:
    return "TF_PLUGIN_MAGIC_COOKIE" in (procfs.environ(pid) or ())


def _exists_for(pid: int, path: str) -> bool:
    return os.path.lexists(f"/proc/{pid}/{'root' if path.startswith('/') else 'cwd'}/{path}")
