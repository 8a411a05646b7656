import pytest
from msgspec.structs import replace

from tests.support.replay import PROVIDER, Replay
from tfcoroner.model.events import Output
from tfcoroner.recording.conclude import conclude
from tfcoroner.settings import Settings

TRACE = "panic: bad key %s\n\ngoroutine 7 [running]:\nmain.f()\n\tmain.go:12 +0x4c\n"


@pytest.mark.parametrize(("log_text", "value"), [(False, "<1 word left out>"), (True, "[redacted:KEY]")])
def test_the_trace_that_only_ebpf_saw_is_kept_without_its_secret(log_text, value):
    player = Replay(without=())
    player.start(10, 100.0)
    player.start(11, 101.0, PROVIDER, parent=10)
    player.deliver(Output(102.0, 11, 2, (TRACE % "planted-value").encode()))
    player.end(11, 102.1, 2 << 8)
    player.end(10, 102.2, 1 << 8)
    [snapshot] = player.final_snapshots()
    conclusion = conclude(replace(snapshot, secrets={"planted-value": "KEY"}), Settings(log_text=log_text))
    files = {file.path: file.content.decode() for file in conclusion.files}
    first_line, rest = files["logs/provider-trace.log"].split("\n", 1)
    assert rest == TRACE.split("\n", 1)[1]
    assert value in first_line
    assert "planted-value" not in first_line
