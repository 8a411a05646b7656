"""The summary, in the words that the terminal and the page share, and as text for a terminal."""

import textwrap

from tfcoroner.model.summary import BadUpgrade, DeathGroup, Summary, VersionCount
from tfcoroner.outlets.text.table import render_columns
from tfcoroner.outlets.text.terminal import WIDTH, printable
from tfcoroner.phrases import duration

GROUPS_ON_A_SCREEN, VERSIONS_ON_A_SCREEN = 6, 10
_INDENT = "    "


def render_summary(summary: Summary, *, remote: bool, whole: bool) -> str:
    """Unless it is to be `whole`, it keeps to one screen. A bad upgrade is never left out."""
    groups = [one for at, one in enumerate(summary.groups) if whole or at < GROUPS_ON_A_SCREEN or one.upgrade]
    versions = summary.versions if whole else _telling_versions(summary.versions)
    blocks = [totals(summary), *map(_group_block, groups)]
    if versions:
        columns = {
            "PROGRAM": [one.name for one in versions],
            "VERSION": [one.version or "unknown" for one in versions],
            "RUNS": [f"{one.runs:,}" for one in versions],
            "DEATHS": [f"{one.deaths:,}" for one in versions],
        }
        blocks.append(render_columns(columns))
    rest = {"group": len(summary.groups) - len(groups), "version": len(summary.versions) - len(versions)}
    hints = []
    if left_out := [counted(count, f"more {what}") for what, count in rest.items() if count]:
        hints.append(f"To see {' and '.join(left_out)}, add --all.")
    if signature := next((group.signature for group in groups if group.signature), None):
        command = f"tfcoroner list {'--remote ' * remote}--since {summary.since[:10]} --signature {signature}"
        hints.append(f"To list a group's incidents: {_line(command)}")
    return "\n\n".join(filter(None, [*blocks, "\n".join(hints)]))


def totals(summary: Summary) -> str:
    start = f"Since {summary.since[:16].replace('T', ' ')} UTC"
    if not (summary.runs or summary.deaths):
        return f"{start}: no runs were found. If some ran, check the project's name, and where they are kept."
    if not summary.deaths:
        return f"{start}: {counted(summary.runs, 'run')}, and no deaths."
    deaths = f"{counted(summary.deaths, 'death')} in {counted(summary.runs, 'run')}"
    return f"{start}: {deaths}, and {duration(summary.seconds_lost)} lost."


def toll(group: DeathGroup) -> str:
    where = f"on {counted(group.hosts, 'host')} in {counted(group.root_modules, 'root module')}"
    return f"{counted(group.count, 'death')} {where}, {duration(group.seconds_lost)} lost"


def upgrade_sentences(upgrade: BadUpgrade) -> str:
    setting = "required_version" if upgrade.name in ("terraform", "opentofu") else "version"
    then = "install that version" if setting == "required_version" else "run init -upgrade"
    verb = "rose" if upgrade.pin_deaths else "began"
    return (
        f"It {verb} with {upgrade.name} {upgrade.version}: {upgrade.deaths:,} of {upgrade.runs:,} runs"
        f" died of it, against {upgrade.pin_deaths:,} of {upgrade.pin_runs:,} with {upgrade.pin}."
        f' To go back, pin {setting} = "{upgrade.pin}" and {then}.'
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _telling_versions(versions: list[VersionCount]) -> list[VersionCount]:
    """Returns those that died, and then the most used, with each program's versions together."""
    victims = {one.name for one in versions if one.deaths}
    ranked = sorted(versions, key=lambda one: (-one.deaths, one.name not in victims, -one.runs))
    shown = ranked[:VERSIONS_ON_A_SCREEN]
    names = [one.name for one in shown]
    return sorted(shown, key=lambda one: names.index(one.name))


def _group_block(group: DeathGroup) -> str:
    title = " ".join(filter(None, [group.cause, group.signature, "(new)" * group.new]))
    lines = textwrap.wrap(_line(group.summary), WIDTH - len(_INDENT), max_lines=2, placeholder=" …")
    if group.upgrade:
        lines += textwrap.wrap(
            _line(upgrade_sentences(group.upgrade)), WIDTH - len(_INDENT), break_on_hyphens=False
        )
    return "\n".join([f"{_line(title)}: {toll(group)}", *(_INDENT + line for line in lines)])


def _line(text: str) -> str:
    return " ".join(printable(text).split())
