"""`diagnose` quotes what a process last logged before it died."""

import json

import pytest

from tests.support.diagnosis import diagnose

STAMP = "2026-03-01T10:00:00.000Z"
LOST = "Error: Plugin did not respond\n\n  with kiln_pot.a,\n\n"


def record(text, level="DEBUG"):
    return f"{STAMP} [{level}] {text}\n"


def said(text, name="kiln", level="DEBUG"):
    return record(f"provider.terraform-provider-{name}_v2.0.1: {text}", level)


def started(name="kiln", pid=9):
    return record(f"provider: plugin started: path=/plugins/terraform-provider-{name}_v2.0.1 pid={pid}")


BEGUN = record("Terraform version: 1.9.5", "INFO") + started() + started("loom", 10)
KILLED = record(
    "provider: plugin process exited: plugin=/plugins/terraform-provider-kiln_v2.0.1 id=9 "
    'error="signal: killed"',
    "ERROR",
)
NOISE = said("Calling provider defined Resource Create", level="TRACE") + said("all is well here", "loom")


def test_a_dead_providers_own_lines_are_found_behind_those_of_others():
    own = said("firing the pot") + said("2026/03/01 10:00:00 [WARN] rate limit, sleeping 30s") * 3
    verdict = diagnose(BEGUN + own + NOISE * 3000 + KILLED + said("an alias goes on"), LOST)
    assert verdict.summary.endswith(
        'Provider kiln last logged "rate limit, sleeping 30s", and before that "firing the pot".'
    )
    assert [(line.line, line.text) for line in verdict.evidence[-1:]] == [(4, "firing the pot")]


def test_a_paste_needs_no_line_of_the_plugins_start_or_end():
    assert 'kiln last logged "rate limit, sleeping"' in diagnose(said("rate limit, sleeping") + LOST).summary


def test_a_log_in_json_reads_the_same():
    fields = {
        "@level": "warn",
        "@message": "rate limit, sleeping",
        "@module": "provider.terraform-provider-kiln_v2.0.1",
    }
    line = json.dumps(fields, separators=(",", ":")) + "\n"
    assert 'kiln last logged "rate limit, sleeping"' in diagnose(BEGUN + line + KILLED, LOST).summary


@pytest.mark.parametrize(
    "end",
    ["", record("terraform: Stop called, initiating interrupt sequence", "WARN")],
    ids=["cut", "cancelled"],
)
def test_a_run_that_was_stopped_shows_what_its_provider_was_doing(end):
    verdict = diagnose(BEGUN + NOISE + said("rate limit, sleeping") + end)
    assert verdict.summary.endswith('Provider kiln last logged "rate limit, sleeping".')


def test_a_dead_cores_last_record_is_quoted():
    log = BEGUN + record('vertex "kiln_pot.a": starting visit', "TRACE")
    verdict = diagnose(log + "a.sh: line 3: 41 Killed  terraform plan\n[INFO] the build goes on\n")
    assert verdict.summary.endswith('Terraform last logged "vertex "kiln_pot.a": starting visit".')


@pytest.mark.parametrize(
    "text",
    [
        "HTTP Request Sent: http.request.body=Password=planted tf_rpc=Apply",
        'Creating pot with {Password: "planted"}',
        'Setting the password to "planted"',
        "Sending body <Password>planted</Password>",
        "Marking planted as unknown: @module=sdk.framework",
        "X-Api-Key: planted",
        "Authorization: Basic planted",
        "  Password: planted,",
        '  "password": "planted"',
        "planted",
    ],
)
def test_no_value_of_a_debug_line_is_quoted(text):
    verdict = diagnose(BEGUN + said("firing the pot") + said(text) + KILLED, LOST)
    assert "firing the pot" in verdict.summary
    assert "planted" not in repr(verdict)


def test_the_words_of_an_earlier_process_are_not_quoted():
    assert (
        "last logged" not in diagnose(BEGUN + said("the schema is sent") + started() + KILLED, LOST).summary
    )


@pytest.mark.parametrize(
    "words",
    [
        "/plugins/terraform-provider-kiln_v2.0.1: /lib64/libc.so.6: version `GLIBC_2.32' not found",
        "Error relocating /plugins/kiln: __vfprintf_chk: symbol not found",
        "Error loading shared library libresolv.so.2: No such file or directory",
    ],
)
def test_the_loaders_words_show_a_failed_start_without_the_output(words):
    verdict = diagnose(BEGUN + said(words) + KILLED.replace("signal: killed", "exit status 127"))
    assert (verdict.cause, verdict.victim.provider) == ("start_failure", "kiln")
    assert "lacks a library" in verdict.advice[0]


def test_what_core_logs_about_its_plugins_is_its_own():
    log = BEGUN + record("provider: waiting for RPC address: path=/plugins/planted")
    verdict = diagnose(log + "a.sh: line 3: 41 Killed  terraform plan\n")
    assert verdict.summary.endswith('Terraform last logged "provider: waiting for RPC address".')


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ("created by example.com/kiln.(*Oven).Fire in goroutine 7", "it crashed"),
        ("created by a user", "memory"),
    ],
)
def test_the_end_of_a_stack_puts_a_crash_before_memory(last, reason):
    assert diagnose(said(last) + LOST).advice[0].startswith(f"Most likely, {reason}")
