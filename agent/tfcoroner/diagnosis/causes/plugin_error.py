"""A provider answered wrongly, or with an error of its own."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause, provider_of, target_of
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import sentence

_REPORT = "This is a bug in {provider}: report it to the provider's tracker."
_ANOTHER_VERSION = (
    "Upgrade {provider}, or pin the last version that worked, and report this to the provider's tracker."
)
_ADVICE: AdviceByKind = {
    None: (
        "Act on the underlying error. If it is about a message's size, pass large content by path or URL.",
        "Otherwise try another version of {provider}, and report it to the provider's tracker.",
    ),
    "inconsistent_plan": (f"Plan again, which often passes. {_REPORT}",),
    "inconsistent_result": (
        "The change was made, and the provider then reported a value other than the planned one. Plan "
        f"again to see what is left. {_REPORT}",
    ),
    "absent_after_apply": (
        "The provider made the change, and then could not find the object. Look for it before you apply "
        f"again. {_REPORT}",
    ),
    "invalid": (_ANOTHER_VERSION,),
    "schema": (_ANOTHER_VERSION,),
    "bug": (_ANOTHER_VERSION,),
}


class PluginError(FailureCause):
    name = "plugin_error"
    label = "Provider error"
    claim = "a provider answered with an error"
    layer = "provider"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        call = f" from {problem.rpc}" if problem.rpc else ""
        reason = problem.detail or problem.reason
        what = "returned an error" if problem.kind in ("rpc", "schema", "bug") else "gave a wrong answer"
        return sentence(f"{provider_of(problem)} {what}{call}{target_of(problem)}: {reason}")


CAUSE = PluginError()
