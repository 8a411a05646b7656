import functools
import random
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.diagnosis import (
    CASE_FOLDER,
    CASES,
    PREFIXES,
    REPORTED_CASES,
    REPORTED_FOLDER,
    case_texts,
    decide,
    diagnose,
    essence,
)
from tfcoroner.logs.scan import Scanner, scan_log
from tfcoroner.logs.syntax.lines import LineBatcher

NOISE = (
    "",
    "Downloading artifacts for build (4121)...",
    '2026-03-01T10:00:00.000Z [TRACE] vertex "a.b": visit complete',
    "2026-03-01T10:00:00.000Z [DEBUG] provider.terraform-provider-other_v1.0.0: state: panic: "
    "no, Error: none",
    "npm notice 3 packages are looking for funding",
    "heartbeat 14: 0 errors, 2 warnings, memory fine",
    "the word Killed, or fatal error, in the middle of a sentence",
    "[ 1200.000001] eth0: link is up",
)
names = st.sampled_from(sorted(CASES))


@functools.cache
def clean_essence(name):
    return essence(diagnose(*case_texts(name)))


def holds(want, got):
    if isinstance(want, dict):
        return isinstance(got, dict) and all(holds(value, got.get(key)) for key, value in want.items())
    return want == got


def words_of(verdict):
    hazards = [hazard["text"] for hazard in verdict["hazards"]]
    errors = [f"{error['address']} {error['text']}" for error in verdict["errors"]]
    parts = [words_of(part) for key in ("runs", "units") for part in verdict.get(key) or []]
    return "\n".join([verdict["summary"], *verdict["advice"], *hazards, *errors, *parts])


@pytest.mark.parametrize(
    ("folder", "case"),
    [pytest.param(CASE_FOLDER, case, id=name) for name, case in CASES.items()]
    + [pytest.param(REPORTED_FOLDER, case, id=name) for name, case in REPORTED_CASES.items()],
)
def test_a_labelled_case_gets_its_answer(folder, case):
    verdict = msgspec.to_builtins(diagnose(*((folder / file).read_text() for file in case["files"])))
    words = words_of(verdict)
    assert [pattern for pattern in case.get("says", []) if not re.search(pattern, words)] == []
    assert [pattern for pattern in case.get("never", []) if re.search(pattern, words)] == []
    for key, want in case["expect"].items():
        if key == "cause":
            assert verdict[key] in (want if isinstance(want, list) else [want])
        elif key == "oom_kills":
            assert all(holds(*pair) for pair in zip(want, verdict[key], strict=True))
        elif key in ("hazards", "units"):
            assert all(any(holds(item, got) for got in verdict[key]) for item in want)
        else:
            assert holds(want, verdict[key])


def test_evidence_points_at_the_line_that_holds_it():
    checked = 0
    for name in CASES:
        texts = case_texts(name)
        for evidence in diagnose(*texts).evidence:
            line = texts[int(evidence.file.removesuffix(".log"))].split("\n")[evidence.line - 1]
            words = [word for word in evidence.text.split() if word.isalnum()]
            assert all(word in line for word in words), (name, evidence)
            checked += 1
    assert checked > len(CASES)


@given(seed=st.integers(0, 2**32), chosen=st.lists(names, min_size=3, max_size=3))
def test_noise_between_lines_changes_no_verdict(seed, chosen):
    dice = random.Random(seed)
    for name in chosen:
        texts = case_texts(name)
        noisy = [
            "".join(
                f"{line}\n" + f"{dice.choice(NOISE)}\n" * (dice.random() < 0.3) for line in text.split("\n")
            )
            for text in texts
        ]
        assert essence(diagnose(*noisy)) == clean_essence(name), name


@given(chosen=st.lists(names, min_size=1, max_size=3, unique=True), data=st.data())
def test_the_order_of_the_files_changes_no_verdict(chosen, data):
    files = [
        (file, text)
        for name in chosen
        for file, text in zip(CASES[name]["files"], case_texts(name), strict=True)
    ]

    def verdict_on(ordered):
        return decide([scan_log([text], file=file) for file, text in ordered])

    assert verdict_on(data.draw(st.permutations(files))) == verdict_on(files)


@given(name=names, size=st.integers(1, 300), line_end=st.sampled_from(["\n", "\r\n", "\r"]))
def test_line_ends_and_the_size_of_chunks_change_no_verdict(name, size, line_end):
    text = case_texts(name)[0]
    saved = text.replace("\n", line_end)
    chunks = (saved[start : start + size] for start in range(0, len(saved), size))
    assert decide([scan_log(chunks, file="0.log")]) == diagnose(text)


@pytest.mark.parametrize("system", PREFIXES)
def test_a_ci_systems_prefix_changes_no_verdict(system):
    for name in CASES:
        texts = case_texts(name)
        prefixed = ["".join(f"{PREFIXES[system]}{line}\n" for line in text.split("\n")) for text in texts]
        assert essence(diagnose(*prefixed)) == clean_essence(name), name


def read_line_by_line(text, file):
    scanner = Scanner(file, None, trust_kernel_lines=True)
    scanner.last_lines.add("".join(LineBatcher([text])), 0)
    for line in "".join(LineBatcher([text])).split("\n"):
        scanner.read_line(line)
    scanner.close()
    return scanner.log


def test_skipping_dull_lines_and_reading_stretches_change_no_verdict():
    for name in CASES:
        slowly = [read_line_by_line(text, f"{number}.log") for number, text in enumerate(case_texts(name))]
        assert decide(slowly) == diagnose(*case_texts(name)), name


def test_a_live_jobs_output_never_proves_an_oom_kill():
    proving = [name for name in CASES if diagnose(*case_texts(name)).cause == "oom_kill"]
    assert len(proving) > 10
    for name in proving:
        verdict = decide(
            [scan_log([text], file="out", trust_kernel_lines=False) for text in case_texts(name)]
        )
        assert verdict.cause != "oom_kill"
        assert verdict.oom_kills == []
