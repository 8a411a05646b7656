"""What `recover --check` found, for a person at a terminal. What needs attention comes last."""

from collections import defaultdict
from typing import get_args

from tfcoroner.model.rehearsal import CheckedChange, CheckResult, Outcome, Rehearsal
from tfcoroner.outlets.text.terminal import WIDTH, _step_rows, _wrap, printable

_INDENT = " " * 12


def render_rehearsal(rehearsal: Rehearsal) -> str:
    check = rehearsal.check
    paragraphs = [
        *_change_paragraphs(rehearsal.changes),
        *(_wrap(note, WIDTH) for note in check.notes),
        _plan_rows(check),
        _verdict_rows(check),
        _step_rows(rehearsal.steps),
    ]
    return "\n\n".join("\n".join(rows) for rows in paragraphs if rows)


def _change_paragraphs(changes: list[CheckedChange]) -> list[list[str]]:
    """Changes with the same reason share it, and those that the state has are only counted."""
    groups: defaultdict[tuple[Outcome, str], list[str]] = defaultdict(list)
    for change in changes:
        name = change.address if change.action == "create" else f"{change.address} ({change.action})"
        needs_id = change.outcome in ("by_hand", "remade") and change.id
        groups[change.outcome, change.reason].append(f"{name}  {change.id}" if needs_id else name)
    saved = sum(change.outcome == "saved" for change in changes)
    paragraphs = [[f"{'saved':<12}{saved:,} of the {len(changes):,} changes. Nothing is to be done."]] * bool(
        saved
    )
    for outcome, reason in sorted(groups, key=lambda group: get_args(Outcome).index(group[0])):
        if outcome != "saved":
            rows = [f"{outcome:<12}{printable(name)}" for name in groups[outcome, reason]]
            paragraphs.append([*rows, *(_INDENT + row for row in _wrap(reason, WIDTH - len(_INDENT)))])
    return paragraphs


def _plan_rows(check: CheckResult) -> list[str]:
    plan = check.plan
    counts = (
        f"{plan.imports} to import, {plan.add} to add, {plan.change} to change, {plan.destroy} to destroy"
    )
    rows = [f"Plan in the workspace {printable(check.workspace)}: {counts}."]
    return [*rows, *(f"  destroys {printable(address)}" for address in check.destroys)]


def _verdict_rows(check: CheckResult) -> list[str]:
    if check.safe_to_apply:
        return ["It is safe to apply, with the imports." if check.plan.imports else "It is safe to apply."]
    return [
        "It is not safe to apply as it is:",
        *(row for one in check.warnings for row in _wrap(f"- {one}", WIDTH)),
    ]
