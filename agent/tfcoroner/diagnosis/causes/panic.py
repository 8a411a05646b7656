"""A Go panic, in core or in a provider."""

from tfcoroner.diagnosis.crash_cause import CrashCause


class PanicCause(CrashCause):
    name = "panic"
    label = "Panic"
    claim = "this process panicked"
    verb = "panicked"


CAUSE = PanicCause()
