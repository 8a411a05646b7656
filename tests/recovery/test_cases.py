"""Small logs whose recovery is easy to get wrong, and what may be said of each."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tfcoroner.cli import main
from tfcoroner.logs.outline.outliner import outline
from tfcoroner.logs.syntax.lines import LineBatcher
from tfcoroner.model.aftermath import Aftermath
from tfcoroner.recovery.hazards import hazards
from tfcoroner.recovery.steps import recovery

FOLDER = Path(__file__).parents[1] / "fixtures" / "recovery-cases"
CASES = json.loads((FOLDER / "expected.json").read_text())
TARGETED = """Plan: 0 to add, 0 to change, 2 to destroy.

Warning: Resource targeting is in effect

aws_vpc.a: Destroying... [id=vpc-1]
aws_vpc.a: Destruction complete after 1s
aws_vpc.b: Destroying... [id=vpc-2]
Killed
"""


@pytest.fixture
def tfcoroner(tmp_path):
    def run(*words):
        env = {"TFCORONER_CONFIG": "/dev/null", "TFCORONER_STATE_DIR": str(tmp_path)}
        return CliRunner().invoke(main, words, env=env, catch_exceptions=False).stdout

    return run


def assert_words(text, says, never):
    text = " ".join(text.split())
    assert [pattern for pattern in says if not re.search(pattern, text)] == [], text
    assert [pattern for pattern in never if re.search(pattern, text)] == [], text


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_labelled_log_gets_its_recovery(tfcoroner, case):
    files, want = [str(FOLDER / file) for file in case["files"]], case.get("recover", {})
    assert case["expect"].items() <= json.loads(tfcoroner("diagnose", "--json", *files)).items()
    assert_words(tfcoroner("diagnose", *files), case.get("says", []), case.get("never", []))

    got = json.loads(tfcoroner("recover", "--json", "--log", *files))
    assert got["retry"] in want.get("retry", ["unsafe", "unknown"])
    for change in want.get("changes", []):
        assert any(change.items() <= one.items() for one in got["changes"]), got["changes"]
    assert_words(tfcoroner("recover", "--log", *files), want.get("says", []), want.get("never", []))

    blocks = re.sub(r"(?m)^#.*", "", tfcoroner("recover", "--imports", "-", "--log", *files))
    assert_words(blocks, want.get("imports", []), want.get("never_imports", []))
    addresses = re.findall(r"to = (.+)", blocks)
    assert len(addresses) == len(set(addresses))


@pytest.mark.parametrize(
    ("echo", "flags"),
    [
        ("+ terraform destroy -target aws_vpc.a -target=aws_vpc.b", "-target=aws_vpc.a -target=aws_vpc.b"),
        (
            "$ terraform apply -destroy -target=module.a -var-file=a.tfvars",
            "-target=module.a -var-file=a.tfvars",
        ),
        ("$ terraform destroy -target=$WHAT", "-target=ADDRESS"),
        ("$ terraform destroy -auto-approve", "JOB_FLAGS"),
        ("$ terraform apply saved.plan", "JOB_FLAGS"),
        ("$ terraform destroy -target=a_b.c \\\n  -var-file=a.tfvars", "-target=a_b.c JOB_FLAGS"),
        ("", "JOB_FLAGS"),
    ],
)
def test_the_last_step_of_a_targeted_run_is_never_wider_than_the_run(tfcoroner, tmp_path, echo, flags):
    (tmp_path / "job.log").write_text(f"{echo}\n{TARGETED}")
    got = json.loads(tfcoroner("recover", "--json", "--log", str(tmp_path / "job.log")))
    assert re.fullmatch(f"terraform (?:destroy|apply) {flags}", got["steps"][-1]["command"])


@pytest.mark.parametrize(
    ("commands", "applies"),
    [
        (['plan -out "/a/b.tfplan"'], []),
        (['apply "/a/b.tfplan"'], ["terraform apply JOB_FLAGS"]),
        (['plan -out "/a/b.tfplan"', 'apply "/a/b.tfplan"'], ["terraform apply JOB_FLAGS"]),
    ],
)
def test_only_a_killed_apply_of_atlantiss_is_told_to_apply(tfcoroner, tmp_path, commands, applies):
    said = (f'running {json.dumps(f"/bin/terraform {one}")} in "/a": signal: killed' for one in commands)
    lines = (json.dumps({"level": "error", "ts": "2026-12-30T07:00:00.000Z", "msg": one}) for one in said)
    (log := tmp_path / "job.log").write_text("".join(f"{line}\n" for line in lines))
    printed = tfcoroner("recover", "--log", str(log))
    assert re.findall(r"(?m)terraform apply.*$", printed) == applies


@pytest.mark.parametrize(
    "report", ["ci.sh: line 3: 812 Killed     terraform {}", 'running "terraform {}" in "/a": signal: killed']
)
@pytest.mark.parametrize(
    ("before", "killed"),
    [
        ("+ terraform plan -lock=false\n", "apply p"),
        ("+ terraform plan -lock=false -out p\nPlan: 1 to add, 0 to change, 0 to destroy.\n", "apply p"),
        ("+ terraform plan -lock=false\nci.sh: line 2: 811 Killed     terraform plan -lock=false\n", "apply"),
        ("kiln_pot.a: Creating...\n", "plan -lock=false"),
    ],
)
def test_a_kill_counts_for_the_command_that_it_names(tfcoroner, tmp_path, report, before, killed):
    (log := tmp_path / "job.log").write_text(f"{before}{report.format(killed)}\n")
    assert "force-unlock" in tfcoroner("recover", "--log", str(log))
    assert json.loads(tfcoroner("recover", "--json", "--log", str(log)))["retry"] != "safe"


@pytest.mark.parametrize(
    ("last_line", "retry"),
    [("", "safe"), ("+ ./apply.sh\nKilled", "unknown"), ("make: *** [Makefile:2: apply] Killed", "unknown")],
)
def test_a_finished_plan_does_not_vouch_for_what_was_killed_after_it(tfcoroner, tmp_path, last_line, retry):
    (log := tmp_path / "job.log").write_text(
        "+ terraform plan -lock=false -out p\nPlan: 1 to add, 0 to change, 0 to destroy.\n"
        f"Saved the plan to: p\n{last_line}\n"
    )
    assert json.loads(tfcoroner("recover", "--json", "--log", str(log)))["retry"] == retry


def test_a_run_that_may_have_been_a_plan_is_not_simply_told_to_apply(tfcoroner, tmp_path):
    (log := tmp_path / "job.log").write_text("make: *** [Makefile:2: check] Killed\n")
    assert "If the job only planned, skip this step" in tfcoroner("recover", "--log", str(log))


def test_the_file_of_imports_says_first_that_it_is_untried(tfcoroner):
    text = tfcoroner("recover", "--imports", "-", "--log", str(FOLDER / "two-root-modules.log"))
    assert text.startswith("# UNTRIED")


def test_lines_that_gitlab_split_are_whole_wherever_a_read_ends():
    stamp = "2026-12-30T04:07:20.123456Z"
    log = f"{stamp} 01O a\n{stamp} 01O+b\n{stamp} 01O+c\n{stamp} 01E+d\n{stamp} 01O e\n"
    for cut in range(len(log)):
        assert (
            "".join(LineBatcher([log[:cut], log[cut:]]))
            == f"{stamp} 01O abc\n\n\n{stamp} 01E+d\n{stamp} 01O e\n"
        )


@pytest.mark.parametrize(
    ("error", "retry"),
    [
        ("creating pot: unexpected EOF", "unsafe"),
        ("context canceled", "unsafe"),
        ('Post "https://api.example/pots": read tcp: connection reset by peer', "unsafe"),
        ("http2: server sent GOAWAY and closed the connection; LastStreamID=1", "unsafe"),
        ("creating pot: rpc error: code = DeadlineExceeded desc = too slow", "unsafe"),
        ("creating pot: 504 Gateway Timeout", "unsafe"),
        ("googleapi: Error 500: Internal error encountered., backendError", "unsafe"),
        ("creating pot: StatusCode: 500, api error InsufficientInstanceCapacity: none is left", "safe"),
        ("creating pot: StatusCode: 400, api error MalformedPolicy: unexpected EOF", "safe"),
        ("creating pot: 403 Forbidden", "safe"),
    ],
)
def test_a_failed_create_is_unfinished_unless_it_was_refused(tfcoroner, tmp_path, error, retry):
    (log := tmp_path / "job.log").write_text(
        "Plan: 1 to add, 0 to change, 0 to destroy.\nkiln_pot.a: Creating...\n\n"
        f'Error: {error}\n\n  with kiln_pot.a,\n  on main.tf line 1, in resource "kiln_pot" "a":\n\n'
    )
    (outlined := tmp_path / "outline.log").write_text("".join(outline([log.read_text()])))
    for file in log, outlined:
        got = json.loads(tfcoroner("recover", "--json", "--log", str(file)))
        assert (got["retry"], got["counts"]["unfinished"]) == (retry, retry == "unsafe")


@pytest.mark.parametrize("first_try", ["", "kiln_pot.a: Refreshing state... [id=p-1]\n"])
@pytest.mark.parametrize("last_line", ["", "kiln_pot.a: Creation complete after 0s [id=p-2]\n"])
@pytest.mark.parametrize("plan", ["", "Terraform will perform the following actions:\n"])
def test_an_error_does_not_prove_the_end_of_changes_that_follow_it(
    tfcoroner, tmp_path, first_try, plan, last_line
):
    error = 'Error: 403 Forbidden\n\n  with kiln_pot.a,\n  on main.tf line 1, in resource "kiln_pot" "a":\n\n'
    (log := tmp_path / "job.log").write_text(
        f"{first_try}{error}{first_try}{plan}kiln_pot.a: Creating...\n{last_line}"
    )
    got = json.loads(tfcoroner("recover", "--json", "--log", str(log)))
    assert (got["retry"], [one["address"] for one in got["changes"]]) == ("unsafe", ["kiln_pot.a"])


@pytest.mark.parametrize(
    ("end", "is_safe"),
    [
        ("Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n", True),
        ("Error: execution halted\n", False),
    ],
)
def test_after_an_interrupt_only_the_closing_line_shows_that_the_lock_is_free(
    tfcoroner, tmp_path, end, is_safe
):
    (tmp_path / "job.log").write_text(
        "Plan: 1 to add, 0 to change, 0 to destroy.\naws_vpc.a: Creating...\n"
        f"aws_vpc.a: Creation complete after 1s [id=vpc-1]\nInterrupt received.\n{end}"
    )
    got = json.loads(tfcoroner("recover", "--json", "--log", str(tmp_path / "job.log")))
    assert (got["retry"] == "safe") == is_safe


def test_the_last_lines_of_a_calls_error_prove_nothing_safe(tfcoroner, tmp_path):
    (tmp_path / "job.log").write_text(
        "│ Error running command 'setup': exit\n│ status 52. Output:\n╵\nERROR: Job failed: exit code 1\n"
    )
    assert json.loads(tfcoroner("recover", "--json", "--log", str(tmp_path / "job.log")))["retry"] != "safe"


def test_deletes_that_the_cloud_refused_may_be_tried_again(tfcoroner, tmp_path):
    (tmp_path / "job.log").write_text(
        "Plan: 0 to add, 0 to change, 2 to destroy.\n"
        + "".join(f"aws_vpc.{name}: Destroying... [id=vpc-{name}]\n" for name in "ab")
        + "".join(f"╷\n│ Error: deleting VPC (vpc-{name}): 403 ExpiredToken\n│ \n╵\n" for name in "ab")
        + "ERROR: Job failed: exit code 1\n"
    )
    assert json.loads(tfcoroner("recover", "--json", "--log", str(tmp_path / "job.log")))["retry"] == "safe"


@pytest.mark.parametrize(("call", "retry"), [("ReadResource", "safe"), ("PlanResourceChange", "unsafe")])
def test_a_plan_that_lost_its_provider_in_a_refresh_was_never_applied(tfcoroner, tmp_path, call, retry):
    """Core plans each change again as it applies it, so only the first call shows the stage."""
    (log := tmp_path / "job.log").write_text(
        "$ tofu apply -auto-approve -concise\n"
        "  # aws_vpc.a will be created\n"
        "Plan: 1 to add, 0 to change, 0 to destroy.\n\n"
        "Error: Plugin did not respond\n\n"
        "The plugin encountered an error, and failed to respond to the\n"
        f"plugin.(*GRPCProvider).{call} call. The plugin logs may contain more details.\n"
        "ERROR: Job failed: exit code 1\n"
    )
    assert json.loads(tfcoroner("recover", "--json", "--log", str(log)))["retry"] == retry


@pytest.mark.parametrize(("changed_nothing", "expected"), [(True, "safe"), (False, "unsafe")])
def test_an_orphan_stands_in_the_way_only_if_it_may_be_making_a_change(changed_nothing, expected):
    left = Aftermath(end="died", lock="free", changed_nothing=changed_nothing, orphans=[4121])
    assert recovery(left).retry == expected
    assert "orphan_process" in [hazard.kind for hazard in hazards(left)]
