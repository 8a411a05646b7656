"""Finds where traces begin and end in a log, and whose they are."""

import re

from tfcoroner.logs.facts import RunFacts, keep
from tfcoroner.logs.go.traces import GOROUTINE, SIGNAL, START, Trace, TraceReader
from tfcoroner.model.providers import ProviderId, provider_of_path
from tfcoroner.model.verdict import Evidence

MAX_TRACE_LINES = 2000
_HEADING = re.compile(r"Stack trace from the (\S{1,300}) plugin:")
_CLOSING = re.compile(r"(?:Error: )?The (\S{1,300}) plugin crashed!")
_BANNER = re.compile(r"!{3,} ?(TERRAFORM|OPENTOFU) CRASH ?!{3,}|(Terraform|OpenTofu) crashed! This is always")
_CORES_OWN_WORDS = "Please report the crash with "
_BANNER_WORDS = re.compile(
    r"Please report|When reporting|shown below|\[1\]: |report the crash|A crash log|working directory"
    r"|Walking vertex |```"
)


class CrashReader:
    """Reads the traces of one stream: a run's output, or one plugin's lines in TF_LOG."""

    def __init__(self, facts: RunFacts, provider: ProviderId | None = None) -> None:
        self._facts = facts
        self._provider = provider
        self._reader: TraceReader | None = None
        self._opened_at = 0
        self._wants_message = False

    @property
    def reader(self) -> TraceReader | None:
        """The trace that is open."""
        return self._reader

    def is_open(self, number: int) -> bool:
        if self._reader and number - self._opened_at > MAX_TRACE_LINES:
            self.close()
        return self._reader is not None

    def feed(self, text: str, evidence: Evidence, number: int) -> bool:
        """Whether the line is a trace's, or part of what core prints around one."""
        if heading := _HEADING.match(text):
            self._open(TraceReader("provider", provider_of_path(heading[1])), number).evidence.append(
                evidence
            )
        elif closing := _CLOSING.match(text):
            self._plugin_crashed(provider_of_path(closing[1]), evidence)
        elif banner := _BANNER.match(text):
            self._banner(banner[1] or banner[2], evidence, number)
        elif self._facts.crashes.banner and text.startswith(_CORES_OWN_WORDS):
            self._banner_is_cores()
            return False
        elif START.match(text) or (self._reader is None and (GOROUTINE.match(text) or SIGNAL.match(text))):
            reader = self._reader
            if reader is None or reader.has_stack:
                reader = self._open(
                    TraceReader("provider" if self._provider else None, self._provider), number
                )
            reader.feed(text, evidence)
        elif self._reader is None and not self._provider and _is_providers_frame(text):
            return self._open(TraceReader(), number).feed(text, evidence)
        elif self._reader is None:
            if text.startswith("runtime error: ") and not self._provider:
                self._open(TraceReader(), number).suggest_message(evidence)
            return False
        elif not self._reader.feed(text, evidence):
            if self._wants_message and text and not _BANNER_WORDS.match(text):
                self._reader.suggest_message(evidence)
            return False
        return True

    def hand_over(self, other: "CrashReader", number: int) -> None:
        """Up to 0.13, a plugin's panic starts on a bare line and goes on as that plugin's log."""
        reader = self._reader
        if reader and reader.role is None and reader.has_start and not reader.has_stack:
            reader.role, reader.provider, self._reader = "provider", other._provider, None
            other._open(reader, number)

    def close(self) -> None:
        reader, self._reader, self._wants_message = self._reader, None, False
        if reader is None or reader.is_foreign:
            return
        if trace := reader.finish():
            crashes = self._facts.crashes
            is_wrappers = trace.wrapper or (reader.is_wrappers_error and trace.role is None)
            keep(crashes.of_wrapper if is_wrappers else crashes.traces, trace)
        elif reader.role == "provider" and reader.evidence:
            self._no_trace(reader.provider, reader.evidence[0])

    def _open(self, reader: TraceReader, number: int) -> TraceReader:
        self.close()
        self._reader, self._opened_at = reader, number
        return reader

    def _banner(self, tool: str, evidence: Evidence, number: int) -> None:
        self._facts.crashes.banner = self._facts.crashes.banner or evidence
        is_opentofu = tool.lower() == "opentofu"
        self._facts.identity.tool = "opentofu" if is_opentofu else "terraform"
        # Up to 1.0 the banner follows the trace, and it may be a plugin's.
        if self._reader and self._reader.has_start:
            self._reader.is_beside_banner = True
        if is_opentofu:
            self._banner_is_cores()
        reader = self._open(TraceReader("core" if self._facts.crashes.banner_is_cores else None), number)
        reader.is_beside_banner = True
        reader.evidence.append(self._facts.crashes.banner)
        self._wants_message = True

    def _banner_is_cores(self) -> None:
        self._facts.crashes.banner_is_cores = True
        if self._reader and self._reader.is_beside_banner:
            self._reader.role = self._reader.guess_role() or "core"

    def _plugin_crashed(self, provider: ProviderId | None, evidence: Evidence) -> None:
        reader = self._reader
        if reader is None:
            if not any(trace.provider == provider for trace in self._facts.crashes.traces):
                self._no_trace(provider, evidence)
            return
        reader.role, reader.provider = "provider", reader.provider or provider
        reader.evidence = reader.evidence or [evidence]
        self.close()

    def _no_trace(self, provider: ProviderId | None, evidence: Evidence) -> None:
        """Core prints these lines only after it saw a trace, so the paste has lost it."""
        trace = Trace(
            cause="panic",
            message="(the trace is missing)",
            role="provider",
            provider=provider,
            cut_short=True,
            evidence=[evidence],
        )
        keep(self._facts.crashes.traces, trace)


def _is_providers_frame(text: str) -> bool:
    """A paste may begin in the middle of a stack."""
    return text.startswith("github.com/") and "/terraform-provider-" in text and "0x" in text
