"""One scan gives an outline and the facts, which lose only the job's text that the outline lacks."""

import pytest
from msgspec import Struct

from tests.logs.outline.places import TRACE
from tests.logs.outline.test_story import CASES, story
from tests.support.diagnosis import decide
from tfcoroner.logs.account import Account
from tfcoroner.logs.outline.outliner import scan_with_outline
from tfcoroner.logs.scan import scan_log
from tfcoroner.logs.terraform.changes import ChangeList

# A new field that holds only tfcoroner's own words does not belong here. Give it a Literal type.
JOBS_TEXT = {
    *("Evidence.text", "Command.words", "Command.folder", "Errors.distinct", "Lock.holder", "Trace.message"),
    *("Problem.summary", "Problem.reason", "Problem.detail", "Problem.evidence", "Problem.provider_block"),
    *("ProviderId.name", "ProviderId.address"),
}


def changed_fields(whole, cut, name=""):
    if isinstance(whole, Struct):
        for field in whole.__struct_fields__:
            yield from changed_fields(
                getattr(whole, field), getattr(cut, field), f"{type(whole).__name__}.{field}"
            )
    elif isinstance(whole, dict) and whole.keys() == cut.keys():
        yield from changed_fields(list(whole.values()), list(cut.values()), name)
    elif isinstance(whole, list) and len(whole) == len(cut):
        for pair in zip(whole, cut, strict=True):
            yield from changed_fields(*pair, name)
    elif (whole.seen() != cut.seen()) if isinstance(whole, ChangeList) else whole != cut:
        yield name


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("kernel-")])
def test_the_facts_lose_only_the_jobs_text_and_give_the_same_verdict(name):
    texts = {path.name: path.read_text() for path in CASES[name]}
    whole = [scan_log([texts[file]], file=file, trust_kernel_lines=False, one_run=True) for file in texts]
    cut = [scan_with_outline([texts[file]], file=file)[1] for file in texts]
    assert set(changed_fields(whole, cut)) - JOBS_TEXT == set()
    assert story(decide(cut)) == story(decide(whole))


def test_evidence_quotes_the_line_of_the_outline():
    [outline], log = scan_with_outline([TRACE.replace("boom", "bad value 4821 in the plugin")], file="a")
    [trace] = Account.of_one_run([log]).traces
    assert trace.message == "bad value <4 words left out>"
    assert trace.evidence[-1].text == f"panic: {trace.message}"
    assert all(one.text in outline for one in trace.proof())


@pytest.mark.parametrize("head", ["      + data = <<-EOT\n", "╷\n│ Error: a\n│ b\n", "panic: a\n"])
def test_what_a_gap_cuts_off_hides_nothing_after_it(head):
    outlines, log = scan_with_outline([head, "", TRACE], file="a")
    assert outlines[1:] == ["", TRACE]
    assert [trace.message for trace in Account.of_one_run([log]).traces] == ["boom"]


def test_errors_that_differ_only_in_the_jobs_text_become_one_and_keep_their_count():
    errors = "".join(f"Error: refused value{n}\n  with a_b.c[{n}],\n" for n in range(40))
    [[run]] = scan_with_outline([errors], file="a")[1].lanes
    [error] = run.errors.distinct.values()
    assert (error.address, error.text, error.count) == ("a_b.c", "<2 words left out>", 40)
