import json
import os
import signal
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import toolchain, workspace
from tests.support.provider_tap import tapped_plugins
from tfcoroner.model.verdict import Call
from tfcoroner.sources.ebpf import provider_stderr
from tfcoroner.sources.ebpf.provider_stderr import ProviderStderr

PANIC = b"panic: boom\n\ngoroutine 7 [running]:\nmain.(*T).f({0x1, 0x2}, ...)\n\tmain.go:12 +0x4c\n"


def log(message, request="1", **fields):
    line = {"@level": "trace", "@message": message, "tf_req_id": request, "tf_rpc": "ReadResource"} | fields
    return json.dumps(line).encode() + b"\n"


def fed(*pieces):
    stderr = ProviderStderr()
    for piece in pieces:
        stderr.feed(piece)
    return stderr


def tapped(tmp_path, config):
    plugins, records = tapped_plugins(toolchain.plugin_dir(), tmp_path)
    return workspace.Workspace(tmp_path / "job", config, toolchain.opentofu(), plugin_dir=plugins), records


def wait_for(records, wanted):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        for record in records.iterdir():
            if wanted(data := record.read_bytes()):
                return data
        time.sleep(0.05)
    pytest.fail("No provider wrote what was expected.")


def test_real_healthy_providers_leave_no_call_and_no_trace(tmp_path):
    job, records = tapped(tmp_path, workspace.HEALTHY + 'data "local_file" "c" { filename = "main.tf" }\n')
    assert job.run(*workspace.APPLY).returncode == 0
    seen = set()
    for record in records.iterdir():
        stderr = ProviderStderr()
        for line in record.read_bytes().splitlines(keepends=True):
            stderr.feed(line)
            seen |= {(call.rpc, call.type) for call in stderr.calls()}
        assert (stderr.calls(), stderr.trace()) == ([], "")
    assert seen >= {
        ("ApplyResourceChange", "random_id"),
        ("ApplyResourceChange", "time_static"),
        ("ReadDataSource", "local_file"),
    }


@pytest.mark.parametrize(
    ("config", "prefix", "start", "kind"),
    [
        (workspace.PROVIDER_PANIC, (), "panic: invalid argument to Intn\n", "random_integer"),
        (workspace.PROVIDER_GO_OOM, workspace.ADDRESS_LIMIT, "runtime: out of memory: ", "random_id"),
    ],
    ids=["panic", "out of memory"],
)
def test_a_real_trace_is_kept_whole_with_its_call(tmp_path, config, prefix, start, kind):
    job, records = tapped(tmp_path, config)
    assert job.run(*workspace.APPLY, prefix=prefix).returncode == 1
    data = wait_for(records, lambda data: b"\ncreated by " in data)
    stderr = fed(data)
    assert stderr.trace().startswith(start)
    assert stderr.trace() == data[data.index(start.encode()) : data.rindex(b"\n") + 1].decode()
    assert stderr.calls() == [Call(rpc="ApplyResourceChange", type=kind)]


