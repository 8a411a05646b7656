"""Secrets that can be told by the key in front of them, on one line."""

import re
from collections.abc import Iterator

from tfcoroner.logs.syntax.colours import COLOURS
from tfcoroner.redaction.batch import Batch
from tfcoroner.redaction.spans import Span
from tfcoroner.redaction.values import bare_value, is_hidden, quoted_value, string_end

_KEY_KINDS = (
    *("api", "access", "account", "private", "client", "master", "primary", "secondary", "shared"),
    *("signing", "encryption", "license", "app", "application", "auth", "subscription", "customer"),
)
_BEFORE_KEY = "|".join(f"(?<={kind}key)|(?<={kind}[_-]key)" for kind in _KEY_KINDS)
# What marks a secret's key, in lower case. One pattern each, for the reason given in tokens.py.
_KEY_ENDINGS = (
    ("password", "pass(?:word|wd|phrase|(?<=[_-]pass)(?![a-z]))"),
    ("password", "pwd(?<![a-z]pwd)(?!=/)"),
    ("secret", "secrets?"),
    ("token", "token"),
    ("key", f"key(?:{_BEFORE_KEY})"),
    ("credentials", "credentials?"),
    ("authorization", r'auth(?:orization|(?<="auth)|(?<=_auth))'),
    ("cookie", "cookie"),
    ("signature", "sig(?:nature(?==)|(?<=[?&;6]sig)(?==))"),
    ("connection-string", "connection[_-]?string"),
    ("kubeconfig", "kube_?(?:admin_)?config(?:_raw)?(?!=/)"),
)
_SUFFIX = r"(?>[_-]?(?:key|string|binary|value|data|text|hash|wo|pem|base64|b64|\d)){0,3}+"
# These words tell wherever they stand in a key, as in `password_prod`, unless it ends by naming a property.
_ANYWHERE = ("password", "secret", "token", "key", "credentials")
_PROPERTIES = "arn count file helper length name path policy seconds source stdin ttl type url version"
_REST_OF_KEY = r"[\w-]{0,64}+" + "".join(f"(?<!{end})" for end in _PROPERTIES.split())
_SEPARATOR = (
    rf"""(?P<quote>\\{{0,15}}+["'])?{COLOURS}"""
    r"(?P<sign>[ \t]{0,80}+(?:=>|=|:)[ \t]{0,80}+|>|\\{1,8}+u003e)"
)
_KEYS = [
    (
        name,
        re.compile(ending.encode()),
        re.compile(f"{ending}{_REST_OF_KEY if name in _ANYWHERE else _SUFFIX}{_SEPARATOR}".encode()),
    )
    for name, ending in _KEY_ENDINGS
]
_WHOLE_LINE_HEADERS = ("authorization", "cookie")

_ELEMENT_TEXT = re.compile(rb"([^\s<>\\][^<>\\\r\n]*+)(?:<|\\{1,8}+u003c)/")
_HEADER_VALUE = re.compile(rb"""(?>[^\r\n"\\]++|(?<==)"[^"\r\n]*+"?)*+""")
_OPENS_LINE = re.compile(rb"(?:\n|\\n|[<>|] |\xe2\x94\x82 )[ \t+~-]*+[\w-]*+\Z")
_SENTENCE = re.compile(rb"[A-Za-z][a-z]*+ [a-z]++ ")
_REST_OF_LINE = re.compile(rb'(?>[^\r\n\\"]++|\\++(?!["nr])|"(?![,}]))*+')
_CHANGE = re.compile(rf'\\*+" {COLOURS}[-=](?:>|\\++u003e){COLOURS} {COLOURS}(?=\\*+")'.encode())
_NOT_A_SECRET = re.compile(
    rb"[({<$|>]|(?:null|nil|true|false|none)\b|arn:|\*+\Z"
    rb"|(?:var|local|data|module|each|self|[a-z0-9]++(?>_[a-z0-9]++)++)\.[a-z_]|[a-z0-9_]++\("
)
_RANDOM_LOOKING = re.compile(rb"(?=.{8})(?=\D*+\d)(?![0-9a-f]{8}-[0-9a-f]{4}-)(?!.*:\Z)")
_ADDRESS = re.compile(rb'(?i)(?:[a-z0-9]_[a-z0-9_]*+\.|module\.|\[")[\w-]*+\Z')

