"""Each run in a log gets the verdict that it would get alone."""

import functools
import itertools
import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import toolchain, workspace
from tests.support.diagnosis import CASES, PREFIXES, case_texts, diagnose, essence
from tfcoroner.logs.joining import accounts_of
from tfcoroner.logs.scan import scan_log
from tfcoroner.outlets.text.terminal import render_verdict

RECORDED = sorted(name for name in CASES if name.startswith("recorded-") and case_texts(name)[0].strip())
WITH_TF_LOG = [name for name in RECORDED if CASES[name]["files"][-1].endswith(".tflog")]
ECHOES = ("$ ", "+ ", "##[group]Run ", "[command]/usr/bin/")
PLAN = "Terraform will perform the following actions:\n\nPlan: 1 to add, 0 to change, 0 to destroy.\n"
BUSY = PLAN + "kiln_pot.a: Creating...\n"
REFUSED = BUSY + "\nError: the kiln is cold\n\n  with kiln_pot.a,\n\n"
LOST = BUSY + "\nError: Plugin did not respond\n\n  with kiln_pot.a,\n\n"
DONE = BUSY + "kiln_pot.a: Creation complete after 1s [id=1]\nApply complete! Resources: 1 added.\n"


@functools.cache
def output_of(name):
    return case_texts(name)[0].rstrip("\n") + "\n"


@functools.cache
def begins_with_its_own_output(name):
    """With no echo, nothing may part a run that prints only an error from the one before it."""
    [*_, account] = accounts_of([scan_log([output_of(name)], file="")])
    return not account.stages.keys().isdisjoint({"start", "refresh", "plan"})


def echoed(name, echo, folder=None):
    """Each run that has a folder of its own has a state of its own."""
    command = "plan" if "drift" in name or "forces" in name else "validate" if "goplugin" in name else "apply"
    chdir = "" if folder is None else f"-chdir=module{folder} "
    return f"{echo}terraform {chdir}{command}\n{output_of(name)}"


@functools.cache
def alone(*texts):
    return diagnose(*texts)


def failures(verdicts):
    return [essence(verdict) for verdict in verdicts if verdict.cause != "none"]


def causes(verdicts):
    """Runs on one state share what is left in it, which is in their hazards and in a cancel's advice."""
    return [(*one[:-2], one[0] == "interrupted" or one[-1]) for one in failures(verdicts)]


def prefixed(text, prefix):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


def assert_each_is_judged_alone(outputs, prefix, compared):
    verdict = diagnose(prefixed("".join(outputs), prefix))
    assert compared(verdict.runs) == compared(map(alone, outputs))
    starts = itertools.accumulate((len(text.splitlines()) for text in outputs), initial=1)
    spans = [
        range(*span)
        for span, text in zip(itertools.pairwise(starts), outputs, strict=True)
        if alone(text).cause != "none"
    ]
    assert all(run.first_line in span for run, span in zip(verdict.runs, spans, strict=True))
    assert essence(verdict) in failures(verdict.runs) or (verdict.cause, verdict.runs) == ("none", [])


def two_to_five(names):
    return st.lists(st.sampled_from(names), min_size=2, max_size=5)


@pytest.mark.parametrize("prefix", ["", *PREFIXES.values()], ids=["plain", *PREFIXES])
@settings(max_examples=8)
@given(data=st.data())
def test_recorded_runs_in_one_log_are_each_judged_alone(prefix, data):
    names, echo = data.draw(two_to_five(RECORDED)), data.draw(st.sampled_from(ECHOES))
    assert_each_is_judged_alone([echoed(name, echo, n) for n, name in enumerate(names)], prefix, failures)
    assert_each_is_judged_alone([echoed(name, echo) for name in names], prefix, causes)
    names = data.draw(two_to_five(list(filter(begins_with_its_own_output, RECORDED))))
    assert_each_is_judged_alone(list(map(output_of, names)), prefix, causes)


@settings(max_examples=25)
@given(names=two_to_five(WITH_TF_LOG))
def test_each_run_is_paired_with_its_own_part_of_an_appended_tf_log(names):
    runs = [(echoed(name, "$ "), case_texts(name)[1]) for name in names]
    verdict = diagnose(*map("".join, zip(*runs, strict=True)))
    assert causes(verdict.runs) == causes(alone(*run) for run in runs)


