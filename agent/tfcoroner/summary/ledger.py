"""Joins records and incidents, so that each run is listed once, with its death if it had one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from tfcoroner.model.incident import RUNNER_LOST, Incident
from tfcoroner.model.past_run import PastRun, RootModule

_SLACK_SECONDS = 60
_KEY_DIGITS = 6
"""An incident's ID ends with so many of its run's."""
_MAX_RUN_SECONDS = 366 * 86_400
_NO_INCIDENT = "Only the run's record is there. Its incident is no longer kept, or has not arrived."


class RunKind(Struct, frozen=True):
    """What a run did, and with what. Many runs share one."""

    module: RootModule
    command: str | None
    versions: tuple[tuple[str, str | None], ...]
    """The name and version of core and of each provider."""

    def version_of(self, name: str) -> str | None:
        return next((version for program, version in self.versions if program == name), None)


class CountedDeath(Struct, kw_only=True):
    time: float
    cause: str
    summary: str
    host: str | None
    signature: str | None = None
    incident: str | None = None
    victim: str | None = None
    """The name of a provider, or of core's program."""
    merit: tuple[bool, bool, int] = (False, False, 0)
    """Of two accounts of one death, the one with the greater stays."""


class CountedRun(Struct, kw_only=True, gc=False):
    key: str
    ended: float
    seconds: float
    kind: RunKind
    outcome: str | None = None
    """None if its record was not read."""
    incident: str | None = None
    death: CountedDeath | None = None

    @property
    def time(self) -> float:
        return self.death.time if self.death else self.ended

    def overlaps(self, other: "CountedRun") -> bool:
        latest_start = max(self.ended - self.seconds, other.ended - other.seconds)
        return latest_start <= min(self.ended, other.ended) + _SLACK_SECONDS


class Ledger:
    """Keeps only what is counted, since a fleet's week has too many records to keep whole."""

    def __init__(self) -> None:
        self._recorded: list[CountedRun] = []
        self._dead: list[CountedRun] = []
        self._kinds: dict[RunKind, RunKind] = {}

    def add_records(self, records: Iterable[PastRun]) -> None:
        """No run may be given twice."""
        for record in records:
            versions = {record.tool: record.version, **_by_name(record.provider_versions)}
            run = CountedRun(
                key=record.id[:_KEY_DIGITS],
                ended=record.timestamp,
                seconds=_plausible(record.seconds or 0),
                kind=self._kind(record.root_module, record.command, versions),
                outcome=record.outcome,
                incident=record.incident,
            )
            if record.died or record.incident:
                cause = record.cause or "unknown"
                run.death = CountedDeath(time=run.ended, cause=cause, summary=_NO_INCIDENT, host=record.host)
            self._recorded.append(run)

    def add_incident(self, incident: Incident, provider_versions: Mapping[str, str] | None = None) -> None:
        about, time = incident.run, _timestamp(incident.time)
        started = time
        with suppress(ValueError):
            started = _timestamp(about.started or "")
        seen = {one.provider: one.provider_version for one in incident.processes if one.provider}
        victim, version = victim_of(incident)
        versions = {about.tool: about.version, **_by_name(provider_versions or {}), **_by_name(seen)}
        versions[victim] = version or versions.get(victim)
        module = RootModule(about.ci.project if about.ci else None, about.directory, about.workspace)
        is_explained = incident.cause not in ("vanished", "killed")
        death = CountedDeath(
            time=time,
            cause=incident.cause,
            summary=incident.summary,
            host=incident.host.name,
            signature=incident.signature,
            incident=incident.id,
            victim=victim,
            merit=(incident.cause != RUNNER_LOST, is_explained, -len(incident.missing)),
        )
        self._dead.append(
            CountedRun(
                key=incident.id[-_KEY_DIGITS:],
                ended=time,
                seconds=_plausible(time - started),
                kind=self._kind(module, about.command, versions),
                incident=incident.id,
                death=death,
            )
        )

    def runs(self) -> list[CountedRun]:
        """Returns each run once, oldest first. Call it when all has been added."""
        runs, keys = self._recorded, {dead.key for dead in self._dead}
        by_incident = {run.incident: run for run in runs if run.incident}
        by_key: defaultdict[str, list[CountedRun]] = defaultdict(list)
        for run in runs:
            if run.key in keys:
                by_key[run.key].append(run)
        for dead in self._dead:
            # A daemon and `run` each make an incident, and the record that was kept names at most one.
            alike = (run for run in by_key[dead.key] if run.kind.command == dead.kind.command)
            if known := by_incident.get(dead.incident or "") or next(filter(dead.overlaps, alike), None):
                self._merge(known, dead)
            else:
                runs.append(dead)
                by_key[dead.key].append(dead)
        return sorted(runs, key=lambda run: run.time)

    def _merge(self, run: CountedRun, dead: CountedRun) -> None:
        assert dead.death
        # A record that tells how the run ended shows that its runner was not lost.
        if dead.death.cause == RUNNER_LOST and run.outcome not in (None, "unknown"):
            return
        if run.death is None or run.death.incident is None or dead.death.merit > run.death.merit:
            run.death = dead.death
        run.seconds = run.seconds or dead.seconds
        versions: dict[str | None, str | None] = dict(run.kind.versions)
        versions |= {name: version or versions.get(name) for name, version in dead.kind.versions}
        run.kind = self._kind(run.kind.module, run.kind.command, versions)

    def _kind(
        self, module: RootModule, command: str | None, versions: Mapping[str | None, str | None]
    ) -> RunKind:
        kind = RunKind(module, command, tuple((name, version) for name, version in versions.items() if name))
        return self._kinds.setdefault(kind, kind)


def victim_of(incident: Incident) -> tuple[str | None, str | None]:
    """Returns the name and version of the provider or the core that died."""
    victim = incident.victim
    if victim and victim.role == "core":
        return incident.run.tool, incident.run.version
    return (victim.provider.lower(), victim.provider_version) if victim and victim.provider else (None, None)


def _by_name(versions: Mapping[str, str | None]) -> dict[str | None, str | None]:
    """Live records name providers by their addresses."""
    return {name.rpartition("/")[2].lower(): version for name, version in versions.items()}


def _timestamp(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _plausible(seconds: float) -> float:
    """A clock that was set during the run gives a length that means nothing."""
    return seconds if 0 <= seconds <= _MAX_RUN_SECONDS else 0
