"""What a verdict says of a death: who died, the likeliest reasons, and the way round a crash."""

import pytest

from tests.support.diagnosis import diagnose
from tfcoroner.diagnosis.detect.detection import Detection, Gap
from tfcoroner.diagnosis.detect.fates import Killed
from tfcoroner.diagnosis.wording.missing import missing

AT_WORK = "kiln_pot.a: Creating...\n"
CORE = "github.com/hashicorp/terraform/internal"
SERVER = "github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema.(*GRPCProviderServer)"
OWN_FRAME = "github.com/acme/terraform-provider-kiln/kiln.fire"
LOST = "Error: Plugin did not respond\n\n  with kiln_pot.a,\n\n"
EXITED = (
    "2026-03-01T10:00:00.000Z [ERROR] provider: plugin process exited: "
    'plugin=/plugins/terraform-provider-kiln_v2.0.1 id=9 error="{}"\n'
)
NULL_STATUS = "TypeError: Cannot read properties of null (reading 'toString')\n"


def trace(*functions, start="panic: no glaze"):
    frames = "".join(f"{function}(0x1)\n\t/src/a.go:9 +0x1\n" for function in functions)
    return f"{start}\n\ngoroutine 7 [running]:\n{frames}"


@pytest.mark.parametrize(
    ("log", "reasons"),
    [
        (
            f"{AT_WORK}a.sh: line 3: 41 Killed  terraform apply",
            ["memory ran", "from outside", "another program"],
        ),
        (f"{AT_WORK}a.sh: line 3: 41 Hangup  terraform apply", ["from outside", "another program"]),
        ("a.sh: line 3: 41 Illegal instruction  terraform plan", ["file is damaged", "emulator"]),
        ("a.sh: line 3: 41 Bad system call  terraform plan", ["seccomp"]),
        (LOST, ["memory ran", "crashed"]),
        (LOST + EXITED.format("signal: killed"), ["memory ran", "another program"]),
        (LOST + EXITED.format("signal: bus error"), ["file is damaged", "emulator"]),
        (LOST + EXITED.format("exit status 2"), ["crashed"]),
        (LOST + EXITED.format("exit status 1"), ["exited"]),
    ],
)
def test_the_likeliest_reasons_come_in_order_each_with_its_check(log, reasons):
    advice = diagnose(log).advice
    assert advice[0].startswith("Most likely, ")
    assert all(one in step and "To confirm it, " in step for one, step in zip(reasons, advice, strict=True))


def test_memory_is_no_suspect_once_the_kernels_log_has_cleared_it():
    kernel = "[ 12.000001] Out of memory: Killed process 77 (zip) total-vm:900kB, anon-rss:800kB\n"
    for log in LOST, f"{AT_WORK}a.sh: line 3: 41 Killed  terraform apply":
        assert "memory" not in " ".join(diagnose(log, kernel).advice)


@pytest.mark.parametrize(
    ("functions", "words"),
    [
        (["backend/remote-state/s3.(*Backend).Workspaces", "terraform.(*NodeRoot).Execute"], "backend"),
        (["states/statefile.readStateV4", "backend/local.(*Local).opPlan"], "copy of the state"),
        (["addrs.ParseRef", "configs.(*Parser).LoadConfigDir", "backend/local.(*Local).opPlan"], "validate"),
        (["providercache.(*Installer).Ensure", "command.(*InitCommand).Run"], "installed providers"),
        (["command/jsonformat/differ.ComputeDiff", "backend/local.(*Local).opPlan"], "printed a plan"),
        (["configs/configschema.(*Block).Coerce", "terraform.(*NodeAbstractResource).plan"], "-target"),
        (["command.(*FmtCommand).Run", "backend/local.(*Local).opPlan"], "changelog"),
    ],
)
def test_cores_frames_choose_the_advice(functions, words):
    advice = diagnose(trace(*(f"{CORE}/{name}" for name in functions), f"{CORE}/command.run")).advice
    assert words in advice[0]
    assert ("-target" in " ".join(advice)) == (words == "-target")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("ConfigureProvider", "provider block"),
        ("UpgradeResourceState", "older version"),
        ("ImportResourceState", "during an import"),
        ("ReadResource", "-refresh=false"),
        ("ApplyResourceChange", "-target"),
    ],
)
def test_a_providers_frames_choose_the_advice(call, words):
    advice = diagnose(trace(OWN_FRAME, f"{SERVER}.{call}")).advice
    assert words in advice[0]
    assert ("-target" in " ".join(advice)) == (words == "-target")


@pytest.mark.parametrize(
    "start", ["SIGQUIT: quit", "runtime/cgo: pthread_create failed: Resource unavailable"]
)
def test_a_crash_that_came_from_outside_goes_to_no_tracker(start):
    verdict = diagnose(trace(OWN_FRAME, start=start))
    assert (verdict.victim.provider, verdict.layer) == ("kiln", "environment")
    assert [step for step in verdict.advice if "Pin" in step or "Report" in step] == []


