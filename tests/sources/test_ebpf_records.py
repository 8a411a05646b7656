import re

from tfcoroner.model.events import Output, Signal
from tfcoroner.sources.ebpf import source


def record(pid, fd, data, lost=0, seconds=1.5):
    return source.OUTPUT.pack(int(seconds * 1e9), lost, pid, fd) + data


def test_unbroken_writes_are_joined_and_keep_their_order():
    records = [
        record(1, 2, b"a"),
        record(9, 2, b"x"),
        record(1, 2, b"b"),
        record(1, 1, b"c"),
        record(1, 2, b"d"),
    ]
    assert [(output.pid, output.fd, output.data) for output in source.decode_outputs(records)] == [
        (1, 2, b"ab"),
        (9, 2, b"x"),
        (1, 1, b"c"),
        (1, 2, b"d"),
    ]


def test_standard_output_keeps_its_times_however_late_it_is_read():
    records = [
        record(1, 1, b"a", seconds=1),
        record(1, 1, b"b", seconds=1.125),
        record(1, 1, b"c", seconds=2),
    ]
    assert source.decode_outputs(records) == [Output(1, 1, 1, b"ab"), Output(2, 1, 1, b"c")]


def test_gaps_are_never_joined_over():
    records = [record(1, 1, b"a"), record(1, 1, b"b", lost=5), record(1, 1, b"", lost=7), record(1, 2, b"")]
    assert source.decode_outputs(records) == [
        Output(1.5, 1, 1, b"a"),
        Output(1.5, 1, 1, b"b", 5),
        Output(1.5, 1, 1, b"", 7),
    ]


def test_writes_from_before_and_after_an_exec_stay_apart():
    records = [record(1, 2, b"a"), record(1, 1, b""), record(1, 2, b""), record(1, 2, b"b")]
    assert [output.data for output in source.decode_outputs(records)] == [b"a", b"b"]


def test_a_senders_name_may_be_any_bytes():
    packed = source.SIGNAL.pack(2_000_000_000, 5, 9, -6, 6, 1001, b"a\xff\0stale")
    assert source.decode_signal(packed) == Signal(2.0, 5, 9, -6, 6, "a\ufffd", 1001)


def test_the_installed_object_was_compiled_for_the_little_endian_bpf_machine():
    header = source.OBJECT.read_bytes()[:20]
    assert re.fullmatch(rb"\x7fELF\x02\x01.{12}\xf7\x00", header, re.DOTALL)
