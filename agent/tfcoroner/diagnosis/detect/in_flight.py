"""The calls that were unanswered when a run ended."""

from collections.abc import Iterable

from tfcoroner.logs.account import Account
from tfcoroner.logs.facts import Problem
from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.model.verdict import Call

MAX_CALLS = 200
APPLY_CALL = "ApplyResourceChange"
_CHANGES = ("create", "update", "delete")
_OPENING_CALLS = ("Validate", "UpgradeResource")


def calls_in_logs(logs: Account) -> list[Call]:
    """Those of known resources come first, in the order in which they began."""
    by_address = {
        work.address: Call(
            rpc=APPLY_CALL if work.action in _CHANGES else None,
            type=resource_type(work.address),
            address=work.address,
        )
        for work in logs.work
    }
    logged = logs.all(lambda log: log.plugins.calls.values())
    losses = _begun_before_the_death(logs.losses, others_known=bool(by_address or logged))
    for loss in losses:
        if loss.address and loss.resource_type:
            call = by_address.setdefault(loss.address, Call(type=loss.resource_type, address=loss.address))
            call.rpc = loss.rpc or call.rpc
    calls = list(by_address.values())
    for call in [*logged, *(Call(rpc=loss.rpc, type=loss.resource_type) for loss in losses if loss.rpc)]:
        is_known = any(known.rpc == call.rpc and call.type in (None, known.type) for known in calls)
        if not is_known and len(calls) <= MAX_CALLS:
            calls.append(call)
    return calls


def with_heard_calls(calls: list[Call], heard: Iterable[Call]) -> list[Call]:
    """Adds the calls that providers were heard to begin, which name no resource."""
    for call in heard:
        same = [known for known in calls if known.type == call.type and known.rpc in (None, call.rpc)]
        for known in same:
            known.rpc = call.rpc
        if not same:
            calls.append(call)
    return calls


def _begun_before_the_death(losses: list[Problem], *, others_known: bool) -> list[Problem]:
    """After a provider's death, each resource that was waiting its turn fails on its first call."""
    further_on = [loss for loss in losses if not (loss.rpc or "").startswith(_OPENING_CALLS)]
    return further_on if further_on or others_known else losses
