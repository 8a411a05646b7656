"""Sends what `run` found to the bucket and the webhook. No queue outlives it, so it waits for them."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.past_run import PastRun
from tfcoroner.outlets.delivery.failure import DeliveryError, problem_of
from tfcoroner.outlets.delivery.otel_settings import OTEL, collector_digest
from tfcoroner.outlets.delivery.targets import UPLOAD, open_target, target_digests
from tfcoroner.settings import Settings

RETRY_SECONDS = 1.0
DAEMON_SECONDS = 1.0
_NO_ANSWER = "It did not answer within flush_seconds."

Found = tuple[RedactedIncident, list[Attachment]]


class Parcel(NamedTuple):
    """Something to send. Only what is urgent is tried again, since the job waits meanwhile."""

    what: str
    send: Callable[[], None]
    is_urgent: bool


class DaemonsShare(NamedTuple):
    """What a daemon does for this command, so that `run` need not."""

    targets: frozenset[str] = frozenset()
    sees_output: bool = False


def daemons_share(settings: Settings) -> DaemonsShare:
    own = target_digests(settings)
    if collector := collector_digest(settings):
        own[OTEL] = collector
    if not (own and os.access(settings.daemon_socket, os.F_OK)):
        return DaemonsShare()
    from tfcoroner.daemon.socket.protocol import Request, ask

    try:
        reply = ask(settings.daemon_socket, Request(action="delivery", collector=collector), DAEMON_SECONDS)
    except UserError:
        return DaemonsShare()
    shared = frozenset(name for name, digest in own.items() if reply.targets.get(name) == digest)
    return DaemonsShare(shared, reply.copies_output)


def deliver(
    settings: Settings,
    incidents: Sequence[Found],
    ends: Sequence[Parcel],
    runs: Sequence[PastRun],
    traces: Callable[[DaemonsShare], list[Parcel]] | None,
) -> str | None:
    """Returns within `flush_seconds`, with one warning if anything was not sent.

    A run's end follows its incident, so that a death which could not be sent still shows as a lost run.
    """
    deadline = time.monotonic() + settings.flush_seconds
    share = daemons_share(settings)
    shipments, by_daemon = [], share.targets
    for name in target_digests(settings):
        parcels = [] if name in by_daemon else _of_incidents(name, settings, incidents)
        if name == UPLOAD:
            parcels += [end for end in ends if end.is_urgent]
        if name == UPLOAD and name not in by_daemon:
            parcels += [*_of_runs(settings, runs), *(end for end in ends if not end.is_urgent)]
        shipments.append(_Shipment(name, parcels, deadline))
    if traces:
        shipments.append(_Shipment(OTEL, traces(share), deadline))
    warnings = [warning for shipment in shipments if (warning := shipment.wait())]
    return " ".join(warnings) or None


def _of_incidents(name: str, settings: Settings, incidents: Sequence[Found]) -> list[Parcel]:
    def send(found: Found) -> None:
        open_target(name, settings).send(*found)

    return [Parcel(f"incident {found[0].id}", partial(send, found), is_urgent=True) for found in incidents]


def _of_runs(settings: Settings, runs: Sequence[PastRun]) -> list[Parcel]:
    def send(batch: list[PastRun]) -> None:
        from tfcoroner.outlets.delivery.run_bucket import RunBucket

        RunBucket(settings).send(batch)

    by_day = groupby(sorted(runs, key=lambda run: run.time), key=lambda run: run.day)
    return [Parcel("the record of this run", partial(send, list(day)), is_urgent=False) for _, day in by_day]


class _Shipment:
    """Sends one target's parcels in order, on a thread, since a request cannot be cut short."""

    def __init__(self, target: str, parcels: list[Parcel], deadline: float) -> None:
        self._target, self._unsent, self._deadline = target, parcels, deadline
        self._problem = _NO_ANSWER
        self._done = threading.Event()
        try:
            threading.Thread(target=self._work, name=target, daemon=True).start()
        except RuntimeError:
            self._problem = "The job's limit on processes leaves no room for a thread."
            self._done.set()

    def wait(self) -> str | None:
        self._done.wait(self._deadline - time.monotonic())
        if not (unsent := list(self._unsent)):
            return None
        more = " and what followed it" if len({parcel.what for parcel in unsent}) > 1 else ""
        place = {UPLOAD: "bucket", OTEL: "OpenTelemetry collector"}.get(self._target, self._target)
        return f"{unsent[0].what}{more} did not reach the {place}. {self._problem}"

    def _work(self) -> None:
        while self._unsent:
            try:
                self._unsent[0].send()
            except Exception as error:
                self._problem = problem_of(error)
                if not (isinstance(error, DeliveryError) and self._pause_after(error)):
                    break
            else:
                del self._unsent[0]
                self._problem = _NO_ANSWER
        self._done.set()

    def _pause_after(self, error: DeliveryError) -> bool:
        """Returns whether to try again."""
        pause = max(RETRY_SECONDS, error.retry_after)
        is_worth_it = not error.is_refusal and any(parcel.is_urgent for parcel in self._unsent)
        if not is_worth_it or time.monotonic() + pause >= self._deadline:
            return False
        time.sleep(pause)
        return True
