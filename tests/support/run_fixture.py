"""One real run under a real daemon, with its output in a file."""

from tests.support import toolchain
from tests.support.daemon import (
    provider_in_call,
    wait_for_text,
)
from tests.support.diagnosis import assert_no_contradiction
from tests.support.workspace import APPLY, SLOW_CALL, Workspace

BINARIES = {
    "1.15.5": toolchain.terraform,
    "tofu": toolchain.opentofu,
    "1.5.7": lambda: toolchain.terraform("1.5.7"),
    "0.13.7": lambda: toolchain.terraform("0.13.7"),
}


class RunFixture:
    def __init__(self, daemon, folder):
        self.daemon, self.folder, self.output = daemon, folder, folder / "output.txt"
        self.core = None

    def start(self, tool, config, *args, init=True, plugin_dir=None, **options):
        self.workspace = Workspace(
            self.folder,
            config,
            BINARIES[tool]() if tool in BINARIES else tool,
            init=init,
            plugin_dir=plugin_dir,
            watcher=self.daemon,
        )
        with self.output.open("wb") as file:
            self.core = self.workspace.start(*(args or APPLY), stdout=file, stderr=file, **options)
        return self.core

    def start_call(self, tool, config="", seconds=30, **options):
        self.start(tool, config + SLOW_CALL % seconds, **options)
        wait_for_text(self.output, "time_sleep.wait: Creating...")
        provider = provider_in_call(self.core)
        self.daemon.settle()
        return provider

    def incidents(self):
        self.core.wait(90)
        self.daemon.settle()
        own = (("core", self.core.pid),)
        found = self.daemon.incidents()
        return [one for one in found if any((p["role"], p["pid"]) in own for p in one["processes"])]

    def verdict(self):
        [self.incident] = self.incidents()
        assert self.incident["final"]
        hazards = {hazard["kind"] for hazard in self.incident["hazards"]}
        self._compare_with_diagnose()
        return self.incident["cause"], (self.incident["victim"] or {}).get("role"), hazards

    def _compare_with_diagnose(self):
        if self.output.stat().st_size:
            assert_no_contradiction(self.incident, self.output.read_text(errors="replace"))
