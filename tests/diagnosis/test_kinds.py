"""Errors whose words could be taken for another cause's."""

import pytest

from tests.support.diagnosis import diagnose

POT = "\n  with kiln_pot.a,\n"
BLOCK = '\n  on main.tf line 2, in provider "kiln":\n'
AT_WORK = "kiln_pot.a: Creating...\n"


@pytest.mark.parametrize(
    ("error", "cause", "advice"),
    [
        ("Missing required provider configuration", "config_error", "validate"),
        ("Resource instance cannot be destroyed", "config_error", "prevent_destroy"),
        ("Removed resource still exists", "config_error", "validate"),
        ("Module output not supported in static context", "config_error", "validate"),
        ("Error downloading modules: module pots: names must be unique", "config_error", "validate"),
        ('Error asking for user input: missing required value for "glaze"', "config_error", "TF_VAR"),
        ("Failed to parse command-line flags", "config_error", "TF_CLI_ARGS"),
        ('Workspace "pots" already exists', "environment_error", "workspace list"),
        ("Insufficient rights to generate a plan", "environment_error", "credentials"),
        ("Invalid response from remote module registry", "environment_error", "module's source"),
        ("Module version requirements have changed", "environment_error", "init"),
        ("Resource instance managed by newer provider version", "environment_error", "newer provider"),
        (f"Invalid resource instance data in state{POT}", "environment_error", "Another version"),
        (f"unexpected state 'CRACKED', wanted target 'FIRED'{POT}", "cloud_api_error", "own events"),
        ("Error saving current state", "state_not_saved", "Do not apply again"),
        ("Module installation was interrupted", "interrupted", "who stopped it"),
        ('unsupported plugin protocol "netrpc"', "plugin_protocol", "one protocol"),
        ("Provider returned no identity after upgrade", "plugin_error", "tracker"),
        ('Invalid address to set: []string{"lid"}', "plugin_error", "tracker"),
        ("kiln_pot.a: diffs didn't match during apply.", "plugin_error", "tracker"),
        (f"expected length of glaze to be short{POT}", "config_error", "provider kiln"),
        (f'glaze ("Red") can only be lower case{POT}', "config_error", "provider kiln"),
    ],
)
def test_a_heading_gets_its_own_cause_and_advice(error, cause, advice):
    verdict = diagnose(f"Error: {error}")
    assert (verdict.cause, verdict.certainty, advice in verdict.advice[0]) == (cause, "proven", True)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"Error: no matching Pot found{POT}", "cloud_api_error"),
        (f"Error: starting up{BLOCK}unable to authenticate the potter", "config_error"),
        (f'Error: no matches for kind "Pot"{POT}', "cloud_api_error"),
        (f"Error: cannot re-use a name that is still in use{POT}", "cloud_api_error"),
        (f"Error: Too many requests{POT}", "cloud_api_error"),
        (f"Error: shelf/pot failed to update the lid{POT}", "cloud_api_error"),
        (f'Error: The shelf "top" does not exist{POT}', "cloud_api_error"),
        (f'Error: Post "https://kiln.example/pots": EOF{POT}', "environment_error"),
        (f'Error: either "lid" or "cork" must be set{POT}', "config_error"),
        ("Apply complete! Resources: 1 added.\nError: chat: 403 Forbidden", "cloud_api_error"),
        (f"Error: error glazing the pot: it is wet{POT}", "cloud_api_error"),
        (f"{AT_WORK}Error: Invalid firing{POT}", "cloud_api_error"),
    ],
)
def test_words_that_only_suggest_a_cause_give_an_inferred_one(log, cause):
    verdict = diagnose(log)
    assert (verdict.cause, verdict.certainty) == (cause, "inferred")


@pytest.mark.parametrize("heading", ["creating the file: bad mode", "the file already exists"])
def test_a_provider_that_calls_no_api_is_never_refused(heading):
    assert diagnose(f"Error: {heading}\n  with local_file.a,\n").cause == "unknown"


@pytest.mark.parametrize(
    ("error", "old", "modern"),
    [
        (
            "rpc error: code = Unavailable desc = dial tcp: connection refused",
            "vanished",
            "environment_error",
        ),
        ("rpc error: code = Internal desc = the kiln is cold", "plugin_error", "cloud_api_error"),
        ("unexpected EOF", "vanished", "cloud_api_error"),
    ],
)
def test_a_raw_grpc_error_is_cores_only_before_0_15(error, old, modern):
    assert (diagnose(f"Error: {error}").cause, diagnose(f"Error: {error}{POT}").cause) == (old, modern)


def test_a_schema_too_large_for_grpc_is_no_clouds_quota():
    error = 'Failed to retrieve schema from provider "kiln": rpc error: code = ResourceExhausted desc = big'
    assert diagnose(f"Error: {error}").cause == "plugin_error"


def test_a_later_commands_trouble_does_not_outweigh_a_refusal():
    log = f"Error: creating pot: api error PotInUse: hot{POT}\nnotify: Could not resolve host chat\n"
    assert diagnose(log).cause == "cloud_api_error"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Successfully moved 2 object(s).", "none"),
        ('+ alerts = ["it failed to instantiate provider"]\nNo changes. All is well.', "none"),
        ('* provider.kiln: version = "~> 1.0"\nTerraform has been successfully initialized!', "none"),
        ("Plan: 1 to add, 0 to change, 0 to destroy.\nFailure! 0 passed, 1 failed.", "unknown"),
        ("Plan: 1 to add, 0 to change, 0 to destroy.\nci: failed to run tofu: exit status 1", "unknown"),
    ],
)
def test_the_last_word_says_whether_it_failed(log, cause):
    assert diagnose(log).cause == cause


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ('Provider "kiln" not available for installation.', "plugin_not_installed"),
        ('No provider "kiln" plugins meet the constraint "9".', "plugin_not_installed"),
        ('Could not download module "pots" (pots.tf:1)', "environment_error"),
        ("##[error]Error: spawn /opt/tofu ENOENT", "environment_error"),
        ("Registry service unreachable.", "environment_error"),
        (
            "Error configuring: 1 error(s) occurred:\n\n* plugin exited before we could connect",
            "start_failure",
        ),
        (
            'running "terraform init" in "/pots": Error loading configuration: Unknown root level key',
            "config_error",
        ),
    ],
)
def test_an_old_error_needs_no_heading(log, cause):
    assert diagnose(log).cause == cause


def test_a_providers_own_error_counts_more_than_cores_call_for_a_block():
    log = (
        'Error: Invalid provider configuration\nProvider "kiln" requires explicit configuration.\n'
        "Error: logging in: 401 Unauthorized\n"
    )
    assert diagnose(log).cause == "cloud_api_error"
