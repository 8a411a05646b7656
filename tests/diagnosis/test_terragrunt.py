"""Each unit is a run of its own, and Terragrunt has errors of its own."""

import subprocess

import pytest

from tests.support import toolchain, workspace
from tests.support.diagnosis import diagnose
from tfcoroner.outlets.text.terminal import render_verdict

BEGUN = "kiln_pot.a: Creating..."
DONE = f"{BEGUN}\nkiln_pot.a: Creation complete after 1s [id=1]\nApply complete! Resources: 1 added."
REFUSED = "╷\n│ Error: creating Pot: api error PotLimitExceeded: no more\n│\n│   with kiln_pot.a,\n╵"
LOST = "╷\n│ Error: Plugin did not respond\n│\n│   with kiln_pot.a,\n╵"
NO_OUTPUTS = "./db/terragrunt.hcl is a dependency of ./app/terragrunt.hcl but detected no outputs."


def of_unit(unit, out, error=""):
    lines = [("STDOUT", line) for line in out.splitlines()] + [
        ("STDERR", line) for line in error.splitlines()
    ]
    return "".join(f"10:00:00.123 {pipe} [{unit}] terraform: {line}\n" for pipe, line in lines)


def reported(error):
    return f"10:00:01.123 ERROR  Run failed: error occurred:\n\n* {error}\n\n"


def causes(verdict):
    return [(unit.unit, unit.cause) for unit in verdict.units]


def test_the_worst_unit_is_the_verdict_and_the_others_are_shown():
    verdict = diagnose(of_unit("a", BEGUN, REFUSED) + of_unit("b", DONE) + of_unit("c", BEGUN, LOST))
    assert causes(verdict) == [("c", "vanished"), ("a", "cloud_api_error")]
    assert verdict.summary == verdict.units[0].summary
    assert verdict.summary.startswith("Unit c: ")
    assert "Also      - Unit a: Nothing died. While creating" in render_verdict(verdict, colour=False)


def test_units_that_all_succeed_are_a_success():
    assert diagnose(of_unit("a", DONE) + of_unit("b", DONE)).cause == "none"


def test_a_cancel_reaches_only_the_units_that_were_at_work():
    log = of_unit("a", BEGUN) + of_unit("b", DONE) + of_unit("c", BEGUN, REFUSED)
    verdict = diagnose(log + "##[error]The operation was canceled.\n")
    assert sorted(causes(verdict)) == [("a", "interrupted"), ("c", "cloud_api_error")]


def test_a_kernel_log_explains_a_death_and_no_other_failure():
    kill = "[ 12.000001] Out of memory: Killed process 41 (terraform-provi) total-vm:900kB, anon-rss:800kB\n"
    verdict = diagnose(of_unit("a", BEGUN, REFUSED) + of_unit("b", BEGUN, LOST), kill)
    assert causes(verdict) == [("b", "oom_kill"), ("a", "cloud_api_error")]


@pytest.mark.parametrize(
    ("log", "cause", "words"),
    [
        (reported(NO_OUTPUTS), "config_error", "mock_outputs"),
        (f"[terragrunt] 2020/01/15 15:54:07 {NO_OUTPUTS}\n", "config_error", "mock_outputs"),
        (of_unit("a", DONE) + of_unit("b", DONE) + reported(NO_OUTPUTS), "config_error", "mock_outputs"),
        (
            "ERRO[0001] app/terragrunt.hcl:4,10-15: Unknown variable; None is named x.\n",
            "config_error",
            "hcl line 4",
        ),
        (reported("Module a has finished with an error: exit status 126"), "environment_error", "executed"),
        (reported("dial tcp: lookup git.example: no such host"), "environment_error", "DNS"),
        (
            f"{DONE}\n10:00:01.123 ERROR  Error running hook fire with message: exit status 3\n",
            "unknown",
            "hook's",
        ),
        (reported("the glaze is odd"), "unknown", "the glaze is odd"),
        (f"{DONE}\n10:00:01.123 ERROR  the glaze is odd\n", "none", ""),
        (of_unit("a", BEGUN, REFUSED) + reported("the glaze is odd"), "cloud_api_error", "PotLimitExceeded"),
    ],
)
def test_terragrunts_own_error_counts_when_core_has_none(log, cause, words):
    verdict = diagnose(log)
    assert verdict.cause == cause
    assert words in " ".join([verdict.summary, *verdict.advice])


@pytest.mark.full
@pytest.mark.parametrize("log_format", ["pretty", "key-value", "json"])
def test_real_units_that_fail_in_their_own_ways(tmp_path, log_format):
    units = {
        "good": workspace.HEALTHY,
        "odd": 'output "a" { value = var.b }',
        "lost": workspace.PROVIDER_PANIC,
    }
    for name, config in units.items():
        workspace.Workspace(tmp_path / name, config, init=False)
        (tmp_path / name / "terragrunt.hcl").touch()
    root = workspace.Workspace(tmp_path, "", toolchain.terragrunt(), init=False)
    root.env |= {
        "TG_TF_PATH": str(toolchain.terraform()),
        "TG_NON_INTERACTIVE": "true",
        "TG_LOG_FORMAT": log_format,
        "TF_CLI_ARGS_init": f"-plugin-dir={toolchain.plugin_dir()}",
    }
    together = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    log = root.run("run", "--all", "apply", **together).stdout
    verdict = diagnose(log)
    assert causes(verdict) == [("lost", "panic"), ("odd", "config_error")], log
    assert (verdict.victim.provider, verdict.collateral_errors) == ("random", 1)
