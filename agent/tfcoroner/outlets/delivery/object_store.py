"""Reaches S3, GCS or Azure through obstore, which is imported only when there is something to do."""

import os
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from tfcoroner.errors import UserError
from tfcoroner.outlets.delivery.credentials import SETTING, read_credentials
from tfcoroner.outlets.delivery.failure import DeliveryError
from tfcoroner.settings import Settings

if TYPE_CHECKING:
    from obstore.store import ObjectStore

REQUEST_SECONDS = 30
UNKNOWN_SKEW_SECONDS = 120
"""How far ahead this machine's clock is taken to be, where the bucket's cannot be read."""
_CLOUDS = {"s3": "s3", "gs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure", "file": "file"}
# For S3, plain `endpoint` would lose to AWS_ENDPOINT_URL_S3 in the environment.
_ENDPOINT_KEYS = {"s3": "aws_endpoint_url_s3", "gcs": "base_url"}
_S3_KEYS = ("access_key_id", "secret_access_key", "session_token")
_REMEMBERED_KEYS = 2048


class Location:
    """The bucket that the settings name. What can be checked without the network is checked at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.url = (settings.upload_url or "").strip().rstrip("/")
        self._endpoint = (settings.upload_endpoint or "").strip().rstrip("/")
        if not self.url:
            raise UserError(
                "No bucket is set. Set upload_url, or TFCORONER_UPLOAD_URL, to s3://BUCKET/PREFIX."
            )
        match = re.fullmatch(r"(\w+)://([\w.@-]*)(/[^?#]*)?", self.url)
        self.cloud = _CLOUDS.get(match[1], "") if match else ""
        if not (match and self.cloud) or (self.cloud == "file") == bool(match[2]):
            raise UserError(
                "upload_url must be s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or file:///FOLDER."
            )
        if self._endpoint and not _is_plain_url(self._endpoint):
            raise UserError("upload_endpoint must be a plain URL, such as https://minio.example:9000.")
        read_credentials(settings, self.cloud)
        self._created: deque[str] = deque(maxlen=_REMEMBERED_KEYS)
        self._kept: ObjectStore | None = None
        self.lists_in_order = self.cloud != "file" and "--x-s3" not in self.url  # S3 Express

    def create(self, objects: Mapping[str, bytes]) -> None:
        """Writes those that are not there yet, in order, so a retry resumes and overwrites nothing."""
        with self.plain_errors():
            store = self.connect(retries=0)
            for key, content in objects.items():
                if key not in self._created:
                    self._create(store, key, content)
                    self._created.append(key)

    def create_one(self, key: str, content: bytes) -> None:
        """For frequent writes. It keeps its connection and credentials until a request fails."""
        with self.plain_errors():
            store = self._kept = self._kept or self.connect(retries=0)
            try:
                self._create(store, key, content)
            except BaseException:
                self._kept = None
                raise

    def earliest_now(self, store: "ObjectStore") -> float:
        """Returns a time that the clock which dates the bucket's objects has surely reached.

        Against it, an object's age depends neither on its writer's clock nor on this machine's.
        """
        import tempfile

        import obstore

        from tfcoroner.outlets.delivery.post import server_time

        with suppress(DeliveryError), self.plain_errors():
            if self.cloud == "file":
                with tempfile.TemporaryFile(dir=self._folder()) as unnamed:
                    return os.fstat(unnamed.fileno()).st_mtime
            # obstore shows no headers. Whatever the answer to this request, it has a date.
            signable: Any = store
            address = obstore.sign(signable, "GET", "v1/clock", timedelta(minutes=1))
            # An object's time is cut to whole seconds.
            return server_time(address, seconds=REQUEST_SECONDS) - 1
        return time.time() - UNKNOWN_SKEW_SECONDS

    def replace(self, objects: Mapping[str, bytes]) -> bool:
        """False if the role may not overwrite."""
        from obstore.exceptions import BaseError

        with self.plain_errors():
            store = self.connect(retries=0)
            try:
                for key, content in objects.items():
                    store.put(key, content, use_multipart=False)
            except BaseError as error:
                if _status(error) != "403":
                    raise
                return False
        return True

    def connect(self, *, retries: int) -> "ObjectStore":
        """Reads the credentials afresh, so that changed keys take effect at once."""
        from obstore import store

        if self.cloud == "file":
            return store.LocalStore(self._folder())
        client: Any = {
            "timeout": timedelta(seconds=REQUEST_SECONDS),
            "connect_timeout": timedelta(seconds=5),
            "allow_http": self._endpoint.startswith("http://"),
        }
        retry: Any = {"max_retries": retries, "retry_timeout": timedelta(seconds=REQUEST_SECONDS)}
        config: Any = self._config()
        options: Any = {"config": config, "client_options": client, "retry_config": retry}
        if self.cloud != "s3":
            other: ObjectStore = store.from_url(self.url, **options)
            return other
        if "access_key_id" in config:
            # Given as configuration, the keys would be joined by any session token in the environment.
            keys = {
                "access_key_id": config["access_key_id"],
                "secret_access_key": config["secret_access_key"],
                "token": config.get("session_token") or config.get("token") or None,
                "expires_at": None,
            }
            options["credential_provider"] = lambda: keys
        # Not from_url, which refuses the name of S3's own endpoint.
        url = urlsplit(self.url)
        return store.S3Store(url.netloc, prefix=unquote(url.path).strip("/") or None, **options)

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """obstore's messages quote signed URLs and replies that echo keys, so only their gist is kept."""
        from obstore.exceptions import BaseError, UnknownConfigurationKeyError

        try:
            yield
        except UnknownConfigurationKeyError:
            raise DeliveryError(
                f"{SETTING} has a name that {self.cloud} does not use. See docs/operating/delivery.md."
            ) from None
        except (BaseError, OSError, ValueError) as error:
            status = int(_status(error) or 0)
            raise DeliveryError(f"Cannot use {self.url}: {_gist(error)}", status=status) from None
        except BaseException as error:
            # A Rust panic is no Exception, and would end the courier's thread. Its class has no import.
            if type(error).__name__ != "PanicException":
                raise
            raise DeliveryError(
                f"Cannot form a request to {self.url}. "
                f"Look for stray characters in {SETTING}, upload_region and upload_endpoint."
            ) from None

    def _create(self, store: "ObjectStore", key: str, content: bytes) -> None:
        from obstore.exceptions import BaseError

        if self.cloud == "file":
            # obstore creates by a hard link, which many mounted folders cannot make.
            if not (self._folder() / key).exists():
                store.put(key, content, use_multipart=False)
            return
        try:
            store.put(key, content, mode="create", use_multipart=False)
        except BaseError as error:
            if _status(error) == "501":
                # A server like S3 that has no conditional writes.
                store.put(key, content, use_multipart=False)
            elif not _says_it_exists(error):
                raise

    def _folder(self) -> Path:
        return Path(unquote(urlsplit(self.url).path))

    def _config(self) -> dict[str, str]:
        credentials = read_credentials(self._settings, self.cloud)
        config = {
            name: value
            for name, value in credentials.config.items()
            if not credentials.is_profile or name in _S3_KEYS or _is_s3_setting(name, value)
        }
        if self._endpoint:
            config[_ENDPOINT_KEYS.get(self.cloud, "endpoint")] = self._endpoint
        if self._settings.upload_region and self.cloud == "s3":
            config["region"] = self._settings.upload_region.strip()
        return config


