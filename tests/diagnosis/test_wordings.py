"""Wordings of other clouds, wrappers and versions, which name no code that the common ones have."""

import pytest

from tests.support.diagnosis import diagnose, hazard_kinds

POT = "\n  with kiln_pot.a,\n"
PROVIDER_BLOCK = '\n  on main.tf line 2, in provider "kiln":\n'


@pytest.mark.parametrize(
    "log",
    [
        "Error: the shelf is full\nOPC request ID: 1A/2B",
        "* kiln_pot.a: Zone z does not have enough resources available",
        f"Error: associating the lid: it is too small{POT}",
        "kiln_pot.a: Creating...\nError: error creating pot: gave up",
    ],
)
def test_a_refusal_needs_no_http_wording(log):
    assert diagnose(log).cause == "cloud_api_error"


def test_an_attempt_with_no_resource_at_work_is_not_laid_on_the_cloud():
    assert diagnose("Error: error creating the cache: gave up").cause == "unknown"


@pytest.mark.parametrize(
    "error",
    [
        f'The role "potter" cannot be assumed.{PROVIDER_BLOCK}',
        f"Error building AzureRM Client: no profile{PROVIDER_BLOCK}",
        f"building account: AADSTS700016: no such application{PROVIDER_BLOCK}",
        f"the server has asked for the client to provide credentials{POT}",
        f"Kubernetes cluster unreachable{POT}",
        f"reading pot: read tcp 10.0.0.1:5->10.0.0.2:443: read: operation timed out{POT}",
        f"login: exec: executable kilnctl not found{POT}",
        f"creating Pot: status code: 407{POT}",
        f'Get "https://kiln.test": Proxy Authentication Required{POT}',
    ],
)
def test_a_providers_failed_login_or_connection_is_the_environments_and_gets_no_guess(error):
    verdict = diagnose(f"Error: {error}")
    assert (verdict.cause, verdict.advice) == ("environment_error", [])
    assert verdict.summary.startswith("Nothing died.")


@pytest.mark.parametrize(
    "log",
    [
        "[wrapper] 2020/05/04 08:00:00 fork/exec /opt/bin/tofu: exec format error",
        'ERRO[0000] exec: "terraform": executable file not found in $PATH',
    ],
)
def test_a_core_that_cannot_be_started_is_the_environments(log):
    verdict = diagnose(log)
    assert (verdict.cause, "Install" in verdict.advice[0]) == ("environment_error", True)


def test_a_login_that_the_cloud_refused_stays_a_refusal():
    error = f"Error: Cannot assume IAM Role: api error AccessDenied: not for you{PROVIDER_BLOCK}"
    assert diagnose(error).cause == "cloud_api_error"


def test_an_old_interpolation_error_is_the_configurations():
    log = "* kiln_pot.a[3]: index 3 out of range for list lids (max 2) in:\n\n${lids[count.index]}\n"
    assert diagnose(log).cause == "config_error"


def test_an_old_validation_that_lost_its_plugin_is_a_vanished_provider():
    verdict = diagnose(
        "2019/05/04 08:00:00 [ERROR] root: eval: *terraform.EvalValidateResource, "
        "err: Warnings: []. Errors: [unexpected EOF]\n"
    )
    assert (verdict.cause, verdict.victim.role) == ("vanished", "provider")


def test_an_old_lock_left_after_a_good_apply_is_reported():
    verdict = diagnose(
        "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n\n"
        "Error releasing the state lock!\n\nError message: the lease is gone\n"
    )
    assert (verdict.cause, hazard_kinds(verdict)) == ("state_lock", ["state_lock"])


@pytest.mark.parametrize(
    "error",
    [
        f"Error: Unable to Upgrade Resource State{POT}This is always an issue with the Terraform\nProvider.",
        f"Error: Value Conversion Error{POT}This is always an error in the provider.",
        f"Error: Invalid Provider Response{POT}This is always a bug in the provider implementation.",
    ],
)
def test_an_error_that_the_framework_lays_on_the_provider_is_a_plugin_error(error):
    verdict = diagnose(error)
    assert (verdict.cause, "provider's tracker" in verdict.advice[0]) == ("plugin_error", True)


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        ('Error: Failed to load "pots.plan" as a plan file', "plan -out"),
        ("Error: Failed to read variables file", "is in the job's folder"),
        ("Error handling -chdir option: chdir pots: no such file or directory", "is in the job's folder"),
        ('Error: Currently selected workspace "pots" does not exist', "workspace list"),
        ("Error: Failed to select workspace: EOF", "workspace list"),
        ("Error: Unsupported state file format", "damaged"),
    ],
)
def test_a_missing_file_or_workspace_is_the_environments(log, advice):
    verdict = diagnose(log)
    assert (verdict.cause, advice in verdict.advice[0]) == ("environment_error", True)


def test_a_fence_before_a_pasted_trace_is_not_its_message():
    verdict = diagnose(
        "!!!!!!!!!!!! TERRAFORM CRASH !!!!!!!!!!!!\n```text\nthe pot has no shelf\ngoroutine 7 [running]:\n"
        "github.com/hashicorp/terraform/internal/logging.PanicHandler()\n"
    )
    assert verdict.panic.message == "the pot has no shelf"
