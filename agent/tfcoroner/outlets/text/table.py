"""Where and when incidents happened, as tables for a terminal."""

from collections.abc import Mapping, Sequence

from tfcoroner.model.incident import Incident
from tfcoroner.outlets.text.terminal import printable

_WIDEST_CELL = 40


def render_table(incidents: Sequence[Incident], *, with_host: bool) -> str:
    directories = [end_of(incident.run.directory) for incident in incidents]
    columns: dict[str, Sequence[str | None]] = {
        "ID": [incident.id for incident in incidents],
        "CAUSE": [incident.cause + ("" if incident.final else " (open)") for incident in incidents],
        "VICTIM": [_victim(incident) for incident in incidents],
        "COMMAND": [incident.run.command for incident in incidents],
        "PROJECT": [incident.run.ci.project if incident.run.ci else None for incident in incidents],
        **({"DIRECTORY": directories} if any(directories) else {}),
        **({"HOST": [incident.host.name for incident in incidents]} if with_host else {}),
    }
    return render_columns(columns)


def render_columns(columns: Mapping[str, Sequence[str | None]], *, widest: int = _WIDEST_CELL) -> str:
    cells = [[title, *(_cell(value, widest) for value in values)] for title, values in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*cells, strict=True))


def render_details(incident: Incident, *, in_fleet: bool = False) -> str:
    """What an incident knows beyond its verdict. `in_fleet` says that its history is the fleet's."""
    run, ci, history = incident.run, incident.run.ci, incident.history
    recurs = history and history.occurrences > 1
    scope = "across the fleet" if in_fleet else "up to this one"
    rows = {
        "Incident": incident.id + ("" if incident.final else " (open: it may still change)"),
        "Time": incident.time,
        "Host": incident.host.name,
        "Command": " ".join(run.command_line) or run.command,
        "Directory": run.directory,
        "Workspace": run.workspace != "default" and run.workspace,
        "Exit code": None if run.exit_code is None else str(run.exit_code),
        "Job": ci and " ".join(filter(None, [ci.system, ci.project, ci.job, ci.url])),
        "Container": "/".join(filter(None, [run.namespace, run.pod, run.container_name or run.container])),
        "Seen": history and recurs and f"{history.occurrences} times since {history.first_seen}, {scope}",
        "Ran well": history and history.last_good_version and f"version {history.last_good_version}",
    }
    return "\n".join(
        f"{title:<9} {_line(text)}" for title, text in rows.items() if text and isinstance(text, str)
    )


def _victim(incident: Incident) -> str | None:
    victim = incident.victim
    if victim is None or victim.role is None:
        return None
    if victim.role == "core":
        return " ".join(filter(None, [incident.run.tool or "core", incident.run.version]))
    return " ".join(filter(None, [victim.provider or "provider", victim.provider_version]))


def end_of(path: str | None) -> str | None:
    """The end of a path is the part that tells it from others."""
    return "…" + path[1 - _WIDEST_CELL :] if path and len(path) > _WIDEST_CELL else path


def _cell(text: str | None, widest: int) -> str:
    line = _line(text or "-")
    return line if len(line) <= widest else line[: widest - 1] + "…"


def _line(text: str) -> str:
    return " ".join(printable(text).split())
