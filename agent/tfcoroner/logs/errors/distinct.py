"""Lists each distinct error once, with how often it was printed."""

from tfcoroner.logs.facts import Problem
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.verdict import DistinctError

MAX_DISTINCT = 200
_INSTANCE_KEY = r'\[(?:\d+|"(?>[^"\\]|\\.)*+")\]'
_REQUEST_ID = r"(?i:request ?id|HostID): [\w+/=-]++"


def count_error(errors: dict[str, DistinctError], problem: Problem, times: int = 1) -> None:
    """Errors are the same if they differ only in a request's ID, or in the instance of one resource."""
    if problem.cause == "vanished":
        return
    resource = problem.address and compiled(_INSTANCE_KEY).sub("", problem.address)
    key = f"{resource} {problem.place} {compiled(_REQUEST_ID).sub('', problem.reason)}"
    if known := errors.get(key):
        known.count += times
        known.address = known.address if known.address == problem.address else resource
    elif len(errors) < MAX_DISTINCT and problem.reason:
        errors[key] = DistinctError(
            address=problem.address, place=problem.place, text=problem.reason, count=times
        )


def distinct_errors(problems: list[Problem]) -> list[DistinctError]:
    errors: dict[str, DistinctError] = {}
    for problem in problems:
        count_error(errors, problem)
    return list(errors.values())
