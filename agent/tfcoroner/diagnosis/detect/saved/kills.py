"""Decides whether an OOM kill in a saved system log is this run's."""

import re

from msgspec import Struct

from tfcoroner.logs.account import Account
from tfcoroner.logs.facts import PluginExit
from tfcoroner.logs.syntax.names import role_of_name
from tfcoroner.logs.terraform.endings import UNNAMED_SIGNAL, fatal_signal
from tfcoroner.model.kills import KillRecord
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.verdict import Certainty, Evidence, Role

_TERRAFORM_UNIT = re.compile(r"terraform|tofu|terragrunt|atlantis", re.IGNORECASE)
_JOB_UNIT = re.compile(
    r"\b(?:ci|runner|job|build\w*|jenkins|gitlab|actions|docker|kubepods|libpod)\b", re.IGNORECASE
)


class JoinedKill(Struct, kw_only=True):
    record: KillRecord | None
    """None when only systemd or a container runtime tells of the kill."""
    certainty: Certainty
    role: Role | None
    provider: ProviderId | None = None
    evidence: list[Evidence] = []


def distinct_kills(logs: Account) -> list[KillRecord]:
    """dmesg and the journal may both be given, and syslog may hold each kernel line twice."""
    records: dict[object, KillRecord] = {}
    for record in (record for log in logs.logs for record in log.system.kills):
        kill = record.kill
        where = record.evidence[0].text if kill.pid is None else None
        known = records.setdefault((kill.killer, kill.pid, kill.comm, where), record)
        known.is_candidate &= record.is_candidate
        known.kill.anon_rss_bytes = known.kill.anon_rss_bytes or kill.anon_rss_bytes
        known.kill.scope = known.kill.scope or kill.scope
        known.kill.limit_bytes = known.kill.limit_bytes or kill.limit_bytes
    return list(records.values())


def match_kill(logs: Account, kills: list[KillRecord]) -> JoinedKill | None:
    """Tries the surest link first: the pid, then the name, then the unit."""
    if logs.traces or logs.succeeded:
        return None
    ours = [record for record in kills if role_of_name(record.kill.comm)]
    if ours and not logs.shows_terraform:
        return _joined(_first_of_latest_event(ours), "proven")
    roles = _roles_that_may_have_died(logs)
    if not roles:
        return None
    suspects = [record for record in ours if role_of_name(record.kill.comm) in roles]
    return (
        _by_pid(logs, suspects, ours)
        or _by_name(logs, suspects, ours)
        or _by_oomd_cgroup(logs, kills)
        # Where the kernel has named its victims, the notices about units are about those.
        or (None if any(log.system.kills for log in logs.logs) else _by_unit_notice(logs, roles))
    )


def _roles_that_may_have_died(logs: Account) -> set[Role]:
    if logs.core_death:
        return {"core"} if fatal_signal(logs.core_death) in ("SIGKILL", "SIGTERM", UNNAMED_SIGNAL) else set()
    # systemd answers an OOM kill by stopping the whole unit, which Terraform reports as an interrupt.
    if logs.stops_short or logs.interrupts:
        return {"core", "provider"}
    silent_start = any(problem.kind in ("silent", "timeout") for problem in logs.with_cause("start_failure"))
    return {"provider"} if logs.losses or silent_start else set()


def _by_pid(logs: Account, suspects: list[KillRecord], ours: list[KillRecord]) -> JoinedKill | None:
    latest = next((record for record in reversed(suspects) if _with_same_pid(logs, record)), None)
    if latest is None:
        return None
    first = _first_victim(latest, ours)
    return _with_same_pid(logs, first) or _joined(first, "proven")


def _with_same_pid(logs: Account, record: KillRecord) -> JoinedKill | None:
    joined, pid = _joined(record, "proven"), record.kill.pid
    if joined.role == "core":
        ending = next((ending for ending in logs.endings if ending.pid == pid), None)
        joined.evidence += [ending.evidence] if ending else []
        return joined if ending else None
    if end := next((end for end in logs.dead_plugins() if end.pid == pid and _could_be(end, record)), None):
        joined.provider = end.provider
        joined.evidence.append(end.evidence)
        return joined
    joined.provider = logs.first(lambda log: log.plugins.running.get(pid or 0))
    return joined if joined.provider else None


def _by_name(logs: Account, suspects: list[KillRecord], ours: list[KillRecord]) -> JoinedKill | None:
    exits = logs.dead_plugins()

    def is_ruled_out(record: KillRecord) -> bool:
        """TF_LOG shows that the provider ended with a status, or by another signal."""
        is_provider = role_of_name(record.kill.comm) == "provider"
        return is_provider and bool(exits) and not any(_could_be(end, record) for end in exits)

    suspects = [record for record in suspects if not is_ruled_out(record)]
    if not suspects:
        return None
    record = _first_victim(_first_of_latest_event(suspects), ours)
    joined = _joined(record, "inferred")
    if joined.role == "provider":
        end = next((end for end in exits if _could_be(end, record)), None)
        named = (problem.provider for problem in logs.losses + logs.with_cause("start_failure"))
        joined.provider = end.provider if end else next(filter(None, named), None)
        joined.evidence += [end.evidence] if end else []
    return joined


def _by_oomd_cgroup(logs: Account, kills: list[KillRecord]) -> JoinedKill | None:
    # systemd-oomd kills all in the unit, so core cannot have lived to report anything.
    if not (logs.stops_short or logs.core_death):
        return None
    ran_terraform = {one.unit for one in logs.unit_kills if one.ran_terraform}
    for record in reversed(kills):
        cgroup = record.task_cgroup or ""
        is_ours = _is_the_runs_unit(logs, cgroup) or cgroup.rpartition("/")[2] in ran_terraform
        if record.kill.killer == "systemd-oomd" and is_ours:
            role: Role | None = "core" if logs.shows_terraform else None
            return JoinedKill(record=record, certainty="inferred", role=role, evidence=list(record.evidence))
    return None


def _by_unit_notice(logs: Account, roles: set[Role]) -> JoinedKill | None:
    for notice in reversed(logs.unit_kills):
        name = notice.unit or notice.container
        is_ours = logs.shows_terraform if name is None else _is_the_runs_unit(logs, name)
        if is_ours or (notice.ran_terraform and notice.container is None):
            role = next(iter(roles)) if len(roles) == 1 else None
            return JoinedKill(record=None, certainty="inferred", role=role, evidence=[notice.evidence])
    return None


def _is_the_runs_unit(logs: Account, unit: str) -> bool:
    return bool(_TERRAFORM_UNIT.search(unit) or (logs.shows_terraform and _JOB_UNIT.search(unit)))


def _could_be(end: PluginExit, record: KillRecord) -> bool:
    return end.signal == "SIGKILL" or (end.signal == "SIGTERM" and record.kill.killer == "earlyoom")


def _first_victim(record: KillRecord, ours: list[KillRecord]) -> KillRecord:
    """In a group kill, the process that the output names may only have died with another."""
    return next((one for one in ours if record.follows_pid and one.kill.pid == record.follows_pid), record)


def _first_of_latest_event(records: list[KillRecord]) -> KillRecord:
    last = records[-1]
    if last.follows_pid is None:
        return last
    return next(one for one in records if last.follows_pid in (one.kill.pid, one.follows_pid))


def _joined(record: KillRecord, certainty: Certainty) -> JoinedKill:
    return JoinedKill(
        record=record,
        certainty="inferred" if record.is_candidate else certainty,
        role=role_of_name(record.kill.comm),
        evidence=list(record.evidence),
    )
