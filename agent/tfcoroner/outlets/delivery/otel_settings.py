"""Where traces go, by this process's own OTEL_* variables. It does not load the SDK."""

import os
from urllib.parse import urlsplit

from tfcoroner.errors import UserError
from tfcoroner.settings import Settings
from tfcoroner.store.digest import digest

OTEL = "otel"
_DEFAULT_ENDPOINT = "http://localhost:4318"


def sends_traces(settings: Settings) -> bool:
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    return settings.otel and not is_disabled and "otlp" in exporters


def exporter_variable(name: str) -> str:
    """The form for traces wins over the general one."""
    names = f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return next(filter(None, (os.environ.get(one, "").strip() for one in names)), "")


def endpoint() -> str:
    own = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()
    return own or f"{(exporter_variable('ENDPOINT') or _DEFAULT_ENDPOINT).rstrip('/')}/v1/traces"


def collector_digest(settings: Settings) -> str | None:
    """Two processes with the same digest send to the same place. The headers may choose the tenant."""
    return digest(endpoint(), exporter_variable("HEADERS")) if sends_traces(settings) else None


def check_otel_variables() -> None:
    """Raises UserError for variables that cannot work. It quotes none, since they can hold a secret."""
    if exporter_variable("PROTOCOL").lower() == "grpc":
        raise UserError(
            "OTEL_EXPORTER_OTLP_PROTOCOL is grpc, and tfcoroner sends traces only by HTTP. Set it to"
            " http/protobuf, and name the collector's HTTP port, which is usually 4318."
        )
    try:
        url = urlsplit(endpoint())
        is_sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise UserError("OTEL_EXPORTER_OTLP_ENDPOINT must be an http:// or https:// address.")
    if not all("=" in header for header in exporter_variable("HEADERS").split(",") if header.strip()):
        raise UserError("OTEL_EXPORTER_OTLP_HEADERS must have the form name=value,name=value.")
    for name in "CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY":
        if (path := exporter_variable(name)) and not os.access(path, os.R_OK):
            raise UserError(f"Cannot read the file that OTEL_EXPORTER_OTLP_{name} names. Check its owner.")