def test_a_real_slow_call_is_in_flight(tmp_path):
    job, records = tapped(tmp_path, workspace.SLOW_CALL % 60)
    core = job.start(*workspace.APPLY, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        data = wait_for(records, lambda data: b'"ApplyResourceChange"}\n' in data)
    finally:
        os.killpg(core.pid, signal.SIGKILL)
        core.wait()
    assert fed(data).calls() == [Call(rpc="ApplyResourceChange", type="time_sleep")]


@given(st.lists(st.integers(0, 400)))
def test_the_result_does_not_depend_on_where_writes_are_cut(cuts):
    data = log("Received request") + log("Received request", "2", tf_resource_type="a_b")
    data += log("Served request") + PANIC
    edges = [0, *sorted(cuts), len(data)]
    stderr = fed(*(data[edges[i] : edges[i + 1]] for i in range(len(edges) - 1)))
    assert (stderr.calls(), stderr.trace()) == ([Call(rpc="ReadResource", type="a_b")], PANIC.decode())


LINES = [
    *(
        log(message, request)
        for message in ("Received request", "Received downstream response", "Served request")
        for request in "12"
    ),
    log("Received request", "3", tf_rpc="not a name"),
    log("Received request", "4" * 200),
    b'{"@level":"trace"}\n',
    *PANIC.splitlines(keepends=True),
    b"tf5server.(*server).ReadResource(0x1)\n",
]


@given(st.lists(st.lists(st.sampled_from(LINES), max_size=4).map(b"".join), max_size=12))
def test_lines_that_are_decoded_together_give_what_they_give_apart(batches):
    together, apart = fed(*batches), fed(*(half for batch in batches for half in (batch[:1], batch[1:])))
    assert (together.calls(), together.trace()) == (apart.calls(), apart.trace())


@given(st.integers(0, len(PANIC)))
def test_a_log_line_that_lands_inside_the_trace_is_taken_out(at):
    stderr = fed(PANIC[:at], log("Received request", body="secret"), PANIC[at:])
    assert (stderr.calls(), stderr.trace()) == ([Call(rpc="ReadResource")], PANIC.decode())


def test_only_the_call_that_unwound_without_an_answer_is_blamed_for_a_panic():
    stderr = fed(
        log("Received request", "1", tf_resource_type="guilty"),
        log("Received request", "2", tf_resource_type="innocent"),
        log("Served request", "1"),
        log("Received downstream response", "2"),
        log("Served request", "2"),
        PANIC,
    )
    assert stderr.calls() == []
    stderr.feed(b"tf5server.(*server).ReadResource(0x1)\n")
    assert stderr.calls() == [Call(rpc="ReadResource", type="guilty")]


def test_nothing_but_the_trace_is_kept():
    noise = b"2026/01/02 03:04:05 [DEBUG] password=secret\n"
    header, stack = PANIC.split(b"\n\n")
    stderr = fed(b"token secret\n", header + b"\n", noise, b"\n" + stack, noise, b"Authorization: secret\n")
    assert stderr.trace() == PANIC.decode()


def test_words_that_only_look_like_a_crash_are_no_trace():
    assert fed(b"panic: retrying\nthe secret\n", b"runtime: go1.26\n").trace() == ""


@pytest.mark.parametrize("death", [PANIC.replace(b"boom", b"last"), b"fatal error: concurrent map writes\n"])
def test_the_last_trace_replaces_a_panic_that_was_survived(death):
    assert fed(PANIC, death).trace() == death.decode()


def test_a_gap_ends_the_trace_and_forgets_calls_that_may_have_been_answered():
    stderr = fed(log("Received request"), PANIC, b"main.cut(")
    stderr.feed(b"other.g()\n\tother.go:1 +0x1\n", lost_before=100)
    assert (stderr.calls(), stderr.trace()) == ([], PANIC.decode())


def test_an_overlong_message_keeps_no_half_of_a_word():
    padding = b"x" * (provider_stderr.MAX_LINE_BYTES - 15)
    trace = fed(PANIC.replace(b"boom", padding + b" secret-" + b"0" * 40)).trace()
    assert trace == PANIC.replace(b"boom", padding + b" [...]").decode()


@pytest.mark.parametrize(
    "line",
    [
        log("Received request", tf_resource_type="<script>"),
        log("Received request", tf_rpc=7),
        log("Received request")[:-9] + b"\n",
        log("Received request").replace(b"Read", b"\xff"),
        log("Received request")[:-2] + b',"a":' + b"[" * 5000 + b"\n",
    ],
    ids=["markup", "number", "cut", "not UTF-8", "nested"],
)
def test_a_malformed_call_is_ignored(line):
    assert fed(line, log("Received request", "2")).calls() == [Call(rpc="ReadResource")]


def test_floods_stay_within_the_limits():
    stderr = fed(*(log("Received request", str(number)) for number in range(1000)), PANIC)
    stderr.feed(b"main.f()\n\tmain.go:1 +0x1\n" * 10000)
    assert len(stderr.calls()) == provider_stderr.MAX_CALLS
    assert 60000 < len(stderr.trace()) <= provider_stderr.MAX_TRACE_BYTES
