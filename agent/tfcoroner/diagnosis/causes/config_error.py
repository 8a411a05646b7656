"""The configuration or the command line is wrong."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause, place_of, reason_of, target_of
from tfcoroner.diagnosis.signature import without_values
from tfcoroner.diagnosis.wording.advice import ANSWER_BEFOREHAND
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import sentence, waiting_for_an_answer

_ADVICE: AdviceByKind = {
    None: ("Correct the configuration{at}. `{tf} validate` finds the mistakes that need no values.",),
    "argument": ("Check the argument{at} against the documentation of this version of {provider}.",),
    "provider_block": (
        "Check the provider block{at}, and the variables and files from which the provider takes its "
        "settings and credentials.",
    ),
    "provisioner_name": ("Check the provisioner's name. Core has `file`, `local-exec` and `remote-exec`.",),
    "variable": ("Give the variable a value with -var, -var-file or TF_VAR_name, or give it a default.",),
    "prompt": (ANSWER_BEFOREHAND,),
    "no_files": ("Run it in the folder that holds the .tf files, or name that folder with -chdir.",),
    "missing_file": (
        "The file must exist before the run starts. Check the path{at}, and write it from path.module.",
    ),
    "condition": ("A check that the configuration makes{at} has failed. Its message says what must hold.",),
    "function_panic": (
        "Check the values that are passed to the function{at}. Null, empty and sensitive ones often do this.",
        "A function should never panic, so try the latest version of the program that has it.",
    ),
    "protected": (
        "The plan would destroy a resource that has prevent_destroy. Undo the change that replaces it, or "
        "lift that setting if you mean to destroy it.",
    ),
    "unknown_value": (
        "count and the keys of for_each must be known when planning. Build them from fixed values, or apply "
        "what they depend on first, with -target.",
    ),
    "cycle": ("Remove one of the references between those objects. `{tf} graph -draw-cycles` shows them.",),
    "destroy_cycle": (
        "The cycle comes from the order of destroying, so the configuration alone looks sound. Make the "
        "change in two applies, with -target for the first, or set create_before_destroy alike on them.",
    ),
    "constraints": (
        "`{tf} providers` shows which module asks for which versions of {provider}. Change one of those "
        "constraints, so that a released version meets them all.",
    ),
    "import_missing": ("Check the ID, and the region and account that the provider is set to.",),
    "import_managed": (
        "The state already has that address. Skip the import, or remove it from the state first.",
    ),
    "terragrunt": ("Correct Terragrunt's own configuration{at}, or the folder in which it runs.",),
    "no_outputs": (
        "Apply the unit that it depends on first. To plan before that, give the dependency block "
        "mock_outputs.",
    ),
    "format": ("Run `{tf} fmt -recursive`, and commit the files that it changes.",),
    "usage": ("Correct the command's arguments, and check TF_CLI_ARGS for more of them.",),
}
_IN_A_DOWNLOADED_MODULE = (
    "That place is in a downloaded module, and `init` overwrites any edit there. Check the values that you "
    "pass to the module, and that its version fits the versions of the providers and of core."
)
_WHAT_IS_WRONG = {
    "terragrunt": "Terragrunt's configuration is wrong",
    "no_outputs": "A unit's dependency has no outputs yet",
    "format": "Some files are not formatted as `fmt -check` wants",
    "usage": "The command line is wrong",
    "argument": "A provider did not accept an argument",
    "provider_block": "A provider could not be configured",
    "provisioner_name": "The configuration names a provisioner that core does not have",
    "function_panic": "Nothing died. A function panicked",
    "condition": "A condition does not hold",
    "constraints": "No version meets the constraints",
}


class ConfigError(FailureCause):
    name = "config_error"
    label = "Configuration error"
    claim = "the configuration is at fault"
    layer = "configuration"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        if problem.kind == "prompt":
            return waiting_for_an_answer(problem.detail)
        what = _WHAT_IS_WRONG.get(problem.kind or "", "The configuration is wrong")
        where = place_of(problem) or target_of(problem)
        return sentence(f"{what}{where}: {reason_of(problem)}")

    def advice(self, fate: Failed, found: Detection) -> list[str]:
        is_downloaded = ".terraform/modules/" in (fate.problem.place or "").replace("\\", "/")
        if is_downloaded and fate.problem.kind in (None, "argument"):
            return [_IN_A_DOWNLOADED_MODULE]
        return super().advice(fate, found)

    def subject(self, problem: Problem) -> list[str | None]:
        return [*super().subject(problem), without_values(problem.summary)]


CAUSE = ConfigError()
