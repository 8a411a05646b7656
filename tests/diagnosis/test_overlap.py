from tests.support.diagnosis import decide
from tfcoroner.logs.scan import scan_log

LOST_IN_A_CALL = "kiln_pot.a: Creating...\n\nError: Plugin did not respond\n"


def test_a_resource_that_two_logs_tell_of_is_named_once():
    [hazard] = decide([scan_log([LOST_IN_A_CALL], file=name) for name in "ab"]).hazards
    assert hazard.text.startswith("kiln_pot.a may exist")
    assert "import kiln_pot.a ID" in hazard.text