def _is_plain_url(text: str) -> bool:
    try:
        return (
            bool(re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", text, re.ASCII))
            and urlsplit(text).port != 0
        )
    except ValueError:
        return False


def _is_s3_setting(name: str, value: str) -> bool:
    from obstore.exceptions import UnknownConfigurationKeyError
    from obstore.store import S3Store

    config: Any = {name: value}
    try:
        S3Store("unused", config=config)
    except UnknownConfigurationKeyError:
        return False
    return True


def _status(error: Exception) -> str | None:
    return match[1] if (match := re.search(r"status code: (\d{3})\b", str(error))) else None


def _says_it_exists(error: Exception) -> bool:
    """Google and Azure answer 403 to a role that may only create, and say why. S3's 409 is only a race."""
    signs = ("BlobAlreadyExists", "UnauthorizedBlobOverwrite", "storage.objects.delete")
    return _status(error) in ("304", "412") or any(sign in str(error) for sign in signs)


def _gist(error: Exception) -> str:
    text, status = str(error), _status(error)
    code = match[1] if (match := re.search(r"<Code>([A-Za-z]{1,40})</Code>", text)) else None
    answer = " ".join(filter(None, [status, code]))
    if code in ("ExpiredToken", "InvalidToken", "TokenRefreshRequired") or "invalid_grant" in text:
        return f"it answered {answer}: the credentials have expired, or were revoked. Renew them."
    if status in ("401", "403"):
        return f"it answered {answer}. Check the keys in {SETTING}, and what they may do."
    if "redirect" in text or code in ("PermanentRedirect", "AuthorizationHeaderMalformed"):
        return "the bucket seems to be in another region. Set upload_region to the bucket's."
    if status and (status == "429" or status.startswith("5")):
        return f"it answered {answer}. The store is busy or down, so try again later."
    if answer:
        return f"it answered {answer}. Check upload_url and upload_region."
    for sign, gist in _SIGNS.items():
        if sign in text.lower():
            return gist
    return f"{type(error).__name__}. Check upload_url, upload_endpoint and {SETTING}."


_SIGNS = {
    "/latest/api/token": f"there are no keys, and no instance role answered. Set {SETTING}.",
    "account must be specified": f"no storage account is named. Put AZURE_STORAGE_ACCOUNT_NAME in {SETTING}.",
    "invalid access key": "the storage account's key is not base64. Copy it again.",
    "unknown variant": "Google's credentials are of an unsupported type. Give a service account's key.",
    "unable to decode": "Google's credentials lack a field. Download the key again.",
    "pem file": "the service account's private_key is damaged. Download the key again.",
    "permission denied": "permission denied. Check the folder's owner.",
    "read-only file system": "it is read-only. Under systemd, add the folder to ReadWritePaths=.",
    "no such file": "it does not exist. Check upload_url.",
    "certificate": "its certificate is not trusted. SSL_CERT_FILE can add a CA.",
    "timed out": "it did not answer in time. Check upload_endpoint and the network.",
    "error sending request": "it cannot be reached. Check upload_endpoint and the network.",
}
