"""Shapes of log that bug reports show: lost headings, unknown prefixes, old wordings, other programs."""

import json

import pytest

from tests.support.diagnosis import diagnose
from tfcoroner.diagnosis.wording.shorten import shorten
from tfcoroner.logs.go.traces import parse_trace
from tfcoroner.logs.scan import scan_log
from tfcoroner.logs.syntax.lines import MAX_LINE

KILN = "2021-05-04T08:00:00.000Z [DEBUG] provider.terraform-provider-kiln_v2.0.1_x5: "
OWN_FRAME = "example.org/acme/terraform-provider-kiln/kiln.resourcePotRead(0xc000010000, 0x0)"
DONE = "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"


def logged(*lines):
    return "".join(f"{KILN}{line}\n" for line in lines)


def lost(address):
    return (
        f"╷\n│ Error: Plugin did not respond\n│\n│   with {address},\n│\n"
        "│ The plugin.(*GRPCProvider).ReadResource request was cancelled.\n╵\n"
    )


def crash(version="2.0.1", module="terraform-provider-kiln", line=12, index=3):
    return (
        f"Stack trace from the terraform-provider-kiln_v{version} plugin:\n\n"
        f"panic: runtime error: index out of range [{index}] with length 1\n\ngoroutine {line} [running]:\n"
        f"example.org/acme/{module}/kiln.resourcePotRead.func{index}(0xc0000{line})\n"
        f"\t/build/{line}/kiln/resource_pot.go:{line} +0x1f\ncreated by google.golang.org/grpc.serve\n"
    )


def test_a_panic_logged_in_capitals_is_a_panic():
    verdict = diagnose(
        logged("PANIC: interface conversion: x is nil", "", "goroutine 4 [running]:", OWN_FRAME)
    )
    assert (verdict.cause, verdict.victim.provider, verdict.panic.kind) == ("panic", "kiln", "type_assertion")


def test_a_fatal_error_whose_first_line_was_overwritten_is_told_by_its_frames():
    stack = logged("goroutine 4 [running]:", "runtime.throw(0x1, 0x2)", OWN_FRAME)
    assert diagnose(stack).cause == "runtime_fatal"
    assert diagnose(stack, DONE).cause == "none"


def test_a_plugin_with_a_short_version_is_named():
    verdict = diagnose(
        "2020-05-04T08:00:00.000Z [DEBUG] plugin: plugin process exited: "
        'path=/plugins/terraform-provider-kiln_v2.1 pid=9 error="exit status 2"\n'
    )
    assert (verdict.cause, verdict.victim.provider_version, verdict.victim.exit_code) == (
        "vanished",
        "2.1",
        2,
    )


def test_an_old_banner_after_a_plugins_exit_is_the_plugins():
    verdict = diagnose(
        "2020-05-04T08:00:00.000Z [DEBUG] plugin: plugin process exited: "
        'path=/plugins/terraform-provider-kiln_v2.0.1 pid=9 error="exit status 2"\n'
        "!!!!!!!!!!!!!!!! TERRAFORM CRASH !!!!!!!!!!!!!!!!\n"
    )
    assert (verdict.cause, verdict.certainty, verdict.victim.provider) == ("panic", "inferred", "kiln")


@pytest.mark.parametrize("rest", ["", 'A crash log has been placed at "crash.log" relative to your\n'])
def test_a_banner_alone_does_not_say_whose_panic_it_was(rest):
    verdict = diagnose(f"!!!!!!!!!!!!!!!! TERRAFORM CRASH !!!!!!!!!!!!!!!!\n{rest}")
    assert (verdict.cause, verdict.layer, verdict.victim.role) == ("panic", None, None)
    assert ["crash log" in step for step in verdict.advice] == [True]


@pytest.mark.parametrize("order", ["{banner}{trace}", "{trace}{banner}"])
def test_a_trace_beside_an_old_banner_is_judged_by_its_frames(order):
    banner = '!!!!!!!! TERRAFORM CRASH !!!!!!!!\nA crash log has been placed at "crash.log"\n'
    whole = diagnose(order.format(banner=banner, trace=f"panic: x\ngoroutine 4 [running]:\n{OWN_FRAME}\n"))
    frameless = diagnose(order.format(banner=banner, trace="panic: x\n"))
    assert (whole.cause, whole.victim.provider) == ("panic", "kiln")
    assert (frameless.cause, frameless.certainty) == ("panic", "inferred")


@pytest.mark.parametrize(
    "log",
    [
        "!!!!!!!! TERRAFORM CRASH !!!!!!!!\nPlease report the crash with Terraform[1] so that\n",
        "!!!!!!!! TERRAFORM CRASH !!!!!!!!\nError: Process completed with exit code 11.\n",
        "!!!!!!!! OPENTOFU CRASH !!!!!!!!\n",
    ],
)
def test_a_banner_that_only_core_can_have_printed_is_cores(log):
    verdict = diagnose(log)
    assert (verdict.cause, verdict.certainty, verdict.victim.role) == ("panic", "proven", "core")


