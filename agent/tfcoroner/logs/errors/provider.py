"""The kinds of a provider's error. A provider that speaks is alive, so none of them is a death."""

from typing import NamedTuple

from tfcoroner.logs.errors.core_list import find_heading
from tfcoroner.logs.errors.replies import ATTEMPT, find_answer, refusal
from tfcoroner.logs.errors.rules import Meaning, anywhere, at_start, first_that_fits, likely, reason
from tfcoroner.logs.errors.runner import REQUEST, runner_fault
from tfcoroner.logs.syntax.patterns import compiled

_CALL_NOBODY = ("archive", "cloudinit", "external", "local", "null", "random", "template", "terraform",
                "time", "tls")  # fmt: skip

# The plugin libraries' own words for a provider that misuses them.
_BUGS = (
    # The library adds this to an error that has no heading, so any other error says more.
    at_start("unknown", None, "Empty Summary: "),
    anywhere("plugin_error", "bug",
             "is (?:always )?an? (?:issue|error|bug|problem) (?:with|in) the (?:Terraform )?[Pp]rovider",
             "Internal validation of the provider failed", "Invalid address to set: "),
    at_start("plugin_error", "bug", "Value Conversion Error"),
    at_start("environment_error", "state_schema", "Unable to Read Previously Saved State"),
    at_start("interrupted", None, "Operation Canceled"),
)  # fmt: skip

# The call was accepted. What the object then did is the cloud's to explain, whatever its words.
_OUTCOMES = (
    anywhere("cloud_api_error", "failed_state", r"unexpected state '[^']{0,100}', wanted target",
             "polling after [^:]{1,60}: polling failed", "[Ll]ong running operation terminated with status"),
)  # fmt: skip
_WAITS = (
    anywhere("cloud_api_error", "wait_timeout", "timeout while waiting for (?:state|resource) to",
             "timed out waiting for the condition"),
    likely(anywhere("cloud_api_error", "wait_timeout", "context deadline exceeded",
                    r"(?i:timed? ?out\b.{0,40}wait)", r"(?i:wait.{0,200}\btime(?:d | ?)out\b)",
                    "Waiting for rollout to finish")),
)  # fmt: skip

# How the plugin libraries' validators word a bad argument.
_ARGUMENTS = (
    at_start("config_error", "argument", r"expected (?:(?:length|type) of )?\S+ to ",
            r"invalid value for \S{1,100} \(",
            r'"?[\w.]{1,100}"? \(.{1,300}\) (?:can|must|may|is (?:an invalid|not a)|doesn.t match)',
            r'"[\w.]{1,100}":? (?:may|can|should|must|contains|is not a|isn.t a valid'
            r'|only one of|one of|all of)',
            r'(?:only [\w ,-]{1,100} allowed in|\w+ character of) "', "ConflictsWith", "ExactlyOneOf",
            "RequiredWith", "AtLeastOneOf", "Computed attributes? cannot be set", "Invalid Attribute ",
            "Conflicting configuration arguments", "Value for unconfigurable attribute",
            "Invalid or unknown key", "Invalid Configuration for Read-Only",
            "Missing Configuration for Required"),
    anywhere("config_error", "argument", "required field is not set", "invalid or unknown key",
             ": conflicts with "),
)  # fmt: skip

_SOUNDS_LIKE_A_CHECK = (
    r"(?:Invalid|Unsupported|Missing|Duplicate|Incorrect|Conflicting) |.{1,200} must be (?:specified|set)"
)

PROGRAM_FAILED = r"External Program|failed to execute \"|command \"[^\"]{1,300}\" (?:failed|produced)"
_NO_PROGRAM = (
    reason("environment_error", "missing_program", "exit status 127", "executable file not found"),
)
_NO_CONNECTION = (
    reason("environment_error", "provisioner_login", "SSH authentication failed", "ssh: handshake failed",
           "Failed to (?:read|parse) ssh private key", r"http response error: 401",
           after="^(?:(?!Process exited|Output:).)*?"),
    reason("environment_error", "provisioner_connection", r"(?:timeout|interrupted) - last error: .*",
           after="^(?:(?!Process exited|Output:).)*?"),
)  # fmt: skip


class Situation(NamedTuple):
    """What the structure of the log shows of the moment at which the provider spoke."""

    is_known_to_be_providers: bool
    resource_type: str | None
    in_call: bool
    """It had been asked to create, change, destroy or read the resource, so its arguments had passed."""
    at_argument: bool
    in_provider_block: bool


def read(summary: str, text: str, situation: Situation) -> Meaning | None:
    """None when neither the words nor the situation say anything."""
    if compiled(PROGRAM_FAILED).match(summary):
        return read_provisioner(text)
    if found := first_that_fits(_BUGS + _OUTCOMES, text):
        return found
    calls_an_api = (situation.resource_type or "").partition("_")[0] not in _CALL_NOBODY
    if not situation.in_call and (checked := _failed_check(summary, text)):
        return checked
    answer = find_answer(text) if calls_an_api else None
    fault = runner_fault(text, answer)
    # With no failed dial, a slow server is as likely as a broken network.
    if not (answer or (fault and fault.certain)) and compiled(f"{REQUEST}context deadline exceeded").search(
        text
    ):
        return Meaning("cloud_api_error", "no_answer", certain=False)
    if fault and (fault.certain or answer is None):
        return fault
    if (answer is None or not answer.is_plain) and (found := first_that_fits(_WAITS, text)):
        return found
    if answer:
        refused = refusal(text, answer)
        # A provider waits only for a call that was accepted. With a status, it was the poll that failed.
        is_outcome = answer.status is None and compiled(r"(?i:error:? )?[Ww]aiting (?:for|on) ").match(
            summary
        )
        return refused._replace(kind="failed_state") if is_outcome and not refused.kind else refused
    return _by_situation(summary, situation, calls_an_api)


def read_provisioner(text: str) -> Meaning:
    """What the command printed is no evidence about anything but itself."""
    before_output = compiled(r" (?:Output|Error Message): ").split(text, 1)[0]
    found = first_that_fits(_NO_CONNECTION, before_output) if "local-exec" not in text[:20] else None
    return found or first_that_fits(_NO_PROGRAM, before_output) or Meaning("unknown", "provisioner")


def _failed_check(summary: str, text: str) -> Meaning | None:
    """The libraries word some of their checks as core does."""
    as_core = find_heading(summary)
    if as_core and as_core.cause == "config_error" and as_core.is_fixed:
        return Meaning("config_error", "argument")
    return first_that_fits(_ARGUMENTS, text)


def _by_situation(summary: str, situation: Situation, calls_an_api: bool) -> Meaning | None:
    if situation.in_provider_block:
        return Meaning("config_error", "provider_block", certain=False)
    is_attempt = compiled(ATTEMPT).match(summary)
    if not situation.in_call and (situation.at_argument or compiled(_SOUNDS_LIKE_A_CHECK).match(summary)):
        return Meaning("config_error", "argument", certain=False)
    if calls_an_api and (situation.is_known_to_be_providers or (situation.in_call and is_attempt)):
        return Meaning("cloud_api_error", certain=False)
    return None
