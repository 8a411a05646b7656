"""The outline still tells what happened."""

import json
import re
import subprocess
import sys

import pytest

from tests.logs.outline import places
from tests.logs.outline.places import PLUGIN_PATH, STAMP, TRACE, WITH, plain_record
from tests.support.diagnosis import CASE_FOLDER, diagnose
from tfcoroner.diagnosis.causes import incident_causes
from tfcoroner.logs.errors.core_list import causes_of_errors
from tfcoroner.logs.outline.command_line import outline_of_command
from tfcoroner.logs.outline.outliner import MAX_ERRORS_OF_A_CAUSE, MAX_WAITING, outline
from tfcoroner.logs.scan import scan_log
from tfcoroner.logs.syntax.colours import without_colour
from tfcoroner.logs.syntax.markers import LINE_START, REWORDED, WORDS_LEFT_OUT, lines_left_out

CASES = {
    name: [folder / file for file in case["files"]]
    for folder in (CASE_FOLDER, CASE_FOLDER.with_name("reported-cases"))
    for name, case in json.loads((folder / "expected.json").read_text()).items()
    # It holds nothing that core printed itself, so it is the output of no watched run.
    if name != "controller-relays-cores-error"
}
PROVIDER = f"provider.{places.PLUGIN}"
REQUEST_ID = "7a62c49f-347e-4fc4-9331-6e8e0000beef"


def outline_of(text):
    return "".join(outline([text], trust_kernel_lines=True))


def story(verdict):
    told = [verdict.cause, verdict.victim]
    if verdict.cause in incident_causes():
        panic = verdict.panic and (verdict.panic.kind, verdict.panic.frame)
        told += [verdict.certainty, panic, verdict.in_flight, verdict.hazards, verdict.advice]
        told.append(verdict.recovery and (verdict.recovery.retry, verdict.recovery.counts))
        # Without a frame the signature rests on the message, and only the runtime's own is kept whole.
        if not (verdict.panic and verdict.panic.frame is None):
            is_cut = verdict.oom_kills or (verdict.panic and not verdict.panic.kind)
            is_cut = is_cut or verdict.cause == "state_not_saved"
            told += [verdict.signature, None if is_cut else verdict.summary]
    return told


@pytest.mark.parametrize("name", CASES)
def test_an_outline_gives_the_cause_and_the_victim_that_its_text_gives(name):
    texts = [path.read_text() for path in CASES[name]]
    whole, outlined = diagnose(*texts), diagnose(*map(outline_of, texts))
    # An outline lacks most of what a process logged, and so the advice that rests on them.
    compared = 2 if " last logged " in whole.summary else None
    assert story(outlined)[:compared] == story(whole)[:compared]


@pytest.mark.parametrize("name", CASES)
def test_every_word_that_is_not_marked_as_ours_is_the_jobs(name):
    for path in CASES[name]:
        text = path.read_text()
        printed = without_colour(text) + " ".join(re.findall(r"\w+", re.sub(r"\\[nt]|%0A", " ", text)))
        lines = [line for line in outline_of(text).split("\n") if LINE_START not in line]
        # Go itself prints `_` for an argument that it leaves out.
        words = set(re.findall(r"\w+", re.sub(WORDS_LEFT_OUT, "", " ".join(lines)))) - {"_"}
        assert [word for word in words if word not in printed] == []


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("Error: The job a has timed out", "[tfcoroner: a line said that the job was stopped: time limit]"),
        ("Aborted by ann", "[tfcoroner: a line said that the job was stopped: cancel]"),
        (
            "a.sh: line 3: 812 Killed   tofu plan -var a=b",
            "[tfcoroner: a line said that tofu (pid 812) ended by SIGKILL]",
        ),
        ("ERROR: Job failed: exit code 137", "[tfcoroner: a line said that the job ended with status 137]"),
        ("$ terraform plan -destroy", "$ terraform plan -destroy"),
        (
            "+ /bin/terraform import -var a=b a_b.c an.id",
            "[tfcoroner: reworded] $ terraform import -var 'a=<1 word left out>' a_b.c '<1 word left out>'",
        ),
        ("level=stdout prefix=a/b msg=a_b.c: Creating...", "[tfcoroner: stdout of a/b] a_b.c: Creating..."),
        ("deploy  | a_b.c: Creating...", "[tfcoroner: stream 1] a_b.c: Creating..."),
    ],
)
def test_what_we_write_is_marked_as_ours(line, kept):
    assert outline_of(f"{line}\n") == f"{kept}\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("812 Killed  terraform", "killed"),
        ('running "terraform": signal: killed', "killed"),
        ("Operation failed: failed running terraform (exit -1)", "killed"),
        ("Build timed out", "interrupted"),
    ],
)
def test_the_lines_that_an_earlier_release_wrote_into_an_outline_are_still_read(line, cause):
    log = f"a_b.c: Creating...\n[tfcoroner: 2 lines left out]\n{line}\n"
    assert diagnose(log).cause == diagnose(places.prefixed("[stream 1] ", log)).cause == cause


