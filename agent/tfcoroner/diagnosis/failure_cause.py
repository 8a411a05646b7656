"""What the causes share in which the run printed an error and nothing died."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed
from tfcoroner.logs.errors.core_list import is_fixed_sentence, sentences
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import argument, product, program, sentence

AdviceByKind = Mapping[str | None, Sequence[str]]
"""Templates for `advice_for`. The kind None serves for the kinds that are not listed."""

MAX_CORES_WORDS = 450
MAX_QUOTED = 1500
_DOING = {"create": "creating", "update": "changing", "delete": "destroying", "read": "reading"}
_AFTER_A_FAILED: AdviceByKind = {
    "create": (
        "Once the error is mended, plan again. If {address} was partly created, the state has it as "
        "tainted, and the plan replaces it.",
    ),
    "delete": ("{address} is still in the state. Once the error is mended, run the same command again.",),
}


class FailureCause(Cause[Failed]):
    fate = Failed
    advice_by_kind: AdviceByKind

    @abstractmethod
    def describe(self, problem: Problem, found: Detection) -> str:
        """The summary."""

    def subject(self, problem: Problem) -> list[str | None]:
        """What tells one error of this cause from another."""
        about = problem.provider and problem.provider.name if problem.speaker == "core" else None
        return [problem.kind, about or problem.resource_type]

    def fits(self, fate: Failed, found: Detection) -> bool:
        return fate.problem.cause == self.name

    def summary(self, fate: Failed, found: Detection) -> str:
        # A provider that answers is alive, and so is the core that prints the answer.
        answered = fate.problem.speaker == "provider" or self.layer in ("cloud", "provider")
        return "Nothing died. " * answered + self.describe(fate.problem, found)

    def advice(self, fate: Failed, found: Detection) -> list[str]:
        return advice_for(fate.problem, found.tool, self.advice_by_kind)

    def fault(self, fate: Failed, found: Detection) -> list[str | None]:
        words = " ".join(filter(None, self.subject(fate.problem)))
        return [words] if words else []


def advice_for(problem: Problem, tool: str | None, by_kind: AdviceByKind) -> list[str]:
    values = {
        "tf": program(tool),
        "product": product(tool),
        "provider": f"provider {problem.provider.name}" if problem.provider else "the provider",
        "address": argument(problem.address, "ADDRESS"),
        "lock": argument(problem.lock.id if problem.lock else None, "LOCK_ID"),
        "at": place_of(problem),
    }
    return [text.format_map(values) for text in by_kind.get(problem.kind, by_kind.get(None, ()))]


def after_a_failed_change(problem: Problem) -> list[str]:
    """Says what core does with a resource whose change failed, whatever the error's words were."""
    return [text.format(address=problem.address) for text in _AFTER_A_FAILED.get(problem.action, ())]


def reason_of(problem: Problem) -> str:
    """Quotes the error, without the paragraphs of fixed advice that core adds to a long one."""
    if problem.speaker != "core" or len(problem.reason) <= MAX_CORES_WORDS:
        return problem.reason.rstrip(": ")
    heading = problem.summary.rstrip(":. ")
    its_own = " ".join(part for part in sentences(problem.reason) if not is_fixed_sentence(part))
    if len(its_own) <= MAX_QUOTED and heading in its_own:
        return its_own.rstrip(": ")
    return heading if (problem.detail or "") in heading else f"{heading} ({problem.detail})"


def said_by(problem: Problem) -> str:
    """A sentence that gives the speaker and all that it said."""
    who = {"provider": provider_of(problem), "provisioner": "the provisioner"}.get(problem.speaker or "")
    return sentence(f"{who} said: {problem.reason}" if who else f"The error was: {problem.reason}")


def place_of(problem: Problem) -> str:
    return f" at {problem.place}" if problem.place else ""


def target_of(problem: Problem) -> str:
    if problem.address:
        return f" for {problem.address}"
    return (f" for the {problem.resource_type}" if problem.resource_type else "") + place_of(problem)


def in_its_place(what: str, problem: Problem) -> str:
    """`While creating kiln_pot.a, a wait timed out`, as far as the resource and the work are known."""
    doing = _DOING.get(problem.action or "")
    where = f"while {doing} {problem.address}" if doing else target_of(problem).lstrip()
    return f"{where}, {what}" if where else what


def provider_of(problem: Problem) -> str:
    provider = problem.provider
    if provider is None:
        return "a provider"
    return " ".join(filter(None, ["provider", provider.address or provider.name, provider.version]))
