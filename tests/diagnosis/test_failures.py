"""An ordinary failure is quoted whole, and gets only the advice that follows from its structure."""

import pytest

from tests.support.diagnosis import diagnose
from tfcoroner.diagnosis.wording.shorten import shorten
from tfcoroner.outlets.text.terminal import render_verdict

REPLIES = [
    "googleapi: Error 403: Quota 'POTS' exceeded, forbidden",
    "googleapi: Error 403: Kiln API has not been used in project 7",
    "InvalidParameter: 1 validation error(s) found.",
    'kiln.PotsClient#Create: Failure: StatusCode=400 Code="InUseShelf"',
    "rpc error: code = Unavailable desc = the service is down",
    "001234 (42501): Insufficient privileges",
    "500-InternalError, Out of host capacity.",
    "404-NotAuthorizedOrNotFound, no kiln",
    "400 Lid does not fit.",
    "api error Throttling: Rate exceeded",
]


def error(text, address="kiln_pot.a"):
    return f"╷\n│ Error: {text}\n│\n│   with {address},\n╵\n"


def listed(verdict):
    return [(one.address, one.text, one.count) for one in verdict.errors]


@pytest.mark.parametrize("reply", REPLIES)
def test_a_reply_is_quoted_and_no_remedy_is_guessed_from_it(reply):
    verdict = diagnose(error(f"making the pot: {reply}"))
    assert (verdict.cause, verdict.layer, verdict.certainty) == ("cloud_api_error", "cloud", "proven")
    assert verdict.summary.startswith("Nothing died. For kiln_pot.a, a call failed. Provider kiln said:")
    assert (listed(verdict), verdict.advice) == ([("kiln_pot.a", f"making the pot: {reply}", 1)], [])


@pytest.mark.parametrize(
    ("work", "reply", "words"),
    [
        ("Creating...", "api error AccessDenied: no", ["tainted"]),
        ("Destroying... [id=1]", "api error DependencyViolation: no", ["still in the state"]),
        ("Modifying... [id=1]", "api error AccessDenied: no", []),
        ("Creating...", "422 Name is already taken", ["terraform import kiln_pot.a ID"]),
        ("Creating...", "api error InvalidPot.Duplicate: no", ["terraform import kiln_pot.a ID"]),
        ("Creating...", "409 Conflict: the name pot is already in use", ["terraform import kiln_pot.a ID"]),
        ("Creating...", "api error InvalidInput: Duplicate tag keys found", ["tainted"]),
        ("Creating...", "api error InvalidInput: address 10.0.0.1 is already in use", ["tainted"]),
        ("Modifying... [id=1]", "api error PotAlreadyExists: no", []),
        ("Creating...", "timeout while waiting for state to become 'HOT'", ["timeout", "tainted"]),
    ],
)
def test_what_was_being_done_chooses_the_advice(work, reply, words):
    advice = diagnose(f"kiln_pot.a: {work}\n" + error(reply)).advice
    assert all(part in step for part, step in zip(words, advice, strict=True))


def test_a_resources_name_is_no_word_of_the_reply():
    assert diagnose(error("reading Pot (duplicate): api error AccessDenied: no")).advice == []


def test_each_distinct_error_is_listed_once_with_its_count():
    cold = "".join(error(f"it is cold, RequestID: {n}", f"kiln_pot.a[{n}]") for n in range(50))
    others = "".join(error(f"lid {n} is cracked", "kiln_lid.b") for n in range(30))
    log = cold + others + error("it is cold, RequestID: 7", "kiln_pot.c")
    for verdict in diagnose(log), diagnose(log, log):
        assert listed(verdict) == [
            ("kiln_pot.a", "it is cold, RequestID: 0", 50),
            *(("kiln_lid.b", f"lid {n} is cracked", 1) for n in range(30)),
            ("kiln_pot.c", "it is cold, RequestID: 7", 1),
        ]
    text = render_verdict(verdict, colour=False)
    assert "- kiln_pot.a: it is cold, RequestID: 0 (50 times)" in text
    assert "- kiln_lid.b: lid 29 is cracked" in text


def test_a_list_of_errors_that_is_cut_says_so():
    verdict = diagnose("".join(error(f"lid {n} is cracked") for n in range(250)))
    assert (len(verdict.errors), [item.what for item in verdict.missing]) == (200, ["errors"])


def test_an_error_too_long_for_the_summary_is_whole_in_the_list():
    verdict = shorten(diagnose(error("it failed\n│ " + "very " * 300 + "\n│ " + "much " * 300 + "indeed")))
    assert "indeed" not in verdict.summary
    assert "indeed" in render_verdict(verdict, colour=False)


def test_a_lone_error_is_printed_once_and_the_advice_comes_before_the_details():
    text = render_verdict(diagnose("kiln_pot.a: Creating...\n" + error("it is cold")), colour=False)
    assert "Errors" not in text
    assert text.index("Nothing died") < text.index("Next") < text.index("Cause")


def test_a_death_lists_the_other_errors_and_only_counts_those_of_the_lost_plugin():
    verdict = diagnose(error("it is cold") + error("Plugin did not respond", "kiln_pot.b"))
    assert (verdict.cause, verdict.collateral_errors) == ("vanished", 1)
    assert listed(verdict) == [("kiln_pot.a", "it is cold", 1)]


def test_a_run_that_succeeds_lists_no_error_of_another_programs():
    assert diagnose("Error: ENOENT: no such file\nApply complete! Resources: 1 added.\n").errors == []


def test_a_controllers_own_transport_hides_no_error_of_cores():
    relayed = "plan failed, error running Plan: rpc error: code = Internal desc = "
    assert diagnose(f"{relayed}failed to upload state: the shelf is full\n").cause == "state_not_saved"
    assert diagnose(f"{relayed}Plugin did not respond\n").victim is None