@pytest.mark.parametrize(
    "prefix", [" 2020/05/04 08:00:00 Terraform apply | ", "ERRO[0031] ", "worker<{n}> ~ "]
)
def test_a_prefix_of_an_unknown_wrapper_is_learnt(prefix):
    lines = ["Error: rpc error: code = Unavailable desc = transport is closing", "panic: no clay"]
    lines += logged("goroutine 4 [running]:", OWN_FRAME).splitlines()
    verdict = diagnose("".join(f"{prefix.format(n=n * 7)}{line}\n" for n, line in enumerate(lines)))
    assert (verdict.cause, verdict.victim.provider, verdict.panic.message) == ("panic", "kiln", "no clay")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: text.encode().decode("cp437"),
        lambda text: text.replace("│", "|").replace("╷", "").replace("╵", ""),
        lambda text: "::error::" + text.replace("\n", "%0A"),
        lambda text: "".join(json.dumps({"log": line}) + "\n" for line in text.splitlines(keepends=True)),
        lambda text: "".join(f"level=error msg={json.dumps(line)}\n" for line in text.splitlines()),
    ],
)
def test_wrapped_or_mangled_output_reads_the_same(wrap):
    verdict = diagnose(wrap(lost("kiln_pot.a") + crash()))
    assert (verdict.cause, verdict.in_flight[0].address) == ("panic", "kiln_pot.a")
    assert verdict.panic.frame.line == 12


def test_the_resource_in_an_error_is_not_blamed_when_the_frames_name_another():
    bystander = diagnose(lost("kiln_shelf.a") + crash())
    assert bystander.panic.resource_type is None
    assert "kiln_shelf" not in " ".join([bystander.summary, *bystander.advice])
    assert diagnose(lost("kiln_shelf.a") + lost("kiln_pot.b") + crash()).panic.resource_type == "kiln_pot"


def test_old_bullets_are_errors_of_their_own_even_without_a_heading():
    verdict = diagnose(
        "* module.a.kiln_pot.b (destroy): 1 error(s) occurred:\n\n"
        "* kiln_pot.b: DependencyViolation: a lid rests on it\n\tstatus code: 400, request id: 1\n"
        "* kiln_pot.c: Throttling: slow down\n\tstatus code: 400, request id: 2\n"
    )
    assert [error.address for error in verdict.errors] == ["kiln_pot.b", "kiln_pot.c"]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            "Error applying plan:\n1 error(s) occurred:\n* Resource 'a_b.c' does not have attribute 'id'",
            "config_error",
        ),
        (
            '{\n  "diagnostics": [\n    {\n      "severity": "error",\n      "summary": "Cycle: a, b",',
            "config_error",
        ),
        ("Error: No valid credential sources found", "environment_error"),
        (
            "Error: Failed to query available provider packages\n\nlookup registry: no such host",
            "environment_error",
        ),
        ("Error: Provider produced inconsistent final plan", "plugin_error"),
        ("Error: Terraform exited with code 11.", "panic"),
        ("level=error msg=1 error occurred:\n\t* [/live/dns] signal: killed", "killed"),
        (
            "[10:00:00][Step 2/3] kiln_pot.a: Creating...\n[10:00:09][Step 2/3] Process exited with code 137",
            "killed",
        ),
        ("job.sh: line 3: tofu: command not found", "environment_error"),
        ('Error: "name" cannot be longer than 32 characters\n  with kiln_pot.a,', "config_error"),
        ('Error: pots "a" already exists\n  with kiln_pot.a,', "cloud_api_error"),
        ("Error: error loading state: workspace already locked", "state_lock"),
        ("Error loading state: the shelf is taken\nLock Info:\n  ID:        9d74-b430", "state_lock"),
        ("Operation failed: failed running terraform plan (exit 11)", "panic"),
        ("CalledProcessError: Command '['tofu', 'plan']' died with <Signals.SIGKILL: 9>.", "killed"),
        ('running "conftest test" in "/repos/terraform": signal: killed', "unknown"),
        ("Terraform has been successfully initialized!\nAborted by admin", "interrupted"),
        ("Error: 503 Service Unavailable: connection refused\n  with kiln_pot.a,", "cloud_api_error"),
        ("Error: StatusCode: 0, RequestID: , connection refused\n  with kiln_pot.a,", "environment_error"),
        (
            "panic: x\ngoroutine 1 [running]:\ngithub.com/hashicorp/terraform/lang.F(0x1)\n"
            "github.com/gruntwork-io/terragrunt/config.Parse(0x1)",
            "panic",
        ),
        ("Plan: 1 to add, 0 to change, 0 to destroy.\nKilled", "killed"),
        ("Plan: 1 to add, 0 to change, 0 to destroy.\nError: Terraform exited with code 2.", "none"),
        (f"Error: ENOENT: no such file\n{DONE}", "none"),
        (f"{DONE}job.sh: line 9:   77 Killed     npm test", "none"),
        (f"{DONE}##[error]The operation was canceled.", "none"),
        (f"note = <<EOT\npanic: runtime error: index out of range\nError: Cycle: a\nEOT\n{DONE}", "none"),
        (f"╷\n│ Warning: Retried\n│ Error: Plugin did not respond\n╵\n{DONE}", "none"),
        ("panic: no config\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/tool/main.go:9 +0x1", "unknown"),
        (
            "Error: local-exec provisioner error\n\nOutput:\nfatal error: out of memory\nstatus code: 503",
            "unknown",
        ),
    ],
)
def test_a_kind_of_log_has_its_cause(log, cause):
    assert diagnose(log).cause == cause


