"""Why a delivery failed, in words that are safe to log."""

from tfcoroner.errors import UserError

_MAY_PASS = (408, 409, 425, 429)


class DeliveryError(UserError):
    """Its message never quotes a URL, a request or a reply, since any of them can hold a secret."""

    def __init__(self, message: str, *, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.is_refusal = 300 <= status < 500 and status not in _MAY_PASS
        """Whether the same request would get the same answer a moment later."""


def problem_of(error: Exception) -> str:
    """Of an unexpected error it gives only the kind, since a library's message can quote a secret."""
    return str(error) if isinstance(error, UserError) else f"It raised {type(error).__name__}."
