"""Finds a server's answer inside an error. That shows who is at fault, and never what would mend it."""

import functools
import re
from typing import NamedTuple

from tfcoroner.logs.errors.rules import Meaning
from tfcoroner.logs.syntax.patterns import compiled

_STATUS = (
    r"(?i:status ?_?code\"?[:= ]{1,3}|googleapi: Error |unexpected status |\bstatus[=:] ?|RESPONSE "
    r"|HTTP(?:/[\d.]+| error:?| status:?)? "
    r"|response code:? |API error:? \(?|(?:GET|POST|PUT|PATCH|DELETE) https?://\S{1,300}: |\bCode: "
    r"|Error Code: |\bError )"
    r"(?P<status>[45]\d\d)\b"
    r"|\b(?P<named>[45]\d\d)[ :-]{1,3}\(?(?:Bad Request|Unauthorized|Forbidden|Not Found|Conflict"
    r"|Unprocessable"
    r"|Too Many Requests|Internal Server Error|Bad Gateway|Service Unavailable|Gateway Time)"
    r"|(?:^|(?<=: ))(?P<leading>[45]\d\d)[ -][A-Z]\w"
)
_CODE = (
    r"api error (?P<a>[\w.]{1,80}):|Code=\"(?P<b>\w{1,80})\"|ERROR CODE: (?P<c>\w{1,80})"
    r"|with error: (?P<d>[A-Z]\w{1,80}):|An error occurred \((?P<e>[\w.]{1,80})\)"
    r"|rpc error: code = (?!Unavailable desc = .{0,300}(?:dial |connection error))(?P<f>\w{1,40})"
    r"|^[45]\d\d-(?P<h>[A-Z]\w{1,80})"
    r"|\b(?P<g>[A-Z]\w{2,60}(?:Exception|Fault|Exceeded|AlreadyExists|Violation|InUse|\.NotFound|\.Duplicate)"
    r"|Invalid(?:Parameter|Request|Input|ClientTokenId)\w{0,30}|AccessDenied|UnauthorizedOperation|Throttling"
    r"|ValidationError|ExpiredToken|Malformed\w{1,30}|BucketNotEmpty|BucketAlreadyOwnedByYou|DeleteConflict):"
)
# What follows these is the server's own account, which may tell of its network or its disk.
_RELAYED = (
    r"Internal error occurred: |admission webhook \"|Error response from daemon: |Error from server"
    r"|ServerFaultCode: |\b\d{6} \([0-9A-Z]{5}\): |\bpq: |\bError \d{4}(?: \(\w{5}\))?: "
    r"|Error code \d{1,2}, message: "
)
_OTHER_SIGNS = (
    r"(?i:request ?id: \w|too many requests|rate limit exceeded)|not have enough resources"
    r"|already exists|is forbidden: User|Quota '\w+' exceeded|\(DependencyViolation\)"
    # Kubernetes and Helm
    r"|no matches for kind|isn't valid for cluster|denied the request|\" is (?:invalid|forbidden): "
    r"|the server could not find the requested|^Unauthorized\b"
    r"|cannot re-use a name|Operation cannot be fulfilled on"
)
# The SDK checks some parameters itself and sends nothing.
_BY_SDK = r"\d validation error\(s\) found|Invalid input: autorest/validation|ParamValidation"

# These say that the object or its name exists. An IP address in use, or a duplicate tag, is another fault.
_EXISTS = (
    r"already ?(?:exist|owned|taken)|alreadyinuse|existsexception|(?:is|been) taken|cannot re-use a name"
    r"|duplicate(?:\w*[:\"]| key value| entry| name)|name\b.{0,100}already in use"
)
# How Go and the SDKs say that a request was sent, and that its reply never came.
_CUT_OFF = (
    r"context cancell?ed|request cancell?ed|unexpected EOF|(?:^|: )EOF\b|GOAWAY|stream error: |broken pipe"
    r"|connection (?:reset|(?:was )?(?:closed|lost|aborted))|closed (?:the |idle |network )?connection"
    r"|[Dd]eadline ?[Ee]xceeded|[Tt]imed out|i/o timeout|Client\.Timeout|code = (?:Canceled|Unavailable)"
)
# Plain words are quick to find in a flood of errors.
_MAY_EXIST = ("already", "exists", "taken", "re-use", "duplicate")
# `creating EC2 Instance (i-123): ...`
ATTEMPT = (
    r"(?i:(?:error:? |(?:\S+ )?(?:failed|unable) to |could ?n[o']t |cannot )?(?:when |while )?"
    r"(?:creat|updat|delet|read|modify|wait|launch|putt|attach|detach|retriev|list|sett|add|describ"
    r"|associat|enabl|disabl|destroy|remov|register|provision|gett|fetch|tagg|patch|upload|authoriz|revok)"
    r"(?:ing|e)?\b|(?:error|failed) [a-z]{2,20}ing\b|.{1,300}? (?:does not exist|not found)$)"
)


class ServiceReply(NamedTuple):
    start: int
    is_plain: bool
    """A status, a code or an SDK's own form shows it. Otherwise only its wording does."""
    status: str | None
    code: str | None


# Several readers ask about the same error in turn.
@functools.lru_cache(maxsize=2)
def find_answer(text: str) -> ServiceReply | None:
    status, code, *others = (compiled(sign).search(text) for sign in (_STATUS, _CODE, _RELAYED, _BY_SDK))
    plain = [sign for sign in (status, code, *others) if sign]
    first = min(plain, key=lambda sign: sign.start()) if plain else compiled(_OTHER_SIGNS).search(text)
    return ServiceReply(first.start(), bool(plain), _value(status), _value(code)) if first else None


def says_it_exists(text: str) -> bool:
    text = text.lower()
    return any(map(text.__contains__, _MAY_EXIST)) and bool(compiled(_EXISTS).search(text))


def refusal(text: str, answer: ServiceReply) -> Meaning:
    """Reads an error that a server's answer caused."""
    # What was attempted names the resource, and a resource may be called anything.
    attempt_end = text.find(": ", 0, answer.start) if compiled(ATTEMPT).match(text) else -1
    kind = "duplicate" if says_it_exists(text[attempt_end + 1 :]) else None
    return Meaning("cloud_api_error", kind, answer.is_plain, answer.code or answer.status)


def leaves_the_outcome_open(text: str) -> bool:
    """Returns whether the cloud may have carried the request out, although the call failed.

    Only the service's own refusal rules that out. A gateway's error, or a fault inside the service, does not.
    """
    answer = find_answer(text)
    if answer is None or answer.status is None:
        return bool(compiled(_CUT_OFF).search(text))
    is_internal = answer.status == "500" and (answer.code or "Internal").startswith("Internal")
    return is_internal or answer.status in ("499", "502", "504", "520", "524")


def holds_a_reply(text: str) -> bool:
    answer = find_answer(text)
    return answer is not None and answer.is_plain


def _value(sign: re.Match[str] | None) -> str | None:
    return sign[sign.lastgroup] if sign and sign.lastgroup else None
