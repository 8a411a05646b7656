"""The live records of a command's runs."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from tfcoroner.outlets.delivery.targets import UPLOAD
from tfcoroner.settings import Settings
from tfcoroner.tracking.run import LiveRun
from tfcoroner.wrap.analysis.collector import Collector
from tfcoroner.wrap.analysis.delivery import Parcel, daemons_share

if TYPE_CHECKING:
    from tfcoroner.recording.live.publisher import Publisher


def publisher_for(settings: Settings, collector: Collector) -> "Publisher | None":
    """A daemon without eBPF does not see what passes through `run`, so then both write."""
    if not settings.upload_url or (
        (share := daemons_share(settings)).sees_output and UPLOAD in share.targets
    ):
        return None
    from tfcoroner.recording.live.publisher import Publisher

    def all_secrets() -> dict[str, str]:
        return collector.secrets | {
            k: v for run in collector.tracked.values() for k, v in run.secrets.items()
        }

    publisher = Publisher(settings, collector.unconcluded, lambda _: collector.is_closing)
    publisher.shared_secrets = all_secrets
    return publisher


def last_words(publisher: "Publisher | None", runs: Mapping[str, LiveRun]) -> list[Parcel]:
    """A core that outlives the command has not ended, but nobody here will tell of it again."""
    going = {key for key, run in runs.items() if run.record.ended is None}
    return [
        Parcel(
            "the end of this run",
            partial(writer.close, "left" if key in going else "ended"),
            writer.was_heard,
        )
        for key, writer in (publisher.open_writers() if publisher else {}).items()
    ]
