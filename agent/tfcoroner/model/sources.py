"""The sources that an operator can turn off. Their names are public."""

from typing import Final, Literal, get_args

SourceName = Literal["proc-events", "kmsg", "journal", "ebpf"]
SOURCES: tuple[SourceName, ...] = get_args(SourceName)

PROC_EVENTS: Final = "proc-events"
KMSG: Final = "kmsg"
JOURNAL: Final = "journal"
EBPF: Final = "ebpf"
OFF: Final = "off"
"""Why a source is down, when the operator turned it off."""
RUN: Final = "run"
"""What `tfcoroner run` saw as its command's parent. Nothing turns that off."""
