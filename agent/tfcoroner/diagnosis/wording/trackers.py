"""Where the bugs of core and of providers are reported."""

import re
from typing import NamedTuple

from tfcoroner.model.programs import WRAPPERS
from tfcoroner.model.verdict import Victim
from tfcoroner.phrases import product, who

THE_RUNNER = "Take this to whoever runs the runner"
_CORE_TRACKERS = {
    "terraform": "https://github.com/hashicorp/terraform/issues",
    "opentofu": "https://github.com/opentofu/opentofu/issues",
}
# Both public registries publish a provider from the GitHub repository NAMESPACE/terraform-provider-TYPE.
_PUBLIC_ADDRESS = re.compile(
    r"registry\.(?:terraform\.io|opentofu\.org)/([A-Za-z0-9][A-Za-z0-9-]{0,38})/([A-Za-z0-9][\w-]{0,63})",
    re.A,
)


class BugTracker(NamedTuple):
    text: str
    url: str | None = None
    """Ends the sentence that `text` begins."""

    def after(self, words: str) -> "BugTracker":
        """The sentence that begins with these words and ends with this tracker."""
        return BugTracker(f"{words} {self.text}{':' if self.url else '.'}", self.url)

    def __str__(self) -> str:
        return f"{self.text} {self.url}" if self.url else self.text


def owner_of(victim: Victim | None, tool: str | None) -> BugTracker | None:
    """Whoever keeps the victim's code. A frame's module path may be stale or made up, so it is not used."""
    if victim is None or victim.role is None:
        return None
    if victim.role == "core":
        if tool is None:
            return BugTracker("the tracker of Terraform or OpenTofu, whichever ran")
        return BugTracker(f"{product(tool)}'s tracker", _CORE_TRACKERS[tool])
    if victim.role == "wrapper":
        repository = WRAPPERS.get(victim.wrapper or "")
        return BugTracker(
            f"{who(victim)}'s tracker", repository and f"https://github.com/{repository}/issues"
        )
    if address := _PUBLIC_ADDRESS.fullmatch(victim.provider_address or ""):
        url = f"https://github.com/{address[1]}/terraform-provider-{address[2]}/issues"
        return BugTracker(f"the provider's tracker, not {product(tool)}'s", url)
    return BugTracker(f"whoever publishes the provider, not to {product(tool)}")
