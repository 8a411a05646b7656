"""Settings: a flag beats a TFCORONER_* variable, which beats the file, which beats the default."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from tfcoroner.errors import UserError
from tfcoroner.model.sources import SOURCES, SourceName

SYSTEM_CONFIG = Path("/etc/tfcoroner/config.toml")
SYSTEM_STATE_DIR = Path("/var/lib/tfcoroner")
SYSTEM_SOCKET = Path("/run/tfcoroner/agent.sock")
SERVICE_USER = "tfcoroner"
MAX_CONFIG_BYTES = 1 << 20
SAFE_BY_DEFAULT = (
    "sample_seconds",
    "stall_seconds",
    "log_text",
    "webhook_format",
    "otel",
    "heartbeat_seconds",
    "max_queue",
    "flush_seconds",
)
"""In place of a mistyped value, their defaults delete nothing, and keep or share no more than was meant."""
_FORMS: dict[object, str] = {
    bool: "Write true or false.",
    int: "Write a whole number.",
    float: "Write a number, with no unit.",
}

Positive = Annotated[int, Meta(gt=0, le=(1 << 63) - 1)]


class Settings(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    state_dir: str = ""
    socket: str = ""
    listen: str = "127.0.0.1:20936"
    token_file: str | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None

    without: list[SourceName] = []
    under: Positive | None = None
    cgroups: list[str] = []
    sample_seconds: Annotated[float, Meta(ge=0.05, le=60)] = 1.0
    stall_seconds: Annotated[float, Meta(ge=1, le=7 * 86400)] = 300.0

    capture_logs: bool = True
    log_text: bool = False
    log_head_bytes: Annotated[int, Meta(ge=0, le=16 << 20)] = 64 << 10
    log_tail_bytes: Annotated[int, Meta(ge=0, le=16 << 20)] = 448 << 10
    spare_variables: list[str] = []
    explain_bundles: bool = False

    max_age_days: Positive = 30
    max_incidents: Positive = 10_000
    max_disk_bytes: Positive = 1 << 30
    max_incidents_per_job: Positive = 20
    max_run_age_days: Positive = 180
    max_runs: Positive = 250_000

    upload_url: str | None = None
    upload_endpoint: str | None = None
    upload_region: str | None = None
    upload_credentials_file: str | None = None
    webhook_url: str | None = None
    webhook_url_file: str | None = None
    webhook_secret_file: str | None = None
    webhook_format: Literal["json", "slack"] = "json"
    otel: bool = False
    heartbeat_seconds: Annotated[float, Meta(gt=0, le=900)] = 15.0
    max_queue: Positive = 1000
    flush_seconds: Annotated[float, Meta(gt=0, le=3600)] = 20.0

    @property
    def state_path(self) -> Path:
        if self.state_dir:
            return expand_home(self.state_dir)
        if _is_root_or_service():
            return SYSTEM_STATE_DIR
        # The XDG specification says to ignore a relative path, which here would be in a job's checkout.
        named = Path(os.environ.get("XDG_STATE_HOME", ""))
        return named / "tfcoroner" if named.is_absolute() else expand_home("~/.local/state/tfcoroner")

    @property
    def socket_path(self) -> Path:
        if self.socket:
            return expand_home(self.socket)
        return SYSTEM_SOCKET if self.state_path == SYSTEM_STATE_DIR else self.state_path / "agent.sock"

    @property
    def daemon_socket(self) -> Path:
        """Where a client finds the daemon: the service's socket, unless another is meant."""
        if self.socket or self.state_dir:
            return self.socket_path
        with suppress(UserError):
            if not os.access(SYSTEM_SOCKET, os.F_OK) and os.access(self.socket_path, os.F_OK):
                return self.socket_path
        return SYSTEM_SOCKET


def expand_home(path: str) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise UserError(f"The home folder in {path} is not known. Set HOME, or give a full path.") from None