_FLAG = re.compile(
    rb"""-(?:var|backend-config)(?:=| ++|\\{0,15}+", ?\\{0,15}+")(?:\\{0,15}+["'])?[\w.-]{1,128}+ ?="""
)
_LAST_QUOTE = re.compile(rb"""(?<!\\)(\\*+)(["'])[\w.=-]*+ ?=?\Z""")
_WORD = re.compile(rb"""(?>[^\s"\\]++|\\++(?!"))*+""")


def key_spans(batch: Batch) -> Iterator[Span]:
    words = batch.words.lower()
    present = [(name, pattern) for name, ending, pattern in _KEYS if ending.search(words)]
    text, lower = batch.text, batch.text.lower() if present else b""
    for name, pattern in present:
        position = 0
        while key := pattern.search(lower, position):
            position = key.end()
            for start, end in _values(text, key, name):
                position = max(position, end)
                if not is_hidden(text, start, end):
                    yield start, end, name
    if b"-var" in words or b"-backend-config" in words:
        yield from _flag_spans(text)


def _values(text: bytes, key: re.Match[bytes], name: str) -> Iterator[tuple[int, int]]:
    start, sign = key.end(), key["sign"]
    if sign == b">" or sign.endswith(b"e"):
        if element := _ELEMENT_TEXT.match(text, start):
            yield element.span(1)
    elif _is_resource_name(text, key):
        return
    elif value := quoted_value(text, start):
        yield value
        if (change := _CHANGE.match(text, value[1])) and (new := quoted_value(text, change.end())):
            yield new
    elif value := _unquoted(text, key, name):
        yield value


def _is_resource_name(text: bytes, key: re.Match[bytes]) -> bool:
    """As in `random_password.password: Creating...`."""
    if key["quote"] or key["sign"] != b": ":
        return False
    return _ADDRESS.search(text, max(0, key.start() - 80), key.start()) is not None


def _unquoted(text: bytes, key: re.Match[bytes], name: str) -> tuple[int, int] | None:
    start, sign = key.end(), key["sign"]
    ahead = text[start : start + 128]
    first_word = ahead[: bare_value(ahead, 0)[1]].lower()
    if sign == b"=":
        return None if first_word.startswith((b"=", b"(sensitive", b"<nil>")) else bare_value(text, start)
    # `secret:name` is part of an ARN, and what follows a quoted key unquoted is a number or an object.
    if sign == b":" or key["quote"] or _NOT_A_SECRET.match(first_word):
        return None
    if b"=" in sign:
        return bare_value(text, start)
    before = text[max(0, key.start() - 120) : key.start()]
    if name in _WHOLE_LINE_HEADERS and (header := _HEADER_VALUE.match(text, start)):
        return header.span()
    # YAML, unless it is an error code and its message, as in `ExpiredToken: The token has expired`.
    is_error = key[0][:1] != text[key.start() : key.start() + 1] and _SENTENCE.match(ahead)
    if not is_error and _OPENS_LINE.search(b"\n" + before if key.start() <= 120 else before):
        return rest.span() if (rest := _REST_OF_LINE.match(text, start)) else None
    # In prose, as in `getting token: AccessDenied`, what follows is evidence unless it looks random.
    return bare_value(text, start) if _RANDOM_LOOKING.match(first_word) else None


def _flag_spans(text: bytes) -> Iterator[Span]:
    """Core logs its arguments, and these may be too short to be known values."""
    position = 0
    while flag := _FLAG.search(text, position):
        start = flag.end()
        if opening := _LAST_QUOTE.search(text, max(0, flag.start() - 17), start):
            end = string_end(text, start, opening[2], len(opening[1]))
        elif value := quoted_value(text, start):
            start, end = value
        else:
            end = word.end() if (word := _WORD.match(text, start)) else start
        if not is_hidden(text, start, end):
            yield start, end, "argument"
        position = max(end, flag.end())
