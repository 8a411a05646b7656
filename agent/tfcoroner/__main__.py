"""Where every launcher begins. It imports as little as it can until Ctrl-C is safe."""

import _signal  # type: ignore[import-not-found]
import sys


def _restore_what_the_shell_changed() -> None:
    """The launcher that pip installs is a shell script, and hands on what it was started with."""
    import binascii
    import os

    if blocked := os.environ.pop("_TFCORONER_BLOCKED", None):
        numbers = [number for number in _signal.valid_signals() if int(blocked, 16) >> (number - 1) & 1]
        _signal.pthread_sigmask(_signal.SIG_SETMASK, numbers)
    parts: list[str] = []
    while part := os.environ.get(f"_TFCORONER_ENVIRON_{len(parts) + 1}"):
        parts.append(part)
    if parts:
        os.environ.clear()
        for entry in binascii.a2b_base64("".join(parts)).split(b"\0"):
            name, equals, value = entry.partition(b"=")
            if name and equals:
                os.environb.setdefault(name, value)


def _start() -> None:
    # As an exception, Ctrl-C prints a traceback, and an import can swallow it.
    on_interrupt = _signal.getsignal(_signal.SIGINT)
    if on_interrupt is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _restore_what_the_shell_changed()
    if sys.argv[1:2] == ["run"]:
        import gc

        # Imports leave little garbage. Each process turns collection on again when it has made its own.
        gc.disable()
        from tfcoroner.wrap import arguments

        if parameters := arguments.parameters_in(sys.argv[2:]):
            arguments.start(**parameters)
    from tfcoroner.cli import main

    if sys.argv[1:2] != ["run"]:
        _signal.signal(_signal.SIGINT, on_interrupt)
    main(prog_name="tfcoroner")


_start()
