"""What a file in `causes/` has to say about its cause."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Generic, TypeVar

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.wording.trackers import BugTracker
from tfcoroner.model.verdict import Layer

if TYPE_CHECKING:
    from tfcoroner.model.incident import Incident

FateT = TypeVar("FateT")


class Cause(ABC, Generic[FateT]):
    name: str
    """The public name, which is also that of its file."""
    label: str
    claim: str
    """What a verdict's certainty is about. It ends the sentence "It is proven that"."""
    fate: type[FateT] | tuple[type[FateT], ...]
    layer: Layer | None = None
    opens_incidents = False
    priority = 0
    """Of the causes that fit, the highest is chosen. Raise it to take over some cases of another."""

    def fits(self, fate: FateT, found: Detection) -> bool:
        """Asked only about a fate of its type."""
        return True

    def is_an_incident(self, fate: FateT, found: Detection) -> bool:
        return self.opens_incidents

    def layer_of(self, found: Detection) -> Layer | None:
        return self.layer

    @abstractmethod
    def summary(self, fate: FateT, found: Detection) -> str: ...

    def advice(self, fate: FateT, found: Detection) -> list[str]:
        return []

    def fault(self, fate: FateT, found: Detection) -> list[str | None] | None:
        """What tells one fault from another with the same cause and victim. None gives no signature.

        Signatures are stored, so what a released cause gives here never changes.
        """
        return []

    def tracker(self, incident: "Incident") -> BugTracker:
        """Who should hear about it."""
        return BugTracker(
            "Nothing yet shows whose fault this is. Gather what is missing before you report it."
        )
