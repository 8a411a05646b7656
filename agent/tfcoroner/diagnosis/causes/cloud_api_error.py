"""A provider's call to its API failed."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import FailureCause, in_its_place, said_by, target_of
from tfcoroner.logs.facts import Problem, Reply
from tfcoroner.phrases import sentence

_NO_KNOWN_KIND = (
    "Act on the reason that is quoted. `TF_LOG=DEBUG TF_LOG_PATH=tf.log` records the calls behind it, "
    "and may record secrets."
)
# For each kind of refusal, what it was about, and what to do.
_REFUSALS: dict[str | None, tuple[str, str]] = {
    "invalid_parameter": ("an invalid parameter", "Correct the argument that the error names."),
    "quota": (
        "a quota or a lack of capacity",
        "Ask for a higher quota, remove what is unused, or choose another size or region.",
    ),
    "duplicate": (
        "a name that is taken",
        "If the object is yours, adopt it with `{tf} import {address} ID`. Otherwise choose another name.",
    ),
    "dependency": (
        "something still depends on it",
        "Remove or detach what uses it first. If that is in this configuration, "
        "add depends_on or create_before_destroy.",
    ),
    "throttling": ("throttling", "Rerun with a lower -parallelism, and raise the provider's retry limit."),
    "disabled": (
        "a service that is switched off",
        "Enable the service that the error names for this project or subscription, wait a few minutes, "
        "and run it again.",
    ),
    "authentication": (
        "credentials that it does not accept",
        "Check that the job has the right kind of token or credentials for this call, and that they "
        "have not expired.",
    ),
    "permissions": ("permissions", "Check which identity the job runs as, and that it may make this call."),
    "not_found": (
        "something that does not exist",
        "Check the name, region and account. If it was deleted by hand, run `{tf} apply -refresh-only`.",
    ),
    "hidden": (
        "something that does not exist, or that the job may not see",
        "Check the name, region and account, and that the job's identity may use the object.",
    ),
    "conflict": (
        "a conflict",
        "If something else is changing the object, wait for that to finish, then run it again.",
    ),
    "refused": ("", _NO_KNOWN_KIND),
}
# For each other kind, what happened, and what to do.
_FAILURES: dict[str | None, tuple[str, str]] = {
    "server_error": (
        "the API failed with a fault on its side",
        "Look at the service's status page or its server's log. Plan before you run it again: the call "
        "may have taken effect.",
    ),
    "wait_timeout": (
        "a wait timed out",
        "Look at the object itself, and at its events, to see why it was not ready. If it is only slow, "
        "raise the resource's timeout.",
    ),
    "no_answer": (
        "a call got no answer in time",
        "If other calls to that address worked, the server is slow: raise the provider's or the resource's "
        "timeout. If none did, check that the runner can reach it.",
    ),
    "failed_state": (
        "the call was accepted, and the object then ended in a state that was not wanted",
        "Look at the object's own events or log for the reason. Plan before you run it again: the object "
        "may still exist.",
    ),
    "release_pending": (
        "an earlier operation has left the Helm release pending",
        "If no other run is going, see `helm history RELEASE`, and roll back with `helm rollback RELEASE`. "
        "A first install has nothing to go back to, so uninstall it.",
    ),
    None: ("a call failed", _NO_KNOWN_KIND),
}


class CloudApiError(FailureCause):
    name = "cloud_api_error"
    label = "API error"
    claim = "a provider's call to its API failed"
    layer = "cloud"
    advice_by_kind = {kind: (advice,) for kind, (_, advice) in (_REFUSALS | _FAILURES).items()}

    def describe(self, problem: Problem, found: Detection) -> str:
        reply = problem.reply or Reply()
        known = ", ".join(str(part) for part in (reply.status, reply.code) if part)
        codes = f" ({known})" if known else ""
        target = " for the state's backend" if problem.obstacle == "backend" else None
        if problem.kind not in _REFUSALS:
            what = _FAILURES.get(problem.kind, _FAILURES[None])[0]
            return f"{sentence(in_its_place(what + (target or '') + codes, problem))} {said_by(problem)}"
        refuser = "The SDK, before sending it," if reply.by_sdk else "The cloud's API"
        call = " ".join(filter(None, [reply.service, reply.operation])) or "a call"
        about = _REFUSALS[problem.kind][0]
        refusal = f"{refuser} refused {call}{target or target_of(problem)}{': ' + about if about else ''}"
        return f"{refusal}{codes}. {said_by(problem)}"


CAUSE = CloudApiError()
