"""Go's dying words: a panic, a fatal error or a signal dump, and whose code they point at."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.logs.go.trace_start import STARTS
from tfcoroner.logs.syntax.lines import whole_words
from tfcoroner.model.go_code import CORE_CODE, CORE_MODULE, is_providers, is_standard, telling_position
from tfcoroner.model.programs import wrapper_of_function
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.verdict import Call, Evidence, Frame, Panic, Role

MAX_FRAMES = 100
MAX_FRAME_TEXT = 600

START = re.compile(STARTS)
GOROUTINE = re.compile(r"goroutine \d+ (?:gp=\S+ m=\S+ (?:mp=\S+ )?)?\[[^\]]*\]:?$")
_AT_WORK = re.compile(r"\[(?:running|syscall)")
SIGNAL = re.compile(r"\[signal (?:SIG[A-Z]+|0x[0-9a-f]+)")
_FUNCTION = re.compile(
    r"(?P<name>panic|[\w~%/-]+\.[\w~%/.·-]*(?:\(\*?\w+(?:\[\.\.\.\])?\)[\w.·-]*)?(?:\[\.\.\.\][\w.-]*)?)"
    r"\((?:[{.)_]|0x|$)"
)
_CREATED_BY = re.compile(r"created by [\w~%/-]+\.\S+(?: in goroutine \d+)?$")
_LOCATION = re.compile(r"(?P<file>\S.{0,500}?\.(?:go|s)):(?P<line>\d{1,9})(?: |$)")

_MEMORY = re.compile(
    r"out of memory|cannot allocate memory|failed to reserve page|cannot reserve arena|VirtualAlloc of"
    r"|cannot map pages in arena|failed to (?:allocate|commit pages)|errno=12\b"
)
_THROWERS = {"runtime.throw", "runtime.fatal", "internal/runtime/maps.fatal"}
_MAPPERS = {"runtime.sysMap", "runtime.sysMapOS", "runtime.(*mcache).allocLarge", "runtime.largeAlloc"}
_KINDS = (
    ("nil_pointer", re.compile(r"nil pointer dereference|called using nil")),
    ("index", re.compile(r"index out of range|slice bounds out of range")),
    ("type_assertion", re.compile(r"interface conversion")),
    ("nil_map", re.compile(r"assignment to entry in nil map")),
    ("divide_by_zero", re.compile(r"divide by zero")),
    ("slice_size", re.compile(r"makeslice: |growslice: ")),
    ("closed_channel", re.compile(r"(?:closed|nil) channel")),
    ("concurrent_map", re.compile(r"concurrent map")),
    ("stack_overflow", re.compile(r"stack overflow|goroutine stack exceeds")),
    ("deadlock", re.compile(r"all goroutines are asleep")),
    (
        "thread_limit",
        re.compile(r"newosproc|new OS thread|pthread_create failed|thread exhaustion|-thread limit"),
    ),
    ("signal", re.compile(r"^SIG[A-Z]+: |unexpected signal|^fault$|unexpected fault")),
)

_ONLY_IN_CORE = re.compile(CORE_MODULE + r"(?:internal/)?(?:command|dag|backend|logging)[./]")
_SERVES_PROVIDER = re.compile(
    r"hashicorp/terraform-plugin-|_Provider_\w+_Handler|GRPCProviderServer|ResourceProviderServer"
    r"|go-plugin\.Serve"
)
_PROVIDER_MODULE = re.compile(r"terraform-provider-([A-Za-z0-9-]+)[/.@]")
# These link some of core's packages.
_OTHER_TOOL = re.compile(r"github\.com/(?:gruntwork-io|terraform-linters|terraform-docs)/")


class Trace(Struct, kw_only=True):
    cause: Literal["panic", "runtime_oom", "runtime_fatal"]
    message: str
    kind: str | None = None
    role: Role | None = None
    """None when neither a heading nor the frames say whose it is."""
    provider: ProviderId | None = None
    wrapper: str | None = None
    """The name of the program around core, if the trace is that program's."""
    frames: list[Frame] = []
    """The stack that failed, innermost first."""
    cut_short: bool = False
    headless: bool = False
    """Only a stack, which a program may also print without dying."""
    evidence: list[Evidence] = []
    frame_evidence: list[Evidence] = []
    """The line of each frame."""

    def panic(self, role: Role | None = None, calls: Sequence[Call] = ()) -> Panic:
        """`calls` were in flight, and may tell the resource type."""
        role = role or self.role
        index = self._own_frame(role)
        return Panic(
            message=self.message,
            kind=self.kind,
            frame=None if index is None else self.frames[index],
            resource_type=self._resource_type(calls) if role == "provider" else None,
            cut_short=self.cut_short,
        )

    def _resource_type(self, calls: Sequence[Call]) -> str | None:
        """Bystanders get errors too, so the frames must single one out, or not speak against it."""
        types = {call.type for call in calls}
        code = " ".join(f"{frame.function} {frame.file}" for frame in self.frames if is_providers(frame))
        code = _PROVIDER_MODULE.sub("", code).lower()
        letters = re.sub(r"[_/.]|resource", "", code)
        if len(types) == 1 and (only := types.pop()):
            names_another = (
                re.search("resource|data_?source", code) and only.rpartition("_")[2] not in letters
            )
            return None if names_another else only
        named = [name for name in types if name and "".join(name.split("_")[1:] or " - ") in letters]
        longest = max(named, key=len, default=None)
        return longest if longest and all(name in longest for name in named) else None

    def proof(self, role: Role | None = None) -> list[Evidence]:
        index = self._own_frame(role or self.role)
        return self.evidence + ([] if index is None else [self.frame_evidence[index]])

    def _own_frame(self, role: Role | None) -> int | None:
        """The first frame in the victim's own code, or else the first outside Go's library."""
        # A handler that recovers stands above the last `panic` frame, and a cut stack may show only that.
        start = max((i for i, frame in enumerate(self.frames) if frame.function == "panic"), default=0)
        is_handlers = self.frames and "recovered" in _signs_of(self.frames[0].function)
        if is_handlers and self.cut_short and not start:
            return None
        position = telling_position(self.frames[start:], role)
        return None if position is None else start + position


