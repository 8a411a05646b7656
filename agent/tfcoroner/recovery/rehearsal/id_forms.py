"""Builds an ID in the form that a provider's error gives, such as `expected api-id/route-id`."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tfcoroner.recovery.rehearsal.plan import Values

MAX_ERROR_LENGTH = 4000
_ENCLOSED = re.compile(r"""(?<=['"<{])[A-Za-z][\w /:,|-]*(?=['">}])""")
_OPTIONAL_PART = re.compile(r"\[[_/:,|][^\]]*\]\*?")
_BRACKETS = re.compile(r"""['"`<>{}()\[\]]""")
_NAME = r"[A-Za-z][A-Za-z0-9_-]*+"
_FORMS = (
    (re.compile(rf"{_NAME}(?>[/:,|@#]++{_NAME})++"), re.compile(r"([/:,|@#]+)")),
    (re.compile(r"[A-Za-z]++(?>_[A-Za-z]++)++"), re.compile(r"(_)")),
)
_KIND = re.compile(r"(?:identifier|id|name|arn)\d?$")


class FormedId(NamedTuple):
    text: str
    is_exact: bool
    """Each part is the argument of that very name, so an object that is not found does not exist."""


class Subject(NamedTuple):
    """What is known of the object."""

    type: str
    printed: str | None
    arguments: Values
    unset: Collection[str]
    """The attributes that the configuration leaves empty."""


def formed_ids(error: str, subject: Subject) -> list[FormedId]:
    """Returns the IDs that the error's forms suggest, the likeliest first."""
    text = _ENCLOSED.sub(lambda words: words[0].replace(" ", ""), error[:MAX_ERROR_LENGTH])
    found: list[tuple[int, FormedId]] = []
    for word in _BRACKETS.sub("", _OPTIONAL_PART.sub("", text)).split():
        word = word.rstrip(".,:;/")
        for form, separator in _FORMS:
            if form.fullmatch(word) and word not in subject.arguments:
                pieces = separator.split(word)
                found += _fill(pieces[::2], pieces[1::2], subject)
                break
    return list(dict.fromkeys(formed for _, formed in sorted(found, key=lambda one: one[0])))


def _fill(names: list[str], separators: list[str], subject: Subject) -> Iterator[tuple[int, FormedId]]:
    """Gives each ID with the number of its parts that are guesses."""
    plain = {_plain(name): name for name in subject.arguments}
    unset = set(map(_plain, subject.unset))
    sources = [_argument_for(_plain(name), plain, subject.type) for name in names]
    parts = [
        _text(subject.arguments[source], separators[0]) if source else "" if _plain(name) in unset else None
        for name, source in zip(names, sources, strict=True)
    ]
    if not any(sources) or parts.count(None) > 1:
        return
    is_exact = all(_plain(name) in plain for name in names)
    unused = {name: value for name, value in subject.arguments.items() if name not in sources}
    guesses: list[str | None] = [""]
    if None in parts:
        lists = [_text(value, separators[0]) for value in unused.values() if isinstance(value, list)]
        others = [
            separators[0].join(filter(None, lists)),
            *(value for name, value in unused.items() if name.endswith("_id") and isinstance(value, str)),
            *(name for name, value in unused.items() if value is True),
        ]
        is_own = _is_own(_plain(names[parts.index(None)]), subject.type)
        guesses = [subject.printed] if is_own else [*filter(None, others), subject.printed]
    for rank, guess in enumerate(one for one in guesses if one is not None):
        filled = [guess if part is None else part for part in parts]
        text = "".join(part + end for part, end in zip(filled, [*separators, ""], strict=True))
        yield rank + sources.count(None) + parts.count(""), FormedId(text, is_exact)


def _argument_for(word: str, arguments: dict[str, str], resource_type: str) -> str | None:
    if word in arguments:
        return arguments[word]
    stem = _KIND.sub("", word)
    if _is_own(word, resource_type):
        return None if word.endswith(("id", "arn")) else arguments.get("name") or arguments.get(f"{stem}name")
    stems = {_KIND.sub("", plain): name for plain, name in arguments.items()}
    alike = (
        name
        for other, name in stems.items()
        if min(len(stem), len(other)) > 2
        and (other.startswith(stem) or other.endswith(stem) or stem.endswith(other))
    )
    return stems.get(stem) or next(alike, None)


def _is_own(word: str, resource_type: str) -> bool:
    """Returns whether a part names the object itself, as `route-id` does for `aws_apigatewayv2_route`."""
    return _plain(resource_type).endswith(_KIND.sub("", word))


def _plain(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()


def _text(value: object, separator: str) -> str | None:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return separator.join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else None
