"""The places that incidents are sent to, as the settings name them."""

from collections.abc import Sequence
from typing import Protocol

from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.outlets.secret_files import locate
from tfcoroner.settings import Settings
from tfcoroner.store.digest import digest

UPLOAD, WEBHOOK = "upload", "webhook"


class Target(Protocol):
    def send(self, incident: RedactedIncident, attachments: Sequence[Attachment]) -> None:
        """Raises UserError, whose message is logged."""


def target_digests(settings: Settings) -> dict[str, str]:
    """Maps each target that is set to a digest, by which two processes see that they share it."""
    digests = {}
    if settings.upload_url:
        address = settings.upload_url, settings.upload_endpoint or ""
        digests[UPLOAD] = digest(*(part.strip().rstrip("/") for part in address))
    if webhook := settings.webhook_url or locate(settings.webhook_url_file, "webhook_url"):
        digests[WEBHOOK] = digest(str(webhook))
    return digests


def open_target(name: str, settings: Settings) -> Target:
    """Raises UserError for settings that cannot work."""
    if name == UPLOAD:
        from tfcoroner.outlets.delivery.bucket import Bucket

        return Bucket(settings)
    from tfcoroner.outlets.delivery.webhook import Webhook

    return Webhook(settings)
