"""A redactor that recalls its last results gives what a fresh one gives."""

from tfcoroner.model.incident import Run
from tfcoroner.redaction.redactor import RecallingRedactor, Redactor

SECRETS = {"planted-value": "KEY"}


def test_old_and_new_text_are_both_redacted_and_only_the_latest_is_kept():
    first = RecallingRedactor(SECRETS, {})
    first.struct(Run(directory="a/planted-value", workspace="gone"))
    later = Run(directory="a/planted-value", pod="planted-value-1", command_line=["-var", "a=in-a-flag"])
    second = RecallingRedactor(SECRETS, first.results)
    assert second.struct(later) == Redactor(SECRETS).struct(later) != later
    assert "gone" not in second.results
