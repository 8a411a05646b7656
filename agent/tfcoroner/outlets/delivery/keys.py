"""The parts of which a bucket's keys are made."""

from tfcoroner.store.digest import digest

LAST_MS = 10**13 - 1


def countdown(time_ms: int) -> str:
    """Buckets list keys in rising order, so this puts the newest first."""
    return f"{LAST_MS - min(max(time_ms, 0), LAST_MS):013d}"


def tag(name: str) -> str:
    return digest(name)[:12]