@pytest.mark.parametrize(
    ("log", "cause", "name"),
    [
        (trace(f"{CORE}/lang.F", "github.com/gruntwork-io/terragrunt/config.Parse"), "panic", "Terragrunt"),
        (
            trace("github.com/runatlantis/atlantis/server.Run", start="fatal error: concurrent map writes"),
            "runtime_fatal",
            "Atlantis",
        ),
        (f"{AT_WORK}a.sh: line 3: 41 Killed  /usr/bin/terragrunt run-all apply", "killed", "Terragrunt"),
    ],
)
def test_a_wrapper_can_be_the_victim(log, cause, name):
    verdict = diagnose(log)
    assert (verdict.cause, verdict.victim.role, verdict.victim.wrapper) == (cause, "wrapper", name)
    assert verdict.summary.startswith(name)
    assert "hashicorp" not in " ".join(verdict.advice)


def test_a_wrappers_trace_is_never_a_lost_providers():
    verdict = diagnose(LOST + trace("github.com/gruntwork-io/terragrunt/config.Parse"))
    assert (verdict.cause, verdict.victim.role) == ("vanished", "provider")


@pytest.mark.parametrize(
    "function", ["gruntwork-io/terratest/modules.Run", "terraform-linters/tflint/cmd.Run"]
)
def test_another_tools_panic_is_no_death_of_the_runs(function):
    assert diagnose(trace(f"{CORE}/lang.F", f"github.com/{function}")).victim is None


@pytest.mark.parametrize(
    "error",
    [
        f"{NULL_STATUS}    at /home/runner/work/_temp/0b1c/terraform:4159:39\n",
        "(node:51) UnhandledPromiseRejectionWarning: TypeError: Cannot read property 'toString' of null\n"
        "    at /home/runner/work/_temp/0b1c/tofu:1159:39\n",
    ],
)
def test_a_node_wrapper_that_fails_on_a_null_status_shows_that_core_was_killed(error):
    verdict = diagnose(f"{error}Error: Process completed with exit code 1.\n")
    assert (verdict.cause, verdict.certainty, verdict.victim.role) == ("killed", "inferred", "core")
    assert "TypeError" in verdict.evidence[0].text


def test_the_same_error_of_another_node_program_shows_nothing():
    assert diagnose(f"{AT_WORK}{NULL_STATUS}    at /srv/app/notify.js:12:3\n").victim is None


def test_a_source_is_missing_when_it_failed_and_not_when_it_was_turned_off():
    gaps = [
        Gap("sender_not_seen", ("off",)),
        Gap("status_not_seen", ("down",)),
        Gap("kernel_log_not_read", ("off", "down")),
        Gap("trace_not_captured"),
    ]
    told = missing(Detection(fate=Killed(), gaps=gaps))
    assert [item.what for item in told] == ["exit_status", "kernel_log", "trace"]


@pytest.mark.parametrize("prefix", ["ERRO[0003] ", "level=error msg=", "10:00:00.123 ERROR  panic: "])
def test_a_panic_that_a_wrapper_logs_as_its_own_error_is_not_cores(prefix):
    verdict = diagnose(f"{prefix}runtime error: invalid memory address or nil pointer dereference\n")
    assert (verdict.cause, verdict.certainty, verdict.victim.role) == ("panic", "inferred", "wrapper")
    assert verdict.panic.kind == "nil_pointer"


def test_another_programs_runtime_error_does_not_outweigh_cores_own_end():
    stray = "level=error msg=runtime error: index out of range\n"
    assert diagnose(stray + "Apply complete! Resources: 1 added.\n").cause == "none"
    assert diagnose(stray + "Error: Error acquiring the state lock\n").cause == "state_lock"


@pytest.mark.parametrize(
    "log",
    [
        "+ tofu init\nSegmentation fault (core dumped)\n",
        "+ tofu plan\nqemu: uncaught target signal 11 (Segmentation fault) - core dumped\n",
        '* Failed to execute "tofu apply" in .\n  signal: segmentation fault\n',
    ],
)
def test_the_command_alone_shows_that_opentofu_died(log):
    verdict = diagnose(log)
    assert verdict.summary.startswith("OpenTofu died of SIGSEGV.")
    assert "`tofu version`" in verdict.advice[-1]


@pytest.mark.parametrize(
    "ending",
    [
        "job.sh: line 1: 41 CPU time limit exceeded  terraform apply",
        'running "terraform apply" in "/a": signal: CPU time limit exceeded',
    ],
)
def test_a_limit_on_cpu_time_is_read_as_go_and_the_shell_spell_it(ending):
    verdict = diagnose(f"kiln_pot.a: Creating...\n{ending}\n")
    assert (verdict.cause, verdict.victim.signal) == ("killed", "SIGXCPU")