def test_go_out_of_memory_tells_the_sizes_that_the_runtime_gave():
    refusal = f"runtime: out of memory: cannot allocate {3 << 30}-byte block ({80 << 20} in use)"
    assert (
        "It asked for 3 GiB, with 80 MiB in use."
        in diagnose(logged(refusal, "fatal error: out of memory")).summary
    )


def test_one_fault_has_one_signature_across_runs_and_versions():
    first = diagnose(lost("kiln_pot.a") + crash())
    later = diagnose(crash("3.4.0", "terraform-provider-kiln/v3", line=480, index=7))
    elsewhere = diagnose(crash().replace("PotRead", "LidRead"))
    assert first.signature == later.signature != elsewhere.signature


def test_a_bare_trace_is_read_from_a_processs_standard_error():
    trace = parse_trace('{"@level":"trace"}\n' + crash().partition("\n\n")[2], source="ebpf", role="provider")
    assert (trace.cause, trace.kind, trace.cut_short) == ("panic", "index", False)
    assert trace.panic().frame.file == "/build/12/kiln/resource_pot.go"


def test_a_jobs_text_in_a_command_is_quoted_or_left_out():
    def advice(lock_id):
        return diagnose(f"Error: Error acquiring the state lock\nLock Info:\n  ID:  {lock_id}\n").advice[1]

    assert "`terraform force-unlock '1; echo $(id)'`" in advice("1; echo $(id)")
    assert "`terraform force-unlock LOCK_ID`" in advice("1` && echo `")
    hazard = diagnose('kiln_pot.a["x y"]: Creating...\nKilled\n').hazards[0]
    assert """`terraform import 'kiln_pot.a["x y"]' ID`""" in hazard.text


def test_only_shorten_clips_a_long_message():
    verdict = diagnose(crash().replace("runtime error", "word " * 300))
    assert len(verdict.panic.message) > 1500
    short = shorten(verdict)
    assert (len(short.panic.message), len(short.summary)) == (400, 700)


def test_an_endless_line_is_cut_and_the_rest_is_read():
    chunks = ["x " * MAX_LINE] * 8 + ["\n" + crash()]
    log = scan_log(chunks, file="a")
    assert (log.long_lines, log.lanes[0][0].crashes.traces[0].evidence[0].line) == (1, 2)
    assert diagnose("".join(chunks)).missing[-1].what == "long_lines"


def test_a_flood_leaves_bounded_findings_and_hides_no_other_cause():
    flood = "".join(f"kiln_pot.a[{n}]: Creating...\n{lost(f'kiln_pot.a[{n}]')}" for n in range(1500))
    [[facts]] = scan_log([flood, "Error: Failed to save state\n"], file="a", one_run=True).lanes
    assert (facts.errors.collateral_count, len(facts.errors.printed)) == (1500, 17)
    assert len(facts.progress.in_flight) == 1000
    assert facts.errors.printed[-1].cause == "state_not_saved"


def test_opentofus_newer_crash_report_keeps_its_trace_and_message():
    module = "github.com/opentofu/opentofu/internal"
    verdict = diagnose(
        "!!!!!!!!!!!! OPENTOFU CRASH !!!!!!!!!!!!\n\nWalking vertex kiln_pot.a - *tofu.NodePot\n\n"
        "the pot has no shelf\ngoroutine 7 [running]:\nruntime/debug.Stack()\n"
        f"{module}/logging.panicHandler({{0x1, 0x2}})\n"
        f"{module}/tofu.(*Graph).walk.PanicHandlerWithTraceCallerFn.func2({{0x1, 0x2}})\n"
        f"panic({{0x1?, 0x2?}})\n{module}/instances.shelfOf(0x1)\n\t/src/shelf.go:9 +0x1\n"
    )
    assert verdict.panic.message == "the pot has no shelf"
    assert (verdict.victim.role, verdict.panic.frame.line) == ("core", 9)
