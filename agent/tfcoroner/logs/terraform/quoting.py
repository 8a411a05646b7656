"""Tells a death from words about one, where an error has no box to show where it ends.

With -no-color, what a provider's error or a provisioner's output holds stands at the margin, just as core's
own lines do. A server's panic, or a whole failed run of another Terraform, may be among it.
"""

from tfcoroner.logs.errors.core_list import find_heading
from tfcoroner.logs.errors.diagnostic import Diagnostic
from tfcoroner.logs.errors.provider import PROGRAM_FAILED
from tfcoroner.logs.errors.replies import holds_a_reply
from tfcoroner.logs.facts import RunFacts
from tfcoroner.logs.syntax.patterns import compiled

# Core quotes only the last 8 KiB of a command's output.
MAX_PROGRAM_OUTPUT = 9000
_ENDS_A_RUN = ("vanished", "start_failure", "interrupted")


class Quoting:
    """Follows the errors of one stream."""

    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self._program_room = 0
        self._providers_error: Diagnostic | None = None
        self._suspect: Diagnostic | None = None
        self._last_blank = 0
        self._suspect_is_set_apart = True

    @property
    def has_begun(self) -> bool:
        return bool(self._program_room or self._providers_error)

    @property
    def in_program_output(self) -> bool:
        return self._program_room > 0 and not self._suspect_is_real()

    @property
    def is_on(self) -> bool:
        """Whether a trace or an interrupt that begins here is only quoted.

        Core prints a plugin's trace after its errors, and one of those says that the plugin was lost.
        """
        if not self.has_begun or self._facts.errors.collateral_count:
            return False
        return (self._program_room > 0 or self._provider_is_speaking()) and not self._suspect_is_real()

    def error_began(self, error: Diagnostic, number: int, *, has_heading: bool) -> None:
        if error.boxed:
            self.end()
            return
        heading = find_heading(error.summary)
        if (heading and heading.kind == "provisioner") or compiled(PROGRAM_FAILED).match(error.summary):
            self._program_room = MAX_PROGRAM_OUTPUT
        elif heading and heading.cause in _ENDS_A_RUN:
            self._suspect = error if self.is_on else None
            # Core puts a blank line before each error, though some wrappers and pastes drop them all.
            self._suspect_is_set_apart = self._last_blank in (0, number - 1)
        elif heading:
            self._providers_error = None
        elif has_heading and not self._provider_is_speaking():
            self._providers_error = error

    def error_ended(self, error: Diagnostic) -> None:
        if error is self._suspect:
            error.is_quoted = not self._suspect_is_real()
            self._suspect = None
            if not error.is_quoted:
                self.end()

    def blank_passed(self, number: int) -> None:
        self._last_blank = number

    def line_passed(self, text: str) -> None:
        self._program_room = max(0, self._program_room - len(text))

    def work_resumed(self) -> None:
        self._providers_error = None

    def end(self) -> None:
        self._program_room, self._providers_error = 0, None

    def _provider_is_speaking(self) -> bool:
        """The address may come only after the last line of a long heading."""
        error, progress = self._providers_error, self._facts.progress
        at_work = progress.activity is not None and progress.success is None
        return error is not None and bool(
            at_work or error.address or error.block or holds_a_reply(error.summary)
        )

    def _suspect_is_real(self) -> bool:
        """Whether the open error, whose heading ends a run, has what core would print with it."""
        suspect = self._suspect
        if suspect is None:
            return False
        if self._program_room:
            return suspect.address in self._facts.progress.in_flight
        if suspect.address or suspect.place:
            is_in_its_heading = self._providers_error is not None and self._providers_error.is_bare
            return self._suspect_is_set_apart or not is_in_its_heading
        if any("GRPCProvi" in line.text for line in suspect.body):
            return self._suspect_is_set_apart
        # Up to 0.14, core printed a lost connection's error alone.
        heading = find_heading(suspect.summary)
        is_old = self._providers_error is not None and not self._providers_error.is_modern
        return heading is not None and (heading.kind == "raw" and is_old)
