"""What the scanner made of each line, for a listener such as the outline."""

from collections.abc import Callable
from typing import Literal

from tfcoroner.logs.errors.problems import Diagnostic
from tfcoroner.logs.facts import Ending
from tfcoroner.logs.go.traces import TraceReader
from tfcoroner.logs.syntax.lines import Line

Reading = Diagnostic | TraceReader | Ending | Literal["progress", "stop", "crash", "system", "other"]
"""The error, trace or ending that the line is part of, or else its kind.

`stop` tells of an interrupt or a cancel, and `crash` is one of the lines that core prints around a trace.
An error or a trace may still grow, so a listener looks into it only once the scanner has closed it.
"""

Listener = Callable[[Line, Reading], None]
"""Hears each line after it was read. A line that wraps others is heard as those."""
