"""Who may read incidents."""

import base64
import hashlib
import hmac
import logging
import secrets
from contextlib import suppress
from pathlib import Path

from tfcoroner.errors import UserError
from tfcoroner.outlets.secret_files import decode_secret, locate, read_secret
from tfcoroner.settings import Settings
from tfcoroner.store.folder import Folder

FILE = "token"
ORIGIN_FILE = "token.origin"
"""Holds a digest of the token that was last made, and a digest of the machine that made it."""
MACHINE_ID = Path("/etc/machine-id")
_log = logging.getLogger(__name__)


class Tokens:
    """The file is read at each request that needs it, so a change takes effect at once."""

    def __init__(self, settings: Settings) -> None:
        self._configured = locate(settings.token_file, "token")
        self._state_path = settings.state_path
        self._last_problem: str | None = None
        self.make_default_if_missing()
        self._read()

    def accept(self, authorization: str) -> bool:
        if (offered := _offered_token(authorization)) is None:
            return False
        try:
            valid = self._read()
        except UserError as error:
            if self._last_problem != str(error):
                _log.warning("Every token is refused. %s", error)
            self._last_problem = str(error)
            return False
        self._last_problem = None
        # Digests, so that the comparison does not reveal a token's length either.
        digest = hashlib.sha256(offered).digest()
        return any(hmac.compare_digest(digest, hashlib.sha256(token.encode()).digest()) for token in valid)

    def _read(self) -> list[str]:
        path = self._configured or self._state_path / FILE
        text = read_secret(path, "token_file") if self._configured else self._read_default()
        lines = (line.strip() for line in text.splitlines())
        if not (tokens := [line for line in lines if line and not line.startswith("#")]):
            raise UserError(f"{path} holds no token. Put one on each line.")
        return tokens

    def _read_default(self) -> str:
        path = self._state_path / FILE
        try:
            with Folder.open(self._state_path) as state, state.reading(FILE) as file:
                return decode_secret(file, str(path))
        except OSError as error:
            raise UserError(
                f"Cannot read {path}: {error.strerror}. Delete it, and a new one is made."
            ) from None

    def make_default_if_missing(self) -> None:
        """Always a new one, since deleting the file is a way to revoke the old."""
        if self._configured:
            return
        try:
            with Folder.open(self._state_path, create=True) as state:
                if FILE not in state.names() or _was_made_elsewhere(state):
                    token = secrets.token_hex(32).encode() + b"\n"
                    state.write(FILE, [token])
                    state.write(ORIGIN_FILE, [b" ".join(_origin(token))])
        except OSError as error:
            raise UserError(
                f"Cannot write a token in {self._state_path}: {error.strerror}. Choose another --state-dir."
            ) from None


def _origin(token: bytes) -> list[bytes]:
    """Gives the digests of the token and of this machine, or nothing if the machine has no ID."""
    with suppress(OSError):
        if machine := MACHINE_ID.read_bytes().strip():
            return [hashlib.sha256(text).hexdigest().encode() for text in (token, token + machine)]
    return []


def _was_made_elsewhere(state: Folder) -> bool:
    """Whether the token came with a machine's image, so that others have it too. An edited one is kept."""
    with suppress(OSError):
        if noted := (state.read(ORIGIN_FILE) or b"").split():
            here = _origin(state.read(FILE) or b"")
            return noted[:1] == here[:1] and noted != here
    return False


def _offered_token(authorization: str) -> bytes | None:
    scheme, _, value = authorization.strip().partition(" ")
    try:
        match scheme.lower():
            case "bearer":
                return value.strip().encode("latin-1")
            case "basic":
                return base64.b64decode(value.strip(), validate=True).partition(b":")[2]
            case _:
                return None
    except ValueError:
        return None