def test_what_is_left_out_is_marked_and_counted():
    log = (
        "Terraform will perform the following actions:\n\n"
        "  # aws_vpc.main must be replaced\n"
        '-/+ resource "aws_vpc" "main" {\n'
        '      ~ cidr_block = "a" -> "b" # forces replacement\n'
        '        name       = "c"\n'
        "    }\n\n"
        "Plan: 1 to add, 0 to change, 1 to destroy.\n"
        "data.http.a: Read complete after 0s [id=https://a]\n"
        "aws_vpc.main: Still destroying... [id=vpc-1, 10s elapsed]\n"
        + places.boxed_error(
            "creating VPC: AccessDenied", f'{WITH}   3: resource "aws_vpc" "main" {{\n\nWhy.'
        )
    )
    assert outline_of(log) == (
        "Terraform will perform the following actions:\n\n"
        "  # aws_vpc.main must be replaced\n"
        "[tfcoroner: 1 line left out]\n"
        "      ~ cidr_block = <3 words left out> # forces replacement\n"
        "[tfcoroner: 2 lines left out]\n"
        "Plan: 1 to add, 0 to change, 1 to destroy.\n"
        "data.http.a: Read complete after 0s <1 word left out>\n"
        "aws_vpc.main: Still destroying... <1 word left out> 10s elapsed]\n"
        "╷\n│ Error: <3 words left out>\n│   with aws_vpc.main,\n"
        '│   on main.tf line 3, in resource "aws_vpc" "main":\n'
        "│ [tfcoroner: read as probably cloud_api_error; 2 lines left out]\n╵\n"
    )


@pytest.mark.parametrize("form", [plain_record, places.json_record])
@pytest.mark.parametrize(
    ("record", "kept"),
    [
        (("DEBUG", PROVIDER, "values are a b", {}), [f"{STAMP} [DEBUG] {PROVIDER}: <4 words left out>"]),
        (("DEBUG", "provider", "plugin started", {"path": PLUGIN_PATH, "pid": 7}), [PLUGIN_PATH, "pid=7"]),
        (
            ("TRACE", PROVIDER, "Received request", {"tf_req_id": REQUEST_ID, "tf_resource_type": "aws_vpc"}),
            [f"Received request: tf_req_id={REQUEST_ID} tf_resource_type=aws_vpc"],
        ),
        (
            (
                "DEBUG",
                PROVIDER,
                "HTTP Response Received",
                {
                    "rpc.method": "CreateVpc",
                    "http.response.body": "a\n",
                    "http.status_code": 403,
                    "http.duration": 9,
                },
            ),
            ["rpc.method=CreateVpc", "http.status_code=403 http.duration=9", "left out"],
        ),
        (
            (
                "ERROR",
                PROVIDER,
                "plugin init error",
                {"error": "listen unix /a b/plugin9: bind: invalid argument"},
            ),
            ['error="listen unix /a b/plugin9: bind: invalid argument"'],
        ),
    ],
)
def test_a_record_keeps_its_time_level_module_and_harmless_fields(form, record, kept):
    result = outline_of(form(*record))
    mark = "" if form is plain_record else REWORDED
    assert result.startswith(f"{mark}{STAMP} [{record[0]}] {record[1]}: ")
    assert [part for part in kept if part not in result] == []