class TraceReader:
    """Gathers one trace, a line at a time. Lines that are no part of a trace may come between."""

    def __init__(self, role: Role | None = None, provider: ProviderId | None = None) -> None:
        self.role = role
        self.provider = provider
        self.is_beside_banner = False
        self.is_wrappers_error = False
        """It began on a line that a wrapper logged as its own error."""
        self.evidence: list[Evidence] = []
        self._words: list[str] = []
        self._message: str | None = None
        self._is_panic: bool | None = None
        self._frames: list[Frame] = []
        self._frame_evidence: list[Evidence] = []
        self._goroutines = 0
        self._whole = False
        self._awaits_location = False
        self._signs: set[str] = set()
        self._wrapper: str | None = None

    @property
    def has_stack(self) -> bool:
        return bool(self._goroutines or self._frames)

    @property
    def has_start(self) -> bool:
        return self._is_panic is not None

    @property
    def is_whole(self) -> bool:
        """Whether the stack that failed has ended."""
        return self._whole

    def skim(self, functions: Iterable[str]) -> None:
        """Takes the functions of other goroutines, which may tell whose process it is."""
        for function in functions:
            self._note(function.replace("%2e", "."))

    def suggest_message(self, evidence: Evidence) -> None:
        """Before 1.7, core prints a panic's message with no `panic:` in front."""
        is_better = self._message is None or (_kind(evidence.text) and not _kind(self._message))
        if is_better and not self.has_start and not self.has_stack:
            self._message = evidence.text
            self.evidence[1:] = [evidence]

    def feed(self, text: str, evidence: Evidence) -> bool:
        """Whether the line belongs to the trace."""
        if START.match(text):
            self._start(text, evidence)
        elif GOROUTINE.match(text):
            self._goroutines += 1
            # `goroutine 0` is the runtime's own stack; the failed one follows it.
            bystander = self._goroutines > 1 and self._has_own_frames()
            self._whole |= bystander or (bool(self._frames) and not _AT_WORK.search(text))
        elif text.startswith("created by "):
            self._note(text.removeprefix("created by "))
            self._whole, self._awaits_location = self._whole or bool(self._frames), False
        elif function := _FUNCTION.match(text, 0, MAX_FRAME_TEXT):
            name = function["name"].replace("%2e", ".")
            self._note(name)
            self._awaits_location = not self._whole and len(self._frames) < MAX_FRAMES
            if self._awaits_location:
                self._frames.append(Frame(function=name))
                self._frame_evidence.append(
                    replace(evidence, text=whole_words(evidence.text, MAX_FRAME_TEXT))
                )
                self._whole = name in ("main.main", "runtime.main", "runtime.goexit", "runtime.rt0_go")
        elif location := _LOCATION.match(text):
            if self._awaits_location:
                self._frames[-1].file, self._frames[-1].line = location["file"], int(location["line"])
            self._awaits_location = False
        elif SIGNAL.match(text):
            self._signs.add("signal")
            self.evidence = self.evidence or [evidence]
        else:
            return text == "runtime stack:"
        return True

    def _start(self, text: str, evidence: Evidence) -> None:
        if self.has_stack or len(self._words) > 8:
            return
        # From 0.15 to 1.0, core logs a plugin's panic in capitals, to hide it from its own crash handler.
        text = text.replace("PANIC: ", "panic: ", 1) if text.startswith("PANIC: ") else text
        self._words.append(text)
        if text.startswith(("panic: ", "fatal error: ")) and "named" not in self._signs:
            self._signs.add("named")
            self._message = re.sub(r" \[recovered[a-z, ]*\]$", "", text.partition(": ")[2])
        elif self.has_start:
            return
        else:
            self._message = text
        self._is_panic = text.startswith("panic: ")
        self.evidence.append(evidence)

    def _has_own_frames(self) -> bool:
        return any(not is_standard(frame.function) for frame in self._frames)

    def _note(self, function: str) -> None:
        self._signs |= _signs_of(function)
        self._wrapper = self._wrapper or wrapper_of_function(function)

    def guess_role(self) -> Role | None:
        if self.role:
            return self.role
        # Old providers link core's packages, and old cores link providers'.
        if "handler" in self._signs:
            return "core"
        if self._wrapper or "tool" in self._signs:
            return None
        if "serves" in self._signs:
            return "provider"
        if "only_core" in self._signs:
            return "core"
        if any(map(is_providers, self._frames)):
            return "provider"
        return "core" if "core" in self._signs else None

    @property
    def is_foreign(self) -> bool:
        """Some other Go program's, or words that only look like a trace's first line."""
        if self.is_beside_banner or self.guess_role():
            return False
        if self.has_stack:
            return "test" in self._signs if self._wrapper else bool(self._signs & {"main", "test", "tool"})
        message = self._message or ""
        return not (_MEMORY.search(message) or _kind(message))

    def finish(self) -> Trace | None:
        role = self.guess_role()
        headless = not self.has_start and not self._signs & {"handler", "signal"}
        # A stack alone may be that of a recovered panic, which kills nobody.
        if headless and ("recovered" in self._signs or not self._frames or not role):
            return None
        message = self._message or "(the first line is missing)"
        words = " ".join(self._words) or message
        kind = _kind(message) or _kind(words)
        functions = {frame.function for frame in self._frames}
        cause: Literal["panic", "runtime_oom", "runtime_fatal"] = "panic"
        if self._is_panic is False or (headless and functions & _THROWERS):
            out_of_memory = _MEMORY.search(words) or (headless and functions & _MAPPERS)
            cause, kind = ("runtime_oom", "out_of_memory") if out_of_memory else ("runtime_fatal", kind)
        provider = self.provider
        if role == "provider" and provider is None:
            names = (_PROVIDER_MODULE.search(f.function) for f in self._frames if is_providers(f))
            provider = next((ProviderId(name=name[1]) for name in names if name), None)
        return Trace(
            cause=cause,
            message=message,
            kind=kind,
            role=role,
            provider=provider,
            wrapper=None if role else self._wrapper,
            frames=self._frames,
            cut_short=not self._whole,
            headless=headless and not self.evidence,
            evidence=self.evidence or self._frame_evidence[:1],
            frame_evidence=self._frame_evidence,
        )


