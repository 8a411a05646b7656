"""Something on the runner is missing or broken."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause, in_its_place, reason_of, said_by
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import sentence

_ADVICE: AdviceByKind = {
    "disk": ("Free some disk space on the runner. Old .terraform folders are often the largest.",),
    "credentials": ("Give the job its credentials: check the variables, the profile, or the runner's role.",),
    "network": (
        "Check that the runner can reach the address in the error: DNS, proxy, firewall and CA certificates.",
    ),
    "certificate": (
        "The runner does not accept the server's certificate. Check the address, the runner's CA "
        "certificates and clock, and whether a proxy stands in between.",
    ),
    "busy_file": (
        "Another process is running or writing that file. Do not share a plugin cache or a .terraform "
        "folder between concurrent runs.",
    ),
    "missing_file": (
        "Check that the file in the error exists in this job. What an earlier job made must be passed on.",
    ),
    "node_heap": (
        "Node ran out of JavaScript heap, and {product} did not. Raise the heap with "
        "NODE_OPTIONS=--max-old-space-size=MIB.",
    ),
    "provisioner_connection": (
        "No command ran. Check that the runner can reach the host's SSH or WinRM port: the address, "
        "the firewall, and whether the host has finished booting.",
    ),
    "provisioner_login": ("No command ran. Check the user and the key or password in the connection block.",),
    "state_file": (
        "The state is damaged, or a newer version wrote it. Use that version, or restore the state's last "
        "good copy.",
    ),
    "state_digest": (
        "The state in S3 and its digest in DynamoDB differ. Try again in a minute. If that lasts, make sure "
        "that the state is the right one, and correct the Digest item as the error says.",
    ),
    "plan_file": (
        "Apply needs the whole file that a successful `{tf} plan -out` wrote, and the same version of "
        "{product}. A plan made in another job must be passed on.",
    ),
    "limits": ("Raise the job's limits (`ulimit -a`), or lower -parallelism.",),
    "files": ("Check the owner and mode of the path in the error, and how its folder is mounted.",),
    "init": (
        "Run `{tf} init` in this folder first. After a change of backend, add -reconfigure or "
        "-migrate-state.",
    ),
    "core_version": (
        "Install the version of {product} that the configuration, the state or the plan asks for.",
    ),
    "provider_version": (
        "A newer provider wrote this state. Select that version or later, and run `{tf} init -upgrade`.",
    ),
    "state_schema": (
        "Another version of the provider wrote this state. Go back to that version, or run `{tf} "
        "apply -refresh-only` with this one.",
    ),
    "workspace": (
        "See what exists with `{tf} workspace list`. In a script, use `{tf} workspace select -or-create`.",
    ),
    "input": ("Check that the file or folder in the error is in the job's folder, and whole.",),
    "stale_plan": ("The state changed after the plan was made. Plan again.",),
    "module": (
        "Check the module's source and ref, the job's credentials for it, and any path in the error.",
    ),
    "backend": ("Check the backend's settings, and the job's access to it.",),
    "no_input": (
        "Nobody can answer in CI. Apply a saved plan or pass -auto-approve; for init, pass -force-copy or "
        "-reconfigure.",
    ),
    "not_run": (
        "Status 127 means that a program was not found, and 126 that it may not be executed. Check the PATH, "
        "the program's mode, and any version manager's shim.",
    ),
    "wrapper_version": ("Install a version that meets the constraint in the error.",),
    "state_bucket": ("Check the bucket's name and region, and that the job's identity may list it.",),
    "bad_program": ("The program's file is damaged or built for another platform. Install it again.",),
    "missing_program": ("Install the missing program on the runner, or put it on the PATH.",),
}
_WHAT_HAPPENED = {
    "network": "a connection from the runner failed",
    "certificate": "a connection from the runner failed",
    "proxy": "a proxy asked for credentials, and did not pass the call on",
    "credentials": "the job has no credentials that work",
    "disk": "a disk is full",
    "provisioner_connection": "a provisioner could not connect",
    "provisioner_login": "a provisioner could not log in",
    "download": "a module could not be downloaded",
    "module": "a module could not be fetched",
    "backend": "the state's backend could not be used",
    "bad_program": "a program could not be run",
    "not_run": "a program could not be run",
    "node_heap": "a Node program ran out of memory",
}


class EnvironmentFault(FailureCause):
    name = "environment_error"
    label = "Environment error"
    claim = "the job's environment is at fault"
    layer = "environment"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        what = _WHAT_HAPPENED.get(problem.kind or "", "the job's environment is at fault")
        if problem.speaker == "provider":
            return f"{sentence(in_its_place(what, problem))} {said_by(problem)}"
        return sentence(f"{in_its_place(what, problem)}: {reason_of(problem)}")

    def advice(self, fate: Failed, found: Detection) -> list[str]:
        """A provider's words may have many reasons: one with no address dials localhost, for example."""
        is_providers = fate.problem.speaker in ("provider", None) and fate.problem.kind != "not_run"
        return [] if is_providers else super().advice(fate, found)


CAUSE = EnvironmentFault()
