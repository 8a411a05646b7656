"""Errors that resemble another fault, whose blame or advice would be false for them."""

import pytest

from tests.support.diagnosis import diagnose, hazard_kinds

POT = "\n\n  with kiln_pot.a,\n"
SCHEMAS = "Error: Failed to load plugin schemas\n\nError while loading schemas for plugin components: "
INSTALL = "Error: Failed to install provider\n\nError while installing acme/kiln v1.0.0: "
WAIT = "Error: waiting for Pot (a) to be fired: "
PERSIST = "Error: Failed to persist state to backend\n\nThe state has been written to errored.tfstate.\n"
LOST = "Error: rpc error: code = Unavailable desc = transport is closing\n"
USAGE = "Usage: terraform init [options]\n"


@pytest.mark.parametrize(
    ("log", "cause", "certainty", "advice"),
    [
        (
            f'{SCHEMAS}failed to instantiate provisioner "fire" to obtain schema: '
            'unavailable provisioner "fire"',
            "config_error",
            "proven",
            "provisioner's name",
        ),
        (
            f'{SCHEMAS}failed to instantiate provider "kiln.test/acme/kiln" to obtain schema: '
            "could not find executable file starting with terraform-provider-kiln",
            "start_failure",
            "proven",
            "dev_overrides",
        ),
        (f'{WAIT}Code="Cracked" Message="Too hot."{POT}', "cloud_api_error", "proven", "own events"),
        (
            "Error: Failed to read module directory\n\nModule directory .terraform/modules/pots/lid is gone.",
            "environment_error",
            "inferred",
            "module's source",
        ),
        ("Error: Failed to get existing workspaces: odd", "environment_error", "inferred", "backend's"),
        ("fork/exec /bin/tofu: exec format error", "environment_error", "proven", "another platform"),
        ("fork/exec /bin/tofu: permission denied", "environment_error", "proven", "mode"),
        ("fork/exec /bin/tofu: no such file or directory", "environment_error", "proven", "PATH"),
        (
            "Encountered the following errors:\nFound a dependency cycle between modules: a -> b -> a",
            "config_error",
            "proven",
            "Terragrunt's",
        ),
        (f"{USAGE}Error: Process completed with exit code 1.", "config_error", "inferred", "arguments"),
    ],
)
def test_the_blame_and_the_advice_fit(log, cause, certainty, advice):
    verdict = diagnose(f"{log}\n")
    assert (verdict.cause, verdict.certainty) == (cause, certainty)
    assert advice in verdict.advice[0]


def test_usage_with_no_failure_is_no_error():
    assert diagnose(USAGE).cause == "unknown"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"{WAIT}StatusCode: 400, no such shelf{POT}", "cloud_api_error"),
        (f"{INSTALL}503 Service Unavailable", "plugin_not_installed"),
        (f"{INSTALL}404 Not Found", "plugin_not_installed"),
        ('Error: Could not download module "pots": bad response code: 502', "environment_error"),
        ("Error: Failed to get existing workspaces: api error AccessDenied: no", "cloud_api_error"),
    ],
)
def test_a_servers_answer_takes_away_the_advice_of_its_heading(log, cause):
    verdict = diagnose(f"{log}\n")
    assert (verdict.cause, verdict.certainty, verdict.advice) == (cause, "proven", [])


def test_an_unsaved_state_is_shown_with_its_reason_from_the_error_before():
    why = "Error: Failed to save state\n\nError saving state: ExpiredToken: too old\n\n"
    verdict = diagnose(why + PERSIST)
    assert "errored.tfstate" in verdict.summary
    assert "ExpiredToken: too old" in verdict.errors[0].text


def test_an_old_cores_unlock_error_is_no_part_of_the_error_before():
    verdict = diagnose(f"{PERSIST}\nError releasing the state lock!\n\nError message: the table is away\n")
    assert "table" not in verdict.summary
    assert set(hazard_kinds(verdict)) == {"state_behind", "state_lock"}


def test_a_loss_in_an_unknown_call_is_not_called_safe():
    assert diagnose(LOST).recovery.retry == "unknown"
