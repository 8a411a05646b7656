"""For a log that stops short, the verdict says what the run was waiting for."""

import json

import pytest

from tests.support.diagnosis import PREFIXES, diagnose

BUSY = "kiln_pot.a: Creating...\nkiln_pot.a: Still creating... [id=planted, 59m50s elapsed]\n"
PROVISIONING = "kiln_pot.a: Provisioning with 'local-exec'...\nkiln_pot.a (local-exec): planted\n"
WAITS = (
    'dag/walk: vertex "root" is waiting for "provider[\\"acme/kiln\\"] (close)"',
    'dag/walk: vertex "kiln_lid.b" is waiting for "kiln_pot.a[\\"x\\"] (expand)"',
    'dag/walk: vertex "provider[\\"acme/kiln\\"] (close)" is waiting for "kiln_lid.b"',
) * 2


def as_text(message):
    return f"2026-03-01T10:00:00.000Z [TRACE] {message}\n"


def as_json(message):
    return json.dumps({"@level": "trace", "@message": message}, separators=(",", ":")) + "\n"


@pytest.mark.parametrize(
    ("log", "place", "reason"),
    [
        (BUSY, "It had spent 59m50s on kiln_pot.a.", "in a provider"),
        ("kiln_lid.b: Creating...\n" + BUSY, "not finished with kiln_lid.b, kiln_pot.a.", "in a provider"),
        ("kiln_pot.a: Refreshing state... [id=planted]\n", '"kiln_pot.a: Refreshing state..."', "provider"),
        ("Initializing modules...\n", '"Initializing modules..."', "fetched a module"),
        ("Initializing modules...\n- Installing acme/kiln v2.0.1...\n", "acme/kiln v2.0.1", "fetched"),
        ("kiln_pot.a: Creating...\n" + PROVISIONING, "kiln_pot.a", "in a provisioner"),
        ("kiln_lid.b: Creating...\nkiln_pot.a: Creating...\n" + PROVISIONING, "kiln_lid.b", "in a provider"),
        ("kiln_pot.a: Destroying... [id=planted]\n" + PROVISIONING, "kiln_pot.a", "in a provider"),
        ("Acquiring state lock. This may take a few moments...\n", "Acquiring state lock", "state's lock"),
        ("+ tofu plan -var a=planted\n", "with no error.", "a question"),
    ],
)
def test_the_last_step_chooses_the_likeliest_reason(log, place, reason):
    verdict = diagnose(log)
    assert verdict.cause == "unknown"
    assert place in verdict.summary
    assert "planted" not in verdict.summary
    assert verdict.advice[0].startswith("Most likely, it hung")
    assert reason in verdict.advice[0]


@pytest.mark.parametrize("prefix", ["", PREFIXES["github"], PREFIXES["compose"]])
@pytest.mark.parametrize("form", [as_text, as_json])
def test_the_graphs_waits_name_the_step_that_holds_up_the_others(form, prefix):
    verdict = diagnose("".join(prefix + form(wait) for wait in WAITS))
    assert verdict.summary.endswith('Terraform was waiting for kiln_pot.a["x"].')
    assert "in a provider" in verdict.advice[0]
    assert len(verdict.evidence) == 1


def test_the_waits_of_0_11_read_the_same():
    waits = ['vertex "root", waiting for: "kiln_pot.a"', 'vertex "kiln_pot.a", waiting for: "provider.kiln"']
    verdict = diagnose("".join(f"2018/03/01 10:00:00 [TRACE] dag/walk: {wait}\n" for wait in waits))
    assert verdict.summary.endswith("Terraform was waiting for provider.kiln.")


@pytest.mark.parametrize("form", [as_text, as_json])
@pytest.mark.parametrize("package", ["terraform", "tofu"])
def test_a_piece_of_cores_log_with_no_start_is_recognised(form, package):
    last = f"Executing graph transform *{package}.GlazeTransformer"
    verdict = diagnose(form(f"Completed graph transform *{package}.ClayTransformer") + form(last))
    assert verdict.summary.endswith(f'last logged "{last}".')
    assert "building its graph" in verdict.advice[0]


def test_another_programs_log_is_not_taken_for_cores():
    assert diagnose(as_text("Executing graph transform *loom.Weave")).summary.startswith("Nothing here")


def test_a_wait_that_has_ended_is_not_named():
    messages = [*WAITS, 'vertex "kiln_pot.a": visit complete']
    assert "was waiting" not in diagnose(BUSY + "".join(map(as_text, messages))).summary


def test_memory_is_no_suspect_when_the_kernels_log_shows_no_kill():
    assert "memory ran out" in " ".join(diagnose(BUSY).advice)
    kernel = "Mar  1 10:00:00 runner kernel: eth0: link is up\n"
    assert "memory ran out" not in " ".join(diagnose(BUSY, kernel).advice)


@pytest.mark.parametrize("ending", ["Error: Process completed with", "ERROR: Job failed:"])
def test_the_status_of_timeout_is_a_time_limit(ending):
    verdict = diagnose(f"{BUSY}{ending} exit code 124\n")
    assert (verdict.cause, verdict.certainty) == ("interrupted", "inferred")
    assert "time limit" in verdict.summary


def test_a_job_that_was_stopped_says_what_it_was_waiting_for():
    late = diagnose(BUSY + "ERROR: Job failed: execution took longer than 1h0m0s seconds\n")
    cancelled = diagnose(BUSY + "Error: The operation was canceled.\n")
    assert all("It had spent 59m50s on kiln_pot.a." in verdict.summary for verdict in (late, cancelled))
    assert ["it hung" in verdict.advice[0] for verdict in (late, cancelled)] == [True, False]


@pytest.mark.parametrize("asking", ["error asking for approval", "Error asking for confirmation"])
@pytest.mark.parametrize(("answer", "cause"), [("interrupted", "interrupted"), ("EOF", "environment_error")])
def test_a_prompt_that_takes_the_signal_is_an_interrupt_without_cores_notice(asking, answer, cause):
    assert diagnose(f"  Enter a value: \n\nError: {asking}: {answer}\n").cause == cause
