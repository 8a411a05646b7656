"""`tfcoroner redact`: standard input to standard output, with secrets removed."""

import codecs
import os
import signal
from collections.abc import Iterator
from pathlib import Path

import click

from tfcoroner.cli.options import settings_options
from tfcoroner.errors import UserError

_READ_BYTES = 1 << 20
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


@click.command("redact")
@click.option("--outline", is_flag=True, help="Keep only what is known to be safe, as a bundle does.")
@settings_options
def command(outline: bool, config: Path | None, state_dir: str | None) -> None:
    """Copy standard input to standard output, with secrets removed.

    It removes the values of its own environment variables, known shapes of secret, and HTTP bodies
    and headers. All other bytes pass through unchanged, so a secret from a tfvars file or the state may stay.
    With --outline, only progress, core's own words and Go traces pass.

    \b
    Examples:
      tfcoroner redact --outline < job.log > job.outline.log
      tfcoroner redact < trace.log > trace.redacted.log
    """
    from tfcoroner.cli.own_secrets import TOO_LARGE, own_redactor
    from tfcoroner.redaction.redactor import LONG_LINE, MAX_LINE_BYTES
    from tfcoroner.settings import load_settings

    redactor = own_redactor(load_settings(config, {"state_dir": state_dir}).spare_variables)
    if redactor.over_limit:
        raise UserError(TOO_LARGE)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        with open(1, "wb", closefd=False) as out:
            for text in redactor.stream_bytes(_outlined(_read_input()) if outline else _read_input()):
                out.write(text)
                out.flush()
    except OSError as error:
        raise UserError(f"Cannot copy the input to the output: {error.strerror}. Check both.") from None
    if redactor.withheld_lines:
        raise UserError(
            f"Lines over {MAX_LINE_BYTES >> 20} MiB cannot be searched, so {redactor.withheld_lines} "
            f"became {LONG_LINE}. Split them first; for JSON, pipe it through `jq .`."
        )


def _outlined(chunks: Iterator[bytes]) -> Iterator[bytes]:
    from tfcoroner.logs.outline.outliner import outline

    return map(
        str.encode, outline(codecs.iterdecode(chunks, "utf-8-sig", "replace"), trust_kernel_lines=True)
    )


def _read_input() -> Iterator[bytes]:
    """Reads whatever has arrived, so that a slow writer's lines are not held up."""
    from tfcoroner.saved.files import archive_kind

    chunk = os.read(0, _READ_BYTES)
    if what := archive_kind(chunk):
        raise UserError(f"The input is {what}, so no secret would be found. Give the log as text.")
    if chunk.startswith(b"\x1f\x8b\x08"):
        raise UserError("The input is compressed, so no secret would be found. Pipe it through `zcat` first.")
    chunks = _chunks(chunk)
    if chunk.startswith(_UTF16_MARKS):  # As PowerShell saves a log.
        chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))
    return chunks


def _chunks(chunk: bytes) -> Iterator[bytes]:
    while chunk:
        yield chunk
        chunk = os.read(0, _READ_BYTES)
