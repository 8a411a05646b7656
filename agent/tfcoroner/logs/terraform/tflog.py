"""Reads the records of TF_LOG."""

import re

from tfcoroner.logs.errors.problems import Diagnostic, read_error
from tfcoroner.logs.facts import MAX_ITEMS, PluginExit, Problem, StartError, keep, track
from tfcoroner.logs.go.crashes import CrashReader
from tfcoroner.logs.go.traces import GOROUTINE, SIGNAL, START
from tfcoroner.logs.reading import Reading
from tfcoroner.logs.runs import Lane
from tfcoroner.logs.terraform.commands import logged_command
from tfcoroner.logs.terraform.endings import SIGNALS
from tfcoroner.logs.terraform.last_lines import LOADER_ERROR, LastLines
from tfcoroner.model.programs import base_name
from tfcoroner.model.providers import ProviderId, provider_of_path
from tfcoroner.model.verdict import Call, Evidence

MAX_OPEN_TRACES = 16
PLUGIN_MODULE = r"(?:provider|plugin)[.:] ?terraform-provider-[^:\s]{1,200}"
_FROM_PLUGIN = re.compile(rf"({PLUGIN_MODULE})(?::\s*|$)")
# Most of the lines that matter in a trace log, so they have a short way in.
PLAIN_REQUEST = re.compile(rf"\S{{20,35}} \[TRACE\] {PLUGIN_MODULE}: (?=(?:Received|Served) request)")
_VERSION = re.compile(r"(?P<tool>Terraform|OpenTofu) version: (?P<version>\d{1,4}\.\d{1,4}\.\d{1,4})")
_LIFE = re.compile(
    r"(?:provider|plugin)[\w.-]{0,200}: (?:plugin (?:process )?(?P<event>started|exited):"
    r"|(?P<lingered>plugin failed to exit))"
)
_STOP = re.compile(r"\w+: Stop called, initiating interrupt|(?P<forced>running operation was forcefully)")
_PATH = re.compile(r' (?:path|plugin)=(?:"([^"]{1,1000})"|(\S{1,1000}))')
_PID = re.compile(r' p?id="?(\d{1,10})\b')
_EXIT = re.compile(
    r' error="(?:signal: (?P<word>[a-zA-Z/ ]+?)(?: \(core dumped\))?|exit status (?P<code>\d{1,10}))"'
)
_REQUEST_FIELD = re.compile(r" tf_(req_id|rpc|resource_type|data_source_type)=([\w-]{1,100})")
_START_ERROR = re.compile(r'plugin init error: error="(?P<reason>(?:[^"\\]|\\.){1,2000})"')
_FAILED_CALL = re.compile(
    r"plugin6?\.\(\*GRPCProvider\)\.(?P<rpc>\w{1,60}): error=\"rpc error: code = (?:Unavailable|Canceled)"
)
_FAILED_STEP = re.compile(
    r'vertex "(?P<address>.{1,500}?)" error: (?P<error>.*)|.{0,200}?eval: \*terraform\.\w+, err: (?P<old>.*)'
)