@settings(max_examples=25)
@given(names=two_to_five([name for name in RECORDED if "terragrunt" not in name]), seed=st.integers(0, 1000))
def test_the_interleaved_runs_of_a_matrix_are_told_apart_by_their_labels(names, seed):
    outputs = [echoed(name, "+ ") for name in names]
    lanes = [
        prefixed(text, f"[job-{label}] ").splitlines(keepends=True)
        for label, text in zip("abcde", outputs, strict=False)
    ]
    turns = [index for index, lines in enumerate(lanes) for _ in lines[1:]]
    random.Random(seed).shuffle(turns)
    verdict = diagnose("".join(lanes[index].pop(0) for index in [*range(len(lanes)), *turns]))
    assert failures(verdict.runs) == failures(map(alone, outputs))


def test_plain_output_after_a_plan_in_json_is_the_next_run():
    names = "recorded-tf1.15-drift-json", "recorded-bystander-oom-provider-killed"
    assert_each_is_judged_alone(list(map(output_of, names)), "", failures)


def test_a_death_is_the_verdict_and_the_other_failures_are_shown():
    verdict = diagnose(f"$ terraform apply\n{REFUSED}{LOST}{DONE}")
    assert [(run.cause, run.first_line, run.command) for run in verdict.runs] == [
        ("cloud_api_error", 1, "apply"),
        ("vanished", 11, "apply"),
    ]
    text = " ".join(render_verdict(verdict, colour=False).split())
    assert verdict.cause == "vanished"
    assert "This is the verdict on the `apply` at 0.log:11." in text
    assert "Also - In the `apply` at 0.log:1: " in text


def test_one_runs_error_does_not_explain_the_next_runs_death():
    verdict = diagnose(REFUSED + BUSY + "ERROR: Job failed: exit code 137\n")
    assert [run.cause for run in verdict.runs] == ["cloud_api_error", "killed"]


def test_a_lock_that_the_retry_meets_does_not_explain_why_the_run_stopped():
    verdict = diagnose(BUSY + "\nError: Error acquiring the state lock\n")
    assert [run.cause for run in verdict.runs] == ["unknown", "state_lock"]


def test_one_oom_kill_explains_one_run():
    kill = "[  90.000001] Out of memory: Killed process 41 (tofu) total-vm:9000kB, anon-rss:4096kB\n"
    first, second = (f"{BUSY}job.sh: line 3:    {pid} Killed       tofu apply\n" for pid in (41, 52))
    assert [run.cause for run in diagnose(first + second, kill).runs] == ["oom_kill", "killed"]
    assert [run.cause for run in diagnose(second + second, kill).runs] == ["killed", "oom_kill"]


def test_a_verdict_says_when_the_same_command_then_succeeded():
    def summary(first, second):
        return diagnose(f"$ tofu {first}\n{REFUSED}$ tofu {second}\n{DONE}").summary

    assert summary("apply", "apply").endswith("A later `apply` in these logs succeeded.")
    assert "succeeded" not in summary("-chdir=a apply", "-chdir=b apply")
    assert "succeeded" not in diagnose(REFUSED + DONE + REFUSED).summary


def test_a_single_run_has_no_list_of_runs():
    assert not hasattr(diagnose(LOST), "runs")


@pytest.mark.full
@pytest.mark.parametrize("level", ["error", "debug"])
@pytest.mark.parametrize("tool", [toolchain.terraform, toolchain.opentofu])
def test_real_root_modules_in_one_log_with_one_tf_log(tmp_path, tool, level):
    modules = {
        "lost": workspace.PROVIDER_PANIC,
        "odd": 'output "a" { value = var.b }',
        "good": workspace.HEALTHY,
    }
    tf_log, log = tmp_path / "tf.log", ""
    options = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    for name, config in [*modules.items(), ("again", workspace.PROVIDER_PANIC)]:
        root = workspace.Workspace(tmp_path / name, config, tool(), init=False)
        root.env |= {"TF_LOG": level, "TF_LOG_PATH": str(tf_log)}
        for args in (
            ("init", f"-plugin-dir={toolchain.plugin_dir()}"),
            ("plan", "-out=p"),
            ("apply", "p"),
            ("output",),
        ):
            result = root.run(*args, **options)
            log += result.stdout
            if result.returncode:
                break
    verdict = diagnose(log, tf_log.read_text())
    assert [(run.cause, run.file) for run in verdict.runs] == [
        ("panic", "0.log"),
        ("config_error", "0.log"),
        ("panic", "0.log"),
    ], log
