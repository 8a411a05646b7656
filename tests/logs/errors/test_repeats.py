"""A flood of one-line errors is counted in bulk, and hides nothing that stands in it."""

import pytest

from tests.diagnosis.test_cases import read_line_by_line
from tests.support.diagnosis import decide, diagnose
from tfcoroner.logs.errors import problems
from tfcoroner.logs.outline.outliner import outline
from tfcoroner.logs.scan import scan_log

FORMS = (
    "Error: creating thing-{0} (i-{0:x}f): access denied\n",
    "2026-03-01T10:00:00.1234567Z Error: creating thing {0}: denied\n2026-03-01T10:00:00.1234567Z \n",
    "[app] Error: Unsupported attribute\n",
    "Error: rpc error: code = Unavailable desc = transport is closing\n\n",
)


def flood(form, count=400):
    return "".join(map(form.format, range(count)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "other",
    [
        "",
        "Error: Failed to save state\n",
        "Error: write a.zip: no space left on device\n",
        "Error: creating thing-1 (i-1f): access denied\n\n  with a_b.c,\nalready exists\n",
        "Error: Terraform exited with code 137.\n",
        "Apply complete! Resources: 0 added, 0 changed, 0 destroyed.\n",
    ],
)
def test_a_flood_gives_what_reading_each_line_gives(form, other):
    text = f"a_b.c: Creating...\n{flood(form)}{other}{flood(form, 20)}"
    fast, slow = scan_log([text], file="a"), read_line_by_line(text, "a")
    assert [[run.errors for run in lane] for lane in fast.lanes] == [
        [run.errors for run in lane] for lane in slow.lanes
    ]
    assert decide([fast]) == decide([slow])
    assert diagnose("".join(outline([text]))).cause == decide([slow]).cause


@pytest.mark.parametrize("form", FORMS)
def test_few_of_a_flood_are_read_and_the_outline_counts_the_rest(form, monkeypatch):
    read, read_error = [], problems.read_error
    monkeypatch.setattr(problems, "read_error", lambda *one, **how: read.append(1) or read_error(*one, **how))
    kept = "".join(outline([flood(form, 500)]))
    assert len(read) < problems.MAX_READ_IN_FULL + 5
    assert f"[tfcoroner: {500 - len(read)} lines left out]" in kept
