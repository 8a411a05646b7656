"""What a verdict says of a run's last moments: its wait, where the victim was, and what it logged."""

import re

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Interrupted, Killed, OomKilled, Vanished
from tfcoroner.logs.terraform.last_lines import WAITING
from tfcoroner.model.stacks import UNSEEN_OUTPUT, Wait
from tfcoroner.model.verdict import Missing
from tfcoroner.model.work import process_name, short_name
from tfcoroner.phrases import duration, product, sentence

# A trace of its own says more than any look.
_WITHOUT_A_TRACE = (OomKilled, Killed, Vanished, Interrupted)


def leading_sentences(found: Detection) -> list[str]:
    last, wait = found.last_look, _first_wait(found)
    if last is None or not isinstance(found.fate, _WITHOUT_A_TRACE):
        return []
    sentences = [f"The run had waited {duration(last.stalled_seconds)} for {wait.text}."] if wait else []
    # Where a process stood while it waited adds nothing to what it waited for.
    if last.frame and (wait is None or isinstance(found.fate, OomKilled)):
        who = process_name(last.looks[0].role, last.looks[0].provider)
        end = "it vanished" if isinstance(found.fate, Vanished) else "the kill"
        where = short_name(last.frame.function)
        sentences.append(
            sentence(f"{who} was in `{where}`, {duration(max(0.01, last.age_seconds))} before {end}")
        )
    return sentences


def quoted_last_words(found: Detection) -> list[str]:
    sentences = []
    for provider, (last, *earlier) in found.last_words.items():
        name = f"Provider {provider}" if provider else product(found.tool)
        before = "".join(f', and before that "{line.text}"' for line in earlier)
        if wait := provider is None and re.match(WAITING, last.text):
            step = wait["awaited"].replace('\\"', '"').removesuffix(" (expand)")
            sentences.append(f"{name} was waiting for {step}.")
        else:
            sentences.append(f'{name} last logged "{last.text}"{before}.')
    return sentences


def advice_on_the_wait(found: Detection) -> list[str]:
    """Memory does not run out because a run waits, so that death keeps its own advice."""
    wait = _first_wait(found)
    return [wait.advice] if wait and wait.advice and isinstance(found.fate, Killed | Interrupted) else []


def missing_from_the_look(found: Detection) -> list[Missing]:
    if (last := found.last_look) is None:
        return []
    gaps = [Missing(what="progress", why=UNSEEN_OUTPUT)] if last.stall and not last.stall.saw_output else []
    if unread := next((one for one in last.looks if not one.stacks), None):
        who = process_name(unread.role, unread.provider)
        gaps.append(
            Missing(what="stacks", why=f"Those of {who} could not be read, since {unread.shortfall}.")
        )
    return gaps


def _first_wait(found: Detection) -> Wait | None:
    return found.last_look.stall.waiting[0] if found.last_look and found.last_look.stall else None
