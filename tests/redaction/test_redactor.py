import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.outlets.reports import samples
from tests.redaction.samples import (
    CORE_LINE,
    DUMP_END,
    DUMP_START,
    HOSTILE_UNITS,
    KEY_BEGIN,
    KEY_END,
    KEY_LINES,
    PROVIDER,
    SECRET,
    redactor_for,
)
from tfcoroner.model.verdict import Evidence
from tfcoroner.redaction.batch import Batch
from tfcoroner.redaction.needles import Needles
from tfcoroner.redaction.redactor import LONG_LINE, MAX_LINE_BYTES, Redactor

FRAGMENTS = [
    *("\n", "\n", "\n", "\r\n", " ", " ", "│ ", "  | ", "\x1b[0m", '"', "\\", "é", "\udcff", " " * 600),
    *("red", "green", "blue", "red green", "green\nblue", "blue red", SECRET, SECRET[:9], SECRET[9:]),
    *(DUMP_START, DUMP_END, KEY_BEGIN, KEY_END, KEY_LINES[0], PROVIDER, CORE_LINE, "panic: ", "A Request: "),
    *(
        "HTTP/1.1 200 OK",
        "tf_http_res_body=",
        "password",
        "token: ",
        "=",
        " = <<EOT",
        "EOT",
        "-var a=",
        "Odd=",
    ),
    "[aws-sdk-go] <",
]
REDACTOR = redactor_for(A=SECRET, B="red green blue", C="green blue red green", D="red green")


@settings(max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40), st.data())
def test_chunking_changes_nothing(fragments, data):
    text = "".join(fragments)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=8)))
    whole = REDACTOR.text(text)
    assert (
        "".join(REDACTOR.stream(text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))) == whole
    )
    assert "".join(REDACTOR.stream(text.splitlines(keepends=True))) == whole
    assert SECRET not in whole
    assert "red green" not in whole
    assert whole.count("\n") == text.count("\n")


@given(st.lists(st.text("ab ", min_size=7, max_size=12), max_size=60), st.text("ab ", max_size=400))
def test_the_search_agrees_with_trying_every_place(needles, text):
    expected = {
        start + offset
        for needle in needles
        for start in range(len(text))
        if text.startswith(needle, start)
        for offset in range(len(needle))
    }
    spans = Needles({needle.encode(): "A" for needle in needles}).spans(Batch(text.encode()))
    assert {place for start, end, _ in spans for place in range(start, end)} == expected


def test_a_line_comes_out_before_the_next_is_asked_for():
    def lines():
        yield "one\nhalf"
        pytest.fail("The stream read ahead.")

    assert next(REDACTOR.stream(lines())) == "one\n"


def test_blank_lines_cannot_hold_a_line_back_for_ever():
    assert next(REDACTOR.stream(iter(["red\n", *["\n"] * 2000, None]))).startswith("red\n")


def test_an_endless_line_is_withheld_and_the_next_is_not():
    redactor = Redactor({})
    chunks = [b"a\n", *[b"x" * (MAX_LINE_BYTES // 4)] * 5, b"\nb"]
    assert b"".join(redactor.stream_bytes(chunks)).decode() == f"a\n{LONG_LINE}\nb"
    assert redactor.withheld_lines == 1


@pytest.mark.full
@pytest.mark.parametrize("start", ["", f"{DUMP_START}\n", f"{KEY_BEGIN}\n", 'token="', '{"@level":"debug",'])
@pytest.mark.parametrize("unit", HOSTILE_UNITS)
def test_no_pattern_backtracks_badly(unit, start):
    """Work that grew with the square of the length would run into the suite's time-out."""
    text = start + unit * (500_000 // len(unit))
    assert redactor_for(A="red green blue", B="aaaaaaaa").text(text).count("\n") == text.count("\n")


def test_a_command_line_hides_values_of_any_length():
    argv = ["terraform", "-var", "a=1", "--var=b=x y", "-backend-config", "c=\n", "-var", "oops", SECRET]
    kept = ["-var-file=a.tfvars", "-backend-config=b.hcl", "-target=a.b"]
    hidden = "[redacted:argument]"
    result = REDACTOR.command_line(argv + kept)
    assert result == [
        *("terraform", "-var", f"a={hidden}", f"--var=b={hidden}", "-backend-config", f"c={hidden}"),
        *("-var", hidden, "[redacted:A]", *kept),
    ]
    assert REDACTOR.command_line(result) == result


def test_a_struct_loses_the_secret_from_every_free_text():
    incident = samples.hostile(SECRET)
    incident.tf_log.variables[SECRET] = "x"
    incident.run.command_line = ["-var", "a=1"]
    for process in incident.processes:
        process.started = process.signal = None
    incident.signature = incident.run.container = incident.run.started = incident.victim.signal = None
    incident.history.first_seen = incident.timeline[0].time = samples.DIED
    result = REDACTOR.struct(incident)
    assert type(result) is type(incident)
    assert SECRET not in msgspec.json.encode(result).decode()
    assert result.run.command_line == ["-var", "a=[redacted:argument]"]
    assert incident.summary == SECRET


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('It was "correct horse', 'It was "[redacted:wrapped]'),
        ("horse battery", "[redacted:wrapped]"),
        ('battery staple", which is wrong', '[redacted:wrapped]", which is wrong'),
        ("a horse battery is not correct", "a horse battery is not correct"),
    ],
)
def test_evidence_loses_the_part_of_a_wrapped_value_that_is_on_its_line(line, expected):
    evidence = Evidence(source="output", text=line)
    assert redactor_for(A="correct horse battery staple").struct(evidence).text == expected


def test_a_struct_keeps_its_ids_times_and_choices():
    incident = samples.full()
    values = ("oom_kill", "environment", "unrecorded_resource", "2026-12-25", "20261225", "9c1f0e5ab2d4")
    assert Redactor(dict.fromkeys(values, "A")).struct(incident) == incident