class TfLogReader:
    def __init__(self, lane: Lane, last_lines: LastLines) -> None:
        self._last_lines = last_lines
        self._since = 0
        """The line on which the run before this one ended."""
        self._started: dict[str, int] = {}
        """The line on which each provider last started, by the name of its file."""
        self._lane, self._facts = lane, lane.facts
        self._traces: dict[str, CrashReader] = {}
        self._lingering = 0
        self._just_killed: tuple[ProviderId, Evidence] | None = None

    def is_open(self, number: int) -> bool:
        if self._traces:
            self._traces = {name: trace for name, trace in self._traces.items() if trace.is_open(number)}
        return bool(self._traces)

    def feed(self, level: str, evidence: Evidence, number: int, output: CrashReader) -> Reading:
        facts, text = self._facts, evidence.text
        self._last_lines.readers.add(self)
        if life := _LIFE.match(text):
            self._plugin_life(life, evidence)
        elif plugin := _FROM_PLUGIN.match(text):
            return self._plugin_line(plugin[1], text[plugin.end() :], evidence, number, output)
        elif version := _VERSION.match(text):
            self._lane.enter_death_record()
            self._lane.enter("log", evidence, heading="TF_LOG")
            facts.identity.tool = "opentofu" if version["tool"] == "OpenTofu" else "terraform"
            facts.identity.version, facts.has_tf_log = version["version"], True
            facts.progress.activity, facts.progress.success = evidence, None
            facts.plugins.calls.clear()
        elif text.startswith("CLI args: "):
            facts.command = logged_command(text) or facts.command
        elif stop := _STOP.match(text):
            facts.has_tf_log = True
            facts.stops.forced_exit |= bool(stop["forced"])
            keep(facts.stops.interrupts, evidence)
        elif level in ("ERROR", "ERR"):
            self._error(text, evidence)
        return "other"

    def close(self) -> None:
        for trace in self._traces.values():
            trace.close()
        self._traces, self._lingering, self._just_killed = {}, 0, None
        facts, last_lines = self._facts, self._last_lines
        may_be_its_own = facts.has_tf_log or not (last_lines.readers or facts.label)
        if wait := may_be_its_own and not facts.progress.success and last_lines.longest_wait(self._since):
            # A paste of a hang often holds nothing but these lines.
            facts.has_tf_log, facts.progress.activity = True, facts.progress.activity or wait[0]
            facts.plugins.last_words[None] = wait
        elif self._lane.is_blank and last_lines.shows_core() and (last := last_lines.of(None, 0)):
            facts.has_tf_log, facts.progress.activity, facts.plugins.last_words[None] = True, last[0], last
        elif facts.has_tf_log and not facts.progress.success:
            ended = facts.stages["exit"].line if "exit" in facts.stages else None
            facts.plugins.last_words[None] = last_lines.of(None, self._since, ended)
        ended_badly = "error" in facts.stages or facts.stops.interrupts or facts.stops.cancellations
        if ended_badly or (facts.has_tf_log and not facts.progress.success):
            for plugin in list(self._started)[-MAX_ITEMS:] or last_lines.latest_plugin(self._since):
                self._note_last_words(plugin)
        self._since, self._started = last_lines.current_line(), {}

    def _note_last_words(self, plugin: str) -> None:
        """The first bad end of a provider counts, whatever its other processes log later."""
        provider, said = provider_of_path(plugin), self._facts.plugins.last_words
        if provider and provider.name not in said and len(said) < MAX_ITEMS:
            said[provider.name] = self._last_lines.of(plugin, self._started.get(plugin, self._since))

    def _plugin_line(
        self, module: str, text: str, evidence: Evidence, number: int, output: CrashReader
    ) -> Reading:
        if text.startswith(("Received request", "Served request")):
            self.read_request(text)
            return "other"
        if failed := _START_ERROR.match(text):
            plugins, self._facts.has_tf_log = self._facts.plugins, True
            plugins.start_error = plugins.start_error or StartError(
                reason=failed["reason"], evidence=evidence
            )
            return "other"
        if START.match(text):
            self._lane.enter_death_record()
        trace = self._traces.get(module)
        if trace is None:
            continues = GOROUTINE.match(text) or SIGNAL.match(text)
            if not (continues or START.match(text)) or len(self._traces) >= MAX_OPEN_TRACES:
                return "other"
            trace = self._traces[module] = CrashReader(self._facts, provider_of_path(module))
            if continues:
                output.hand_over(trace, number)
        self._facts.has_tf_log = True
        return (trace.feed(text, evidence, number) and trace.reader) or "other"

    def read_request(self, text: str) -> None:
        fields = dict(_REQUEST_FIELD.findall(text))
        request = fields.get("req_id", "")
        if text.startswith("Received"):
            call = Call(
                rpc=fields.get("rpc"), type=fields.get("resource_type") or fields.get("data_source_type")
            )
            track(self._facts.plugins.calls, request, call)
        # "Served request" is deferred, so it is logged while a panic unwinds too.
        elif "runtime/panic.go" not in text:
            self._facts.plugins.calls.pop(request, None)
        else:
            self._facts.crashes.panicked_call = self._facts.plugins.calls.get(request)

    def _plugin_life(self, life: re.Match[str], evidence: Evidence) -> None:
        facts, text = self._facts, evidence.text
        if life["lingered"]:
            self._read_forced_end()
            return
        path_field, pid_field = _PATH.search(text), _PID.search(text)
        path = (path_field[1] or path_field[2]) if path_field else ""
        pid = int(pid_field[1]) if pid_field else None
        provider = provider_of_path(path)
        if provider is None:
            return
        self._just_killed = None
        if error := _EXIT.search(text):
            self._lane.enter_death_record()
        facts.has_tf_log = True
        facts.identity.note_provider(provider)
        facts.progress.activity = evidence
        if life["event"] == "started":
            facts.plugins.started += 1
            track(self._started, base_name(path), evidence.line or 0)
            if pid:
                track(facts.plugins.running, pid, provider)
            return
        is_stray = facts.plugins.running.pop(pid or 0, None) is None and facts.plugins.started
        if is_stray and len(facts.progress.stray_ends) < MAX_ITEMS:
            facts.progress.stray_ends.add(str(pid))
        if error:
            signal = SIGNALS.get(error["word"].lower(), error["word"]) if error["word"] else None
            by_core = signal == "SIGKILL" and self._lingering > 0
            self._lingering -= by_core
            self._just_killed = (provider, evidence) if signal == "SIGKILL" and not by_core else None
            code = int(error["code"]) if error["code"] else None
            if not by_core:
                self._note_last_words(base_name(path))
                said = facts.plugins.last_words.get(provider.name, [])[:1]
                if code and said and re.search(LOADER_ERROR, said[0].text):
                    self._failed_to_start("silent", provider, evidence)
            if not by_core or len(facts.plugins.exits) < MAX_ITEMS // 2:
                keep(
                    facts.plugins.exits,
                    PluginExit(
                        pid=pid,
                        path=path,
                        provider=provider,
                        signal=signal,
                        exit_code=code,
                        killed_by_core=by_core,
                        evidence=evidence,
                    ),
                )

    def _read_forced_end(self) -> None:
        """Core says this before it kills a plugin that lingers, but after one that gave no handshake."""
        if self._just_killed and not self._facts.errors.logged_losses:
            self._failed_to_start("timeout", *self._just_killed)
        else:
            self._lingering += 1
        self._just_killed = None

    def _failed_to_start(self, kind: str, provider: ProviderId, evidence: Evidence) -> None:
        problem = Problem(
            cause="start_failure",
            kind=kind,
            speaker="core",
            summary="",
            provider=provider,
            evidence=[evidence],
        )
        keep(self._facts.errors.logged, problem)

    def _error(self, text: str, evidence: Evidence) -> None:
        facts = self._facts
        if call := _FAILED_CALL.match(text):
            self._lane.enter_death_record(is_effect=True)
            problem = Problem(
                cause="vanished",
                speaker="core",
                summary="Plugin did not respond",
                rpc=call["rpc"],
                evidence=[evidence],
            )
        elif step := _FAILED_STEP.match(text):
            address = step["address"] and step["address"].replace('\\"', '"').removesuffix(" (expand)")
            problem = read_error(
                Diagnostic(summary=step["error"] or step["old"] or "", heading=evidence, address=address), {}
            )
        else:
            return
        facts.has_tf_log = True
        facts.progress.activity = facts.progress.activity or evidence
        keep(facts.errors.logged_losses if problem.cause == "vanished" else facts.errors.logged, problem)
