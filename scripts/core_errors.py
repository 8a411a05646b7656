"""Adds to the lists of core's headings and sentences in logs/errors/, which hold digests.

    python -m scripts.core_errors heading 'CAUSE KIND' 'The heading, with %s for each value'
    python -m scripts.core_errors sentence 'A sentence that core prints word for word.'
    python -m scripts.core_errors source CHECKOUT...

`source` reads the source of Terraform, OpenTofu or HCL. It adds each new sentence, and prints each new
heading for you to add under its cause.
"""

import re
import sys
from pathlib import Path

from tfcoroner.logs.errors import core_list

MAX_WORDS = 8
STRING = r'(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`)'
HEADING = re.compile(rf"(?:Summary:|tfdiags\.Error,)\s*(?:fmt\.Sprintf\(\s*)?({STRING})")
# Comments and runes come first, so that a quote inside one begins no string.
TOKEN = re.compile(rf"//.*|/\*(?s:.*?)\*/|'(?:\\.|[^'\n])'|(?P<text>{STRING}(?:\s*\+\s*{STRING})*)")
NOT_IN_THE_BINARY = re.compile(
    r"_test\.go|test(?:ing|data)/|(?:tools|vendor|stacks|rpcapi|legacy|helper|cmd)/"
)
VERB = re.compile(r"%(?:\[\d\])?[#+]?[a-zA-Z]")


def text_of(literals):
    parts = (
        part[1:-1] if part[0] == "`" else re.sub(r"\\[nt]", "\n", part[1:-1]).replace('\\"', '"')
        for part in re.findall(STRING, literals)
    )
    return "".join(parts)


def sources(checkouts):
    for checkout in map(Path, checkouts):
        for path in sorted(checkout.rglob("*.go")):
            if not NOT_IN_THE_BINARY.search(str(path.relative_to(checkout))):
                yield path.read_text()


def headings_in(source):
    for match in HEADING.finditer(source):
        if "Warning" not in source[max(0, match.start() - 50) : match.start()]:
            yield VERB.sub("%s", text_of(match[1]))


def sentences_in(source):
    for token in TOKEN.finditer(source):
        for paragraph in text_of(token["text"] or "").split("\n\n"):
            for sentence in core_list.sentences(paragraph):
                if re.fullmatch(r"[A-Z][^%]* [^%]* [^%]*[.:?!]", sentence):
                    yield sentence


def add_heading(section, heading):
    heading = heading.rstrip(core_list.CLOSING_MARKS)
    if known := core_list.find_heading(heading):
        sys.exit(f"That heading is already under [{' '.join(filter(None, [known.cause, known.kind]))}].")
    if core_list.VALUE in heading and len(words_of(heading)) > MAX_WORDS:
        sys.exit(f"Keep at most {MAX_WORDS} words, and put %s in place of the rest.")
    text = core_list.HEADINGS.read_text()
    title = re.search(rf"^\[{re.escape(section)}\].*\n", text, re.MULTILINE)
    if title is None:
        sys.exit(
            f"{core_list.HEADINGS.name} has no section [{section}]. For a new kind, add that line first."
        )
    line = heading if core_list.VALUE in heading else f"= {core_list.digest(heading)}"
    core_list.HEADINGS.write_text(f"{text[: title.end()]}{line}\n{text[title.end() :]}")


def words_of(fingerprint):
    return re.findall(r"\w[\w'-]*", fingerprint.replace(core_list.VALUE, " "))


def add_sentences(sentences):
    digests = {*core_list.SENTENCES.read_text().split(), *map(core_list.digest, sentences)}
    core_list.SENTENCES.write_text("".join(f"{digest}\n" for digest in sorted(digests)))


def main(arguments):
    match arguments:
        case ["heading", section, heading]:
            add_heading(section, heading)
        case ["sentence", paragraph]:
            add_sentences(core_list.sentences(paragraph))
        case ["source", *checkouts] if checkouts:
            texts = list(sources(checkouts))
            add_sentences(sentence for text in texts for sentence in sentences_in(text))
            headings = {heading for text in texts for heading in headings_in(text)}
            print(*sorted(one for one in headings if not core_list.find_heading(one)), sep="\n")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