def parse_trace(text: str, *, source: str, file: str | None = None, role: Role | None = None) -> Trace | None:
    """The first trace in what one process wrote to its standard error, with no prefixes or headings."""
    reader = None
    for number, line in enumerate(text.split("\n"), 1):
        line = whole_words(line).strip()
        if reader is None and START.match(line):
            reader = TraceReader(role)
        if reader:
            reader.feed(line, Evidence(source=source, file=file, line=number if file else None, text=line))
    return reader.finish() if reader else None


def is_stack_line(text: str) -> bool:
    """Whether the line names a function as a Go stack does."""
    return bool(_FUNCTION.match(text) or _CREATED_BY.match(text))


@functools.lru_cache(maxsize=256)
def _signs_of(function: str) -> frozenset[str]:
    """What a function's name tells of the process that runs it."""
    signs = {
        "handler": "internal/logging.panichandler" in function.lower(),
        "recovered": function.startswith("runtime/debug.Stack") or "errorForPanic" in function,
        "serves": _SERVES_PROVIDER.search(function),
        "only_core": _ONLY_IN_CORE.match(function),
        "core": CORE_CODE.match(function),
        "tool": _OTHER_TOOL.match(function),
        "main": function.startswith("main."),
        "test": function.startswith("testing."),
    }
    return frozenset(sign for sign, found in signs.items() if found)


def _kind(message: str) -> str | None:
    return next((name for name, pattern in _KINDS if pattern.search(message)), None)