def load_settings(
    config: Path | None,
    flags: Mapping[str, Any],
    *,
    as_client: bool = False,
    warn: Callable[[str], None] | None = None,
) -> Settings:
    """`flags` holds command-line values by setting name; None and () mean not given.

    A client runs inside a job, which may not be allowed to read the daemon's file. With `warn`, a bad value
    is left out where that is safe.
    """
    if config is None and (named := os.environ.get("TFCORONER_CONFIG")):
        config = Path(named)
    hidden = as_client and config is None and not os.access(SYSTEM_CONFIG, os.R_OK)
    values = {} if hidden else _read_file(config or SYSTEM_CONFIG, required=config is not None)
    values = _usable(values, str(config or SYSTEM_CONFIG), warn)
    for field in msgspec.structs.fields(Settings):
        variable = f"TFCORONER_{field.name.upper()}"
        if text := os.environ.get(variable, "").strip():
            value = text.replace(",", " ").split() if get_origin(field.type) is list else text
            values |= _usable({field.name: value}, variable, warn)
    values |= {name: value for name, value in flags.items() if value not in (None, ())}
    return _check(values, "the command line")


def mistyped_variables() -> Iterator[str]:
    """Yields a warning for each variable whose name is nearly a setting's. Others may be anyone's."""
    known = [name.upper() for name in Settings.__struct_fields__]
    for variable in sorted(os.environ):
        prefix, _, name = variable.partition("_")
        if prefix == "TFCORONER" and name not in (*known, "CONFIG", "JOB"):
            import difflib

            for near in difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.75):
                yield f"{variable} is not a setting, so it is ignored. Did you mean TFCORONER_{near}?"


def _usable(values: Mapping[str, Any], origin: str, warn: Callable[[str], None] | None) -> dict[str, Any]:
    usable = {}
    for name, value in values.items():
        try:
            _check({name: value}, origin)
            usable[name] = value
        except UserError as error:
            if warn is None or name not in SAFE_BY_DEFAULT:
                raise
            warn(f"a setting is ignored. {error}")
    return usable


def _check(values: Mapping[str, Any], origin: str) -> Settings:
    fields = {field.name: field for field in msgspec.structs.fields(Settings)}
    for name, value in values.items():
        if name not in fields:
            import difflib

            near = difflib.get_close_matches(name.lower(), fields, n=1)
            fix = f"Did you mean {near[0]}?" if near else "docs/reference/settings.md lists them."
            raise UserError(f"There is no setting {name!r}, in {origin}. {fix}")
        if isinstance(value, str) and "\0" in value:
            raise UserError(f"Bad {name} in {origin}: it holds a NUL character. Remove that.")
        try:
            msgspec.convert(value, fields[name].type, strict=False)
        except UnicodeError:
            raise UserError(f"Bad {name} in {origin}: it is not UTF-8 text. Type it again.") from None
        except msgspec.ValidationError as error:
            kind = fields[name].type
            choices = SOURCES if name == "without" else get_args(kind) if get_origin(kind) is Literal else ()
            base = get_args(kind)[0] if get_origin(kind) is Annotated else kind
            form = _FORMS.get(base, "docs/reference/settings.md gives its form.")
            fix = f"Choose from {', '.join(choices)}." if choices else form
            raise UserError(f"Bad {name} in {origin}: {str(error).partition(' - at ')[0]}. {fix}") from None
    return msgspec.convert(values, Settings, strict=False)


def _read_file(path: Path, *, required: bool) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return {}
        raise UserError(f"Cannot read {path}: {error.strerror}. Check its path and permissions.") from None
    if len(content) > MAX_CONFIG_BYTES:
        raise UserError(f"{path} is over 1 MiB, too large for a settings file. Check the path.")

    import tomllib

    import webencodings

    try:
        return tomllib.loads(webencodings.decode(content, "utf-8", errors="strict")[0])
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}. Text values need straight quotes.") from None


def _is_root_or_service() -> bool:
    import pwd

    try:
        return os.geteuid() == 0 or pwd.getpwnam(SERVICE_USER).pw_uid == os.geteuid()
    except KeyError:
        return False
