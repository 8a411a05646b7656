"""Writes a command's result to standard output, whatever its encoding and wherever it leads."""

import sys
from collections.abc import Iterable
from contextlib import suppress

from tfcoroner.errors import UserError


def echo_text(text: str) -> None:
    """Defused, since any command may be run in a CI job."""
    from tfcoroner.outlets.ci.commands import defuse

    echo_bytes([f"{defuse(text)}\n".encode(sys.stdout.encoding, "replace")])


def echo_json(value: object) -> None:
    import json

    import msgspec

    from tfcoroner.outlets.ci.commands import escape_hashes

    # As ASCII, since a terminal obeys some control characters that JSON need not escape.
    echo_text(escape_hashes(json.dumps(msgspec.to_builtins(value), indent=2)))


def echo_bytes(chunks: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # The reader has had enough, and click ends quietly.
        raise
    except OSError as error:
        # Or Python would try again as it exits, and complain.
        with suppress(OSError):
            sys.stdout.close()
        raise UserError(f"Cannot write the output: {error.strerror}. Send it elsewhere.") from None
