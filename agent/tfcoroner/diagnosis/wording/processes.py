"""Phrases about the processes of a live run."""

from tfcoroner.model.events import Signal, signal_name
from tfcoroner.model.run_record import ProcessRecord


def describe_signal(sent: Signal, receiver: str) -> str:
    return f"{sent.sender_comm} (pid {sent.sender_pid}) sent {signal_name(sent.number)} to {receiver}."


def describe_end(process: ProcessRecord) -> str:
    if process.signal:
        return f"died of {signal_name(process.signal)}"
    return "was gone" if process.exit_code is None else f"exited with status {process.exit_code}"
