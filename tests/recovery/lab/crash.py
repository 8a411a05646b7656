"""Runs a scenario's job with real Terraform or OpenTofu, and makes it go wrong at the chosen request."""

import contextlib
import os
import signal
import threading

import psutil

from tests.recovery.lab.services import DENIED, REJECTED, pass_through
from tests.recovery.lab.stack import TYPE, Stack, plugin_mirror
from tests.recovery.pipeline import RUN, Pipeline
from tests.support.daemon import descendants, wait_for

ROOT = "net"
_OUTPUT_FLAGS = {"no colour": "-no-color", "json": "-json", "concise": "-concise"}
_SCRIPTS = {
    "direct": "exec {core}",
    "script": "set -e; echo Deploying; {core}; echo Deployed",
    "tee": "set -o pipefail; {core} 2>&1 | tee copy.log",
    "retry": "{core} || {core}",
    "retry after an error": "{core} || {core}",
}
_LAST_LINES = ("ERROR: Job failed: exit code {}", "##[error]Process completed with exit code {}.")


class Crash:
    """Holds the chosen request until the blow has fallen, so that no seed depends on a guessed time."""

    def __init__(self, scenario, services, folder, program, guard):
        self.scenario, self.services, self._guard = scenario, services, guard
        keys = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}
        self.pipeline = Pipeline(folder, scenario.tool, env=keys, mirror=plugin_mirror())
        self.pipeline.env["PATH"] = f"{program.parent}:{self.pipeline.env['PATH']}"
        self.stack = Stack(scenario, services, self.pipeline.checkout / ROOT)
        self.daemon, self.explanation = None, ""
        self.was_struck = self.cut_a_create = False
        """`cut_a_create` is true when a create was in flight, so nobody can tell whether it took effect."""
        self._seen, self._creating, self._turn = 0, 0, threading.Lock()
        self._must_fail_first = scenario.script == "retry after an error"
        self._due, self._done = threading.Event(), threading.Event()

    def prepare(self):
        scenario, pipeline = self.scenario, self.pipeline
        (pipeline.checkout / ROOT).mkdir()
        (pipeline.checkout / ROOT / "main.tf").write_text(self.stack.config())
        self.stack.make_earlier_objects()
        pipeline.core(ROOT, "init")
        if scenario.workspace != "default" and not scenario.selects_by_variable:
            pipeline.core(ROOT, f"workspace select {scenario.workspace}")
        if scenario.command == "apply saved":
            pipeline.output(f"{self._core} plan -out=saved {self._target}")

    @property
    def _target(self):
        return f"-target={TYPE}.{self.scenario.target}" if self.scenario.target else ""

    @property
    def flags(self):
        """The flags that narrow the job's plan, or turn it into a destroy."""
        return f"{self._target}{' -destroy' * self.scenario.destroys}"

    @property
    def _core(self):
        scenario = self.scenario
        workspace = f"env TF_WORKSPACE={scenario.workspace} " if scenario.selects_by_variable else ""
        return f"{workspace}{scenario.tool} -chdir={ROOT}"

    def command(self, *, as_retry=False):
        """The job's own command. A retry makes a new plan, as a job that is run again does."""
        scenario = self.scenario
        name = scenario.command.split()[0]
        words = [self._core, name, "-input=false", f"-parallelism={scenario.parallelism}"]
        words += ["-auto-approve"] * (name in ("apply", "destroy"))
        if not as_retry and (scenario.output != "concise" or name != "refresh"):
            words.append(_OUTPUT_FLAGS.get(scenario.output, ""))
        words.append("saved" if scenario.command == "apply saved" and not as_retry else self._target)
        words += [">/dev/null"] * (scenario.output == "discarded" and not as_retry)
        return " ".join(words)

    def run(self):
        scenario, pipeline = self.scenario, self.pipeline
        script = _SCRIPTS[scenario.script].format(core=self.command())
        if scenario.evidence == "daemon":
            # Without eBPF, the daemon can follow output only in a file.
            script = f"exec >>{pipeline.log_path} 2>&1; {script}"
        wrapper = f"{RUN} {'--guard ' * self._guard}-- " if scenario.evidence == "run" else ""
        is_bare = wrapper and scenario.script == "direct" and scenario.output != "discarded"
        self.services.intercept = self._intercept
        pipeline.start(wrapper + (self.command() if is_bare else f"bash -c '{script}'"))
        try:
            wait_for(lambda: self._due.is_set() or pipeline.job.poll() is not None, 300, "the chosen request")
            if self._due.is_set():
                self._wait_until_watched()
                self.was_struck = True
                self.cut_a_create |= self._creating > 0
                with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
                    self._strike()
        finally:
            self._done.set()
        pipeline.job.wait(300)
        # The runner goes with the job, and takes whatever the job left running.
        pipeline.close()
        pipeline.end_the_log(_LAST_LINES[scenario.seed % 2])
        self.services.intercept = pass_through

    def _wait_until_watched(self):
        if self.scenario.evidence == "run":
            self.pipeline.wait_until_watched()
        elif self.daemon:
            self.daemon.settle()

    def _intercept(self, event, perform):
        scenario = self.scenario
        with self._turn:
            if self._must_fail_first and event == "read":
                self._must_fail_first = False
                return REJECTED
            self._seen += event == scenario.event and not self._must_fail_first
            is_chosen = event == scenario.event and self._seen == scenario.nth
            self._creating += event == "create"
        try:
            if scenario.blow == "refuse the save" and self._seen >= scenario.nth and event == scenario.event:
                self._wait_until_watched()
                self.was_struck = True
                return DENIED
            if not is_chosen:
                return perform()
            return self._hold(event, perform)
        finally:
            with self._turn:
                self._creating -= event == "create"

    def _hold(self, event, perform):
        scenario = self.scenario
        if scenario.blow == "reject the call":
            self._wait_until_watched()
            self.was_struck = True
            return REJECTED
        reply = perform() if scenario.takes_effect else None
        self._due.set()
        self._done.wait(300)
        if scenario.blow == "lose the reply" or scenario.blow.startswith("kill"):
            return reply if event in ("lock", "unlock", "save") and reply else None
        return reply or perform()

    def _strike(self):
        pipeline, blow = self.pipeline, self.scenario.blow
        cores = pipeline.cores()[-1:]
        if blow == "kill the group":
            pipeline.cancel(signal.SIGKILL)
        elif blow == "terminate the group":
            pipeline.cancel(signal.SIGTERM)
        elif blow == "interrupt the group":
            pipeline.cancel(signal.SIGINT)
        elif blow == "cancel as GitHub does":
            self._cancel_as_github_does()
        elif blow == "kill the provider":
            for provider in descendants(pipeline.job, "terraform-provider-digitalocean"):
                provider.kill()
        elif blow == "kill core":
            cores[0].kill()
        elif blow.startswith("interrupt core"):
            for _ in range(1 + blow.endswith("twice")):
                _signal_and_wait_for_delivery(cores[0], signal.SIGINT)

    def _cancel_as_github_does(self):
        """Signals the step's one process. A shell ignores the SIGINT, and so gets the SIGTERM too."""
        step = psutil.Process(self.pipeline.job.pid)
        _signal_and_wait_for_delivery(step, signal.SIGINT)
        if self.scenario.script != "direct":
            _signal_and_wait_for_delivery(step, signal.SIGTERM)


def _signal_and_wait_for_delivery(process, number):
    """Two signals of one kind become one while the first is pending."""

    def is_delivered():
        with contextlib.suppress(OSError), open(f"/proc/{process.pid}/status") as status:
            pending = next(line for line in status if line.startswith("ShdPnd"))
            return not int(pending.split()[1], 16) >> (number - 1) & 1 or process.status() == "zombie"
        return True

    os.kill(process.pid, number)
    wait_for(is_delivered, what="the signal to be taken")