def test_each_terragrunt_unit_keeps_its_own_lines():
    lines = [
        ("a", "a_b.c: Creating..."),
        ("live/b", "a_b.d: Creating..."),
        *(("a", line) for line in TRACE.split("\n")),
    ]
    log = "".join(f"10:41:23.477 STDERR [{unit}] terraform: {line}\n" for unit, line in lines)
    _, *units = scan_log([outline_of(log)], file="a").lanes
    assert {facts.label: len(facts.crashes.traces) for [facts] in units} == {"a": 1, "live/b": 0}


def test_the_way_in_which_a_log_arrives_changes_nothing():
    text = CASES["recorded-tf1.11-provider-panic-color"][0].read_text()
    assert "".join(outline(text[n : n + 7] for n in range(0, len(text), 7))) == "".join(outline([text]))


def test_a_line_comes_out_at_once_and_an_endless_error_holds_back_a_bounded_number():
    def chunks():
        yield "a_b.c: Creating...\n"
        for number in range(MAX_WAITING):
            yield f"[{'ab'[number % 2]}] Error: a\n" * 2
        pytest.fail("The outline read too far ahead.")

    lines = outline(chunks())
    assert next(lines) == "a_b.c: Creating...\n"
    assert "Error: " in next(lines)


@pytest.mark.parametrize("cause", [*sorted(causes_of_errors()), "panic", "nonsense"])
@pytest.mark.parametrize("kind", ["", " (nonsense)", " (held)", " (network)"])
def test_a_marker_that_a_job_forges_does_no_harm(cause, kind):
    verdict = diagnose(f"a_b.c: Creating...\nError: a\n[tfcoroner: read as {cause}{kind}]\n")
    assert verdict.cause == (cause if cause in causes_of_errors() else "unknown")


def test_a_command_line_keeps_cores_own_words_addresses_and_files():
    argv = [
        "tofu",
        "-chdir=live/dns",
        "apply",
        "-var-file=region=eu,tier=(a).tfvars",
        "-parallelism",
        "4",
        '-target=a_b.c["d"]',
        "-lock=false",
        "a.tfplan",
    ]
    assert outline_of_command([*argv, "-var", "a=b"]) == [*argv, "-var", "a=<1 word left out>"]


def test_the_filter_gives_the_outline_without_its_own_environments_values():
    log = '\ufeffa_b.c["open-sesame"]: Creating...\r\nsecret\r\n'
    command = [sys.executable, "-m", "tfcoroner", "redact", "--outline"]
    for encoding in ("utf-8", "utf-16-le"):
        result = subprocess.check_output(command, input=log.encode(encoding), env={"A": "open-sesame"})
        assert result == b'a_b.c["[redacted:A]"]: Creating...\n[tfcoroner: 1 line left out]\n'


@pytest.mark.parametrize(
    "line",
    [
        "[signal SIGSEGV: segmentation violation code=0x1 addr=0x18 pc=0x1a2b3c]",
        "[signal 0xc0000005 code=0x0 addr=0x0 pc=0x1a2b3c]",
        "runtime.mallocgc(0x1dcd65000, 0x8f2a40, 0x1)",
    ],
)
def test_the_numbers_that_tell_of_a_fault_stay_in_its_trace(line):
    log = TRACE.replace("boom\n", f"boom\n{line}\n")
    assert outline_of(log) == log


def test_a_flood_of_one_error_is_counted_and_hides_no_other():
    log = "Error: flood\n" * (MAX_ERRORS_OF_A_CAUSE + 500) + "Error: Plugin did not respond\n"
    kept = "".join(outline([log]))
    shown = kept.count("Error: ") - 1
    assert 0 < shown <= MAX_ERRORS_OF_A_CAUSE
    assert lines_left_out(MAX_ERRORS_OF_A_CAUSE + 500 - shown) in kept
    assert "\nError: Plugin did not respond\n" in kept


def test_the_logged_command_is_kept_without_its_values():
    words = '"/hidden/tofu", "apply", "-var", "a=hidden", "-var=b=x\\", \\"hidden", "hidden"'
    kept = outline_of(f"2026-03-01T10:00:00.000Z [INFO]  CLI args: []string{{{words}}}\n")
    assert '{"tofu", "apply", "-var", "a=<' in kept
    assert "hidden" not in kept
