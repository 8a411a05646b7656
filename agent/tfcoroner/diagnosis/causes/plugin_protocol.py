"""Core and a provider do not speak the same protocol."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause, provider_of
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import sentence

_ADVICE: AdviceByKind = {
    None: (
        "Use versions of {provider} and {product} that speak one protocol: upgrade the older, then "
        "run `{tf} init -upgrade`.",
    ),
}


class PluginProtocol(FailureCause):
    name = "plugin_protocol"
    label = "Protocol mismatch"
    claim = "core and a provider speak different protocols"
    layer = "provider"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        call = problem.rpc or "a call"
        what = f"does not support {call}" if problem.kind == "method" else "speaks another protocol version"
        return sentence(f"{provider_of(problem)} {what}" + (f": {problem.detail}" if problem.detail else ""))


CAUSE = PluginProtocol()
