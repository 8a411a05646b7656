"""Sends final incidents to a bucket and a webhook, at least once, from a queue on disk."""

import time
from typing import TYPE_CHECKING

from tfcoroner.outlets.delivery.targets import UPLOAD, open_target, target_digests
from tfcoroner.settings import Settings

if TYPE_CHECKING:
    from tfcoroner.outlets.delivery.courier import Courier
    from tfcoroner.outlets.metrics import Metrics


class Delivery:
    """Thread-safe. Each target has its own queue and thread, so one that hangs does not delay the other."""

    def __init__(self, couriers: list["Courier"]) -> None:
        self._couriers = couriers

    def enqueue(self, incident_id: str) -> None:
        """Call this just before the final `put`, so that a crash between the two loses nothing."""
        for courier in self._couriers:
            courier.enqueue(incident_id)

    def wake(self) -> None:
        """Call this after that `put`."""
        for courier in self._couriers:
            courier.wake()

    def awaits_upload(self, run_key: str) -> bool:
        """Whether an incident of that run has yet to reach the bucket."""
        uploads = (courier for courier in self._couriers if courier.name == UPLOAD)
        return any(one.endswith(run_key[:6]) for courier in uploads for one in courier.waiting())

    def flush(self, seconds: float) -> int:
        """Blocks until all is sent or the time is up. Returns how many incidents are still waiting."""
        deadline = time.monotonic() + seconds
        for courier in self._couriers:
            courier.hurry_until(deadline)
        for courier in self._couriers:
            courier.wait_until_empty(deadline)
        return len({incident_id for courier in self._couriers for incident_id in courier.waiting()})

    def stop(self) -> None:
        """Returns at once. What is in flight stays queued for the next start."""
        for courier in self._couriers:
            courier.stop()


def open_delivery(settings: Settings, metrics: "Metrics") -> Delivery:
    """Call this only while holding the store, whose lock covers the queue too."""
    targets = {name: open_target(name, settings) for name in target_digests(settings)}
    if not targets:
        return Delivery([])

    from tfcoroner.outlets.delivery.courier import Courier

    couriers = [Courier(name, target, settings, metrics) for name, target in targets.items()]
    for courier in couriers:
        courier.start()
    return Delivery(couriers)
