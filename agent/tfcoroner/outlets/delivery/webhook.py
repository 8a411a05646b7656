"""Posts incidents to a webhook: as JSON signed in the Standard Webhooks way, or as a Slack message."""

import base64
import hmac
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from tfcoroner import __version__
from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.outlets.delivery.failure import DeliveryError
from tfcoroner.outlets.delivery.slack import slack_message
from tfcoroner.outlets.secret_files import locate, read_secret
from tfcoroner.settings import Settings

DEADLINE_SECONDS = 10.0


class Webhook:
    """Its files are read for each attempt, so a changed secret takes effect at once."""

    def __init__(self, settings: Settings) -> None:
        if settings.webhook_url and settings.webhook_url_file:
            raise UserError("Both webhook_url and webhook_url_file are set. Keep one.")
        self._settings = settings
        self._url()
        self._keys()

    def send(self, incident: RedactedIncident, attachments: Sequence[Attachment]) -> None:
        from tfcoroner.outlets.delivery.post import post

        is_slack = self._settings.webhook_format == "slack"
        body = msgspec.json.encode(slack_message(incident) if is_slack else incident)
        timestamp = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"tfcoroner/{__version__}",
            "webhook-id": incident.id,
            "webhook-timestamp": timestamp,
        }
        if keys := self._keys():
            headers["webhook-signature"] = " ".join(sign(key, incident.id, timestamp, body) for key in keys)
        status, retry_after = post(self._url(), body, headers, seconds=DEADLINE_SECONDS)
        if 300 <= status < 400:
            raise DeliveryError(
                f"It answered {status}, and redirects are never followed. Set the final URL.", status=status
            )
        if not 200 <= status < 300:
            raise DeliveryError(f"It answered {status}.", status=status, retry_after=retry_after)

    def _url(self) -> str:
        setting, text = "webhook_url", self._settings.webhook_url or ""
        if not text and (path := locate(self._settings.webhook_url_file, "webhook_url")):
            setting, text = f"webhook_url_file {path}", read_secret(path, "webhook_url_file")
        with suppress(ValueError):
            url = urlsplit(text.strip())
            if url.scheme in ("http", "https") and url.hostname and url.port != 0 and len(text.split()) == 1:
                return text.strip()
        raise UserError(f"{setting} is not one URL. It must start with https:// or http://.")

    def _keys(self) -> list[bytes]:
        if (path := locate(self._settings.webhook_secret_file, "webhook_secret")) is None:
            return []
        lines = filter(None, map(str.strip, read_secret(path, "webhook_secret_file").splitlines()))
        try:
            return [
                base64.b64decode(line.removeprefix("whsec_") + "==")
                if line.startswith("whsec_")
                else line.encode()
                for line in lines
            ]
        except ValueError:
            raise UserError(f"What follows whsec_ in {path} is not base64. Copy the secret again.") from None


def sign(key: bytes, message_id: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"
