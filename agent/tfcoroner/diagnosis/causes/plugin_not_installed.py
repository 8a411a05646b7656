"""A provider is missing, or is not the one that the lock file names."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause, provider_of, reason_of
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import sentence

_ADVICE: AdviceByKind = {
    None: (
        "Run `{tf} init` in this folder, on this machine. From 1.1 it also drops unused providers "
        "from the lock file.",
        "If only the state still needs {provider}, as after a module upgrade, list it in the root's "
        "required_providers until its resources are gone.",
    ),
    "checksum": (
        "Delete .terraform and run `{tf} init`. Do not share a plugin cache between concurrent runs.",
        "If the lock file comes from another platform, add this one with `{tf} providers lock "
        "-platform=OS_ARCH`.",
    ),
    "signature": (
        "The registry holds no valid key for this release's signature. Try the latest {product}, or another "
        "version of {provider}. Only its publisher can register a key.",
    ),
    "locked_version": (
        "The lock file holds a version that the constraints no longer allow. Run `{tf} init -upgrade`, and "
        "commit .terraform.lock.hcl.",
    ),
    "no_such_provider": (
        "Give {provider} its right source in required_providers, in every module that uses it. "
        "`{tf} providers` shows which module asks for the wrong one.",
    ),
    "platform": (
        "This version has no build that can run here. Choose a version that has, replace the provider, or "
        "use a runner of another platform.",
    ),
    "unavailable": (
        "Check the source and the version constraints of {provider} with `{tf} providers`, then run "
        "`{tf} init -upgrade`.",
    ),
    "download": (),
}
_WHAT_IS_WRONG: dict[str | None, str] = {
    "checksum": "does not match the lock file's checksums",
    "download": "could not be downloaded",
}


class PluginNotInstalled(FailureCause):
    name = "plugin_not_installed"
    label = "Provider not installed"
    claim = "a provider is missing or damaged"
    layer = "environment"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        what = _WHAT_IS_WRONG.get(problem.kind, "is not installed")
        return sentence(f"{provider_of(problem)} {what}: {reason_of(problem)}")


CAUSE = PluginNotInstalled()
