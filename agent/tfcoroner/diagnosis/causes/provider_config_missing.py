"""The state has a resource whose provider block is gone."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause
from tfcoroner.logs.facts import Problem

_ADVICE: AdviceByKind = {
    None: (
        "Restore the provider block, and move it to the root module.",
        'Run `{tf} apply -refresh-only` ("Refresh state" in HCP Terraform) so that the state points '
        "to it, and only then remove the module.",
    ),
}


class ProviderConfigMissing(FailureCause):
    name = "provider_config_missing"
    label = "Provider block missing"
    claim = "a provider's configuration is gone"
    layer = "configuration"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        resource = problem.address or "a resource"
        block = problem.provider_block or "its provider"
        return f"The state has {resource}, but the configuration of {block} is gone."


CAUSE = ProviderConfigMissing()
