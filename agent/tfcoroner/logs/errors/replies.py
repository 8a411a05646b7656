"""A server's answer inside an error: where it begins, to which call, and of what kind it is."""

from typing import NamedTuple

from tfcoroner.logs.facts import Reply
from tfcoroner.logs.syntax.patterns import compiled

# How each SDK reports a call.
_CALLS = (
    r"operation error (?P<service>[\w .-]{1,60}): (?P<operation>\w{1,80})",
    r"when calling the (?P<operation>\w{1,80}) operation",
    r"not authorized to perform:? (?P<service>[\w-]{1,40}):(?P<operation>\w{1,80})",
    r"\b(?P<service>\w{1,40})\.\w{0,60}Client#(?P<operation>\w{1,80})",
    r"performing (?P<operation>[A-Z]\w{1,80}): ",
    r"https://(?P<service>[a-z]{1,40})\.googleapis\.com",
    r"(?:providers/|\b)(?P<service>Microsoft\.\w{1,40})/",
    r"(?:- |, )(?P<operation>[A-Z]\w{1,80})Input\.\w",
    r"Operation Name: (?P<operation>\w{1,80})",
)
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

# Plain words in lower case, which are quick to find in a flood of errors.
_EXISTS = ("already exist", "alreadyexist", "alreadyowned", "already owned", "already taken", "alreadytaken",
           "alreadyinuse", "already in use", "duplicate", "existsexception", "is taken", "been taken",
           "cannot re-use a name")  # fmt: skip
# In order: the first that fits the error's code or words names the kind.
_KINDS = (
    (
        "disabled",
        r"SERVICE_DISABLED|accessNotConfigured|has not been used in project|MissingSubscriptionRegistration"
        r"|OptInRequired|not registered to use namespace",
    ),
    ("throttling", r"throttl|Too ?Many ?Requests|RequestLimitExceeded|rate ?limit|rate exceeded|SlowDown"),
    (
        "quota",
        r"quota|LimitExceeded|limit exceeded|ResourceExhausted|TooMany[A-Z]"
        r"|maximum number of (?!attempts)|SkuNotAvailable|RESOURCE_POOL_EXHAUSTED"
        r"|not have enough resources",
    ),
    (
        "dependency",
        r"DependencyViolation|DeleteConflict|(?<!Already)InUse|NotEmpty|dependent object|has dependencies"
        r"|(?<!name that is )(?:is|still|currently) (?:in use|being used)|already being used by",
    ),
    ("duplicate", "|".join(_EXISTS)),
    (
        "authentication",
        r"ExpiredToken|InvalidClientTokenId|SignatureDoesNotMatch|Unauthenticated|AuthFailure|^Unauthorized$"
        r"|InvalidAccessKeyId|UnrecognizedClient|Authentication ?(?:error|failed)|Bad credentials"
        r"|invalid_grant|(?:invalid|expired) (?:\w+ ){0,2}token|token (?:is |has )?(?:expired|invalid)",
    ),
    (
        "permissions",
        r"AccessDenied|Unauthori[sz]ed|Authorization(?:Failed|PermissionMismatch|_RequestDenied)"
        r"|not authorized|Permission ?Denied|is forbidden|Insufficient privileges",
    ),
    ("not_found", r"NotFound|NoSuch[A-Z]|no matches for kind|could not find the requested"),
    (
        "invalid_parameter",
        r"Invalid(?:Parameter|Request|Input|Argument)|Validation(?:Error|Exception)|Malformed"
        r"|validation error|\" is invalid: ",
    ),
    ("server_error", r"^(?:Unavailable|Internal)$|InternalError|InternalFailure|ServiceUnavailable"),
)
# Some servers answer 500 when they are full, and 404 for what the caller may not see.
_WHATEVER_THE_STATUS = (
    ("quota", r"[Oo]ut of (?:host )?capacity|Insufficient\w{0,20}Capacity"),
    ("hidden", "NotAuthorizedOrNotFound|does not exist or not authorized"),
)
# Servers answer 400 to almost anything, so that status has no kind.
_KIND_OF_STATUS = {
    401: "authentication",
    403: "permissions",
    404: "not_found",
    409: "conflict",
    422: "invalid_parameter",
    429: "throttling",
}
# `creating EC2 Instance (i-123): ...`
ATTEMPT = (
    r"(?i:(?:error:? |(?:\S+ )?(?:failed|unable) to |could ?n[o']t |cannot )?(?:when |while )?"
    r"(?:creat|updat|delet|read|modify|wait|launch|putt|attach|detach|retriev|list|sett|add|describ"
    r"|associat|enabl|disabl|destroy|remov|register|provision|gett|fetch|tagg|patch|upload|authoriz|revok)"
    r"(?:ing|e)?\b|(?:error|failed) [a-z]{2,20}ing\b|.{1,300}? (?:does not exist|not found)$)"
)


class Answer(NamedTuple):
    reply: Reply
    kind: str | None
    start: int
    is_plain: bool
    """A status, a code or an SDK's own form shows it. Otherwise only its wording does."""


def find_answer(text: str) -> Answer | None:
    status, code, relayed, by_sdk = (
        compiled(sign).search(text) for sign in (_STATUS, _CODE, _RELAYED, _BY_SDK)
    )
    signs = [sign for sign in (status, code, relayed, by_sdk) if sign]
    wording = None if signs else compiled(_OTHER_SIGNS).search(text)
    if not signs and wording is None:
        return None
    call: dict[str, str] = {}
    for pattern in _CALLS:
        if named := compiled(pattern).search(text):
            call = named.groupdict() | call
    reply = Reply(
        service=call.get("service"),
        operation=call.get("operation"),
        status=int(status[status.lastgroup]) if status and status.lastgroup else None,
        code=code[code.lastgroup] if code and code.lastgroup else None,
        by_sdk=bool(by_sdk and not status),
    )
    start = wording.start() if wording else min(sign.start() for sign in signs)
    # What was attempted names the resource, and a resource may be called anything.
    attempt_end = text.find(": ", 0, start) if compiled(ATTEMPT).match(text) else -1
    return Answer(reply, _kind(text[attempt_end + 1 :].lstrip(), reply), start, is_plain=bool(signs))


def says_it_exists(text: str) -> bool:
    return any(map(text.lower().__contains__, _EXISTS))


def holds_a_reply(text: str) -> bool:
    answer = find_answer(text)
    return answer is not None and answer.is_plain


def _kind(said: str, reply: Reply) -> str | None:
    if plain := next((kind for kind, words in _WHATEVER_THE_STATUS if compiled(words).search(said)), None):
        return plain
    by_code = _kind_named(reply.code or "")
    # Vague codes such as InvalidParameterValue are also used for duplicates and quotas.
    if by_code and by_code != "invalid_parameter":
        return by_code
    if (reply.status or 0) >= 500:
        return "server_error"
    by_words, by_status = _kind_named(said), _KIND_OF_STATUS.get(reply.status or 0)
    return by_status if by_words == "permissions" and reply.status == 401 else by_words or by_status


def _kind_named(text: str) -> str | None:
    return next((kind for kind, pattern in _KINDS if compiled(f"(?i){pattern}").search(text)), None)
