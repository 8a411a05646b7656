"""The Go runtime's messages are kept whole, and any other up to the first word that could be a value."""

import pytest

from tests.logs.outline.places import TRACE
from tests.support.diagnosis import diagnose
from tfcoroner.logs.outline.outliner import outline
from tfcoroner.logs.outline.traces import outline_of_trace


def kept_of(first_line, trace=TRACE):
    log = trace.replace("panic: boom", first_line)
    in_output = "".join(outline([log])).split("\n")[2]
    assert outline_of_trace(log.partition("\n\n")[2]).partition("\n")[0] == in_output
    return in_output


@pytest.mark.parametrize(
    "line",
    [
        "panic: runtime error: invalid memory address or nil pointer dereference [recovered]",
        "panic: runtime error: index out of range [5] with length 3",
        "panic: runtime error: index out of range [-1]",
        "panic: runtime error: slice bounds out of range [:12] with capacity 8",
        "panic: runtime error: makeslice: len out of range",
        "panic: runtime error: hash of unhashable type map[string]interface {}",
        "panic: runtime error: comparing uncomparable type []string",
        "panic: interface conversion: interface {} is nil, not map[string]interface {}",
        "panic: interface conversion: interface {} is *schema.Set, not []interface {}",
        "panic: interface conversion: *types.Foo is not error: missing method Error",
        "panic: value method github.com/a/b.T.String called using nil *T pointer",
        "panic: assignment to entry in nil map",
        "panic: send on closed channel",
        "fatal error: concurrent map iteration and map write",
        "fatal error: all goroutines are asleep - deadlock!",
        "fatal error: sync: unlock of unlocked mutex",
        "fatal error: runtime: out of memory",
        "runtime: out of memory: cannot allocate 4194304-byte block (98304000 in use)",
        "runtime: goroutine stack exceeds 1000000000-byte limit",
        "runtime/cgo: pthread_create failed: Resource temporarily unavailable",
        "SIGSEGV: segmentation violation",
        "panic: invalid argument to Intn",
        "panic: value is marked, so must be unmarked first",
        "panic: reflect: call of nil function",
    ],
)
def test_a_message_with_no_room_for_a_value_is_kept_whole(line):
    assert kept_of(line) == line


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ('Invalid address to set: []string{"a"}', "Invalid address to set: <1 word left out>"),
        ("unexpected response hunter2 from server", "unexpected response <3 words left out>"),
        ("cannot parse 'abc' as JSON", "cannot parse <3 words left out>"),
        ("bad password qwerty for user", "bad password <3 words left out>"),
        ("connecting failed: correct horse", "connecting failed: <2 words left out>"),
        ("cannot use swordfish here", "cannot use <2 words left out>"),
        ("cannot use happy-dog here", "cannot use <2 words left out>"),
        ("cannot use aBcDeF", "cannot use <1 word left out>"),
        ("user=me pw=a", "<2 words left out>"),
        ("bad value 4821 [recovered]", "bad value <1 word left out> [recovered]"),
        ("in a1: assignment to entry in nil map", "in <1 word left out>: assignment to entry in nil map"),
    ],
)
def test_any_other_message_is_cut_where_a_value_could_begin(message, kept):
    assert kept_of(f"panic: {message}") == f"panic: {kept}"


def test_a_fatal_error_is_the_runtimes_own_if_the_stack_shows_that_it_threw():
    line = "fatal error: found bad pointer in Go heap (incorrect use of unsafe or cgo?)"
    thrown = TRACE.replace("[running]:\n", "[running]:\nruntime.throw({0x0, 0x0})\n")
    assert kept_of(line, thrown) == line
    assert kept_of(line) == "fatal error: found bad pointer in Go heap <6 words left out>"


def test_the_verdict_says_where_the_rest_is_and_has_the_same_signature():
    log = TRACE.replace("boom", "cannot use hunter2")
    whole, cut = diagnose(log), diagnose("".join(outline([log])))
    assert cut.summary.endswith(
        ": cannot use <1 word left out>. The job's own log has the rest of the message."
    )
    assert whole.summary.endswith(": cannot use hunter2.")
    assert cut.signature == whole.signature
