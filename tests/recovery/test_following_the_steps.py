"""After a real death, the list has all that the state lacks, and the printed steps bring it back."""

import re

import pytest

from tests.recovery.pipeline import APPLY, RUN, Pipeline
from tests.support.backend import remote_backend
from tests.support.cloud import AWS
from tests.support.daemon import Daemon
from tests.support.workspace import SLOW_CALL
from tfcoroner.recovery.from_watching import FILTERED

# The tool, the job's command, and its root modules.
WAYS = {
    "plain": ("terraform", f"{RUN} -- terraform -chdir=net {APPLY}", ["net"]),
    "tofu-json": ("tofu", f"{RUN} -- tofu -chdir=net {APPLY} -json", ["net"]),
    "tee": ("terraform", f"{RUN} -- sh -c 'cd net && terraform {APPLY} 2>&1 | tee ../apply.log'", ["net"]),
    "terragrunt": ("terraform", f"{RUN} -- terragrunt run --all --non-interactive -- apply", ["net", "dns"]),
    "saved-log": ("terraform", f"terraform -chdir=net {APPLY}", ["net"]),
    "saved-terragrunt": ("terraform", "terragrunt run --all --non-interactive -- apply", ["net", "dns"]),
    "daemon": ("terraform", f"sh -c 'terraform -chdir=net {APPLY} > apply.log 2>&1'", ["net"]),
}


class Uuids:
    """A light stand-in for a cloud. What exists is what core said that it made."""

    enough, options = 20, {}

    def __init__(self, stack):
        self._stack = stack

    def config(self, name):
        backend = self._stack.enter_context(remote_backend())
        return f'{backend.config}resource "terraform_data" "{name}" {{ count = 20 }}\n{SLOW_CALL % 600}'

    def inventory(self, name, log):
        made = rf"(terraform_data\.{name}\[\d+\]): Creation complete after \w+ \[id=([\w-]+)\]"
        return set(re.findall(made, log))


class Aws:
    enough = 100

    def __init__(self, cloud):
        self._cloud, self.options = cloud, {"plugins": AWS, "env": cloud.env}

    def config(self, name):
        return self._cloud.config(name, 300)

    def inventory(self, name, log):
        return self._cloud.inventory(name)


class Lab:
    def __init__(self, stack, folder, world, way):
        tool, command, self.names = WAYS[way]
        self.world, self.way = world, way
        self.pipeline = pipeline = Pipeline(folder, tool, **world.options)
        stack.callback(pipeline.close)
        for name in self.names:
            pipeline.add(name, world.config(name), as_unit="terragrunt" in way)
        self.daemon = stack.enter_context(Daemon(folder)) if way == "daemon" else None
        pipeline.start(command)
        pipeline.wait_until(lambda _: all(self._created(name) >= world.enough for name in self.names))

    @property
    def output(self):
        own = self.pipeline.checkout / "apply.log"
        return own.read_text() if own.exists() else self.pipeline.log

    def _created(self, name):
        lines = [line for line in self.output.splitlines() if "Creation complete" in line]
        return sum(
            len(self.names) == 1 or re.search(rf"\[(\./)?{name}\]", line) is not None for line in lines
        )

    def source(self, name):
        """The arguments with which `recover` finds that root module's run."""
        self.pipeline.wait()
        if self.way.startswith("saved"):
            self.pipeline.end_the_log()
            return f"--log {self.pipeline.log_path}" + f" --unit {name}" * (len(self.names) > 1)
        if self.daemon:
            self.daemon.only_incident()
        [incident] = [one for one in self.pipeline.incidents() if one["run"]["directory"] == name]
        return incident["id"]

    def check_list(self, name):
        """Gives the finished and the unfinished creates, and what exists outside the state."""
        recovery = self.pipeline.json(f"recover {self.source(name)}")
        finished = {(one["address"], one["id"]) for one in recovery["changes"] if one["status"] == "finished"}
        unfinished = {one["address"] for one in recovery["changes"] if one["status"] == "unfinished"}
        existing = self.world.inventory(name, self.output)
        unrecorded = existing - self.pipeline.recorded(name)
        print(f"{name}: {len(unrecorded)} unrecorded; listed {len(finished)} finished, {len(unfinished)} not")
        assert (recovery["retry"], recovery["gaps"]) == ("unsafe", [FILTERED] * (self.way == "tee"))
        assert finished <= existing
        assert {address for address, _ in unrecorded - finished} <= unfinished
        return finished, unfinished, unrecorded

    def kill_core_and_recover(self):
        for core in self.pipeline.cores():
            core.kill()
        for name in self.names:
            finished, unfinished, unrecorded = self.check_list(name)
            assert len(finished) >= self.world.enough
            source = self.source(name)
            if self.way == "saved-log":
                # A log does not say where core ran.
                self.pipeline.checkout /= name
            plan = self.pipeline.follow(source)
            created = set(re.findall(r"# (\S+) will be created", plan))
            imported = set(re.findall(r"(\S+): Preparing import", plan))
            print(f"{name}: the plan imports {len(imported)}, and creates {len(created)}")
            assert created.isdisjoint(address for address, _ in finished), plan
            assert "must be replaced" not in plan
            assert {address for address, _ in unrecorded} - imported <= unfinished, plan
            assert imported


@pytest.mark.parametrize(
    "way",
    [pytest.param(way, marks=[pytest.mark.full] * (way in ("saved-terragrunt", "daemon"))) for way in WAYS],
)
def test_the_steps_mend_a_killed_apply(stack, tmp_path, way):
    Lab(stack, tmp_path, Uuids(stack), way).kill_core_and_recover()


@pytest.mark.full
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("way", WAYS)
def test_the_steps_mend_a_killed_apply_on_aws(stack, tmp_path, cloud, way):
    Lab(stack, tmp_path, Aws(cloud), way).kill_core_and_recover()


@pytest.mark.full
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("how", ["provider", "cancel"])
def test_the_list_is_whole_when_core_lives_on_aws(stack, tmp_path, cloud, how):
    lab = Lab(stack, tmp_path, Aws(cloud), "plain")
    if how == "cancel":
        lab.pipeline.cancel()
    else:
        for provider in lab.pipeline.providers("aws"):
            provider.kill()
    for lab.way in "plain", "saved-log":
        finished, unfinished, _ = lab.check_list("net")
        assert unfinished
        assert not finished, "core saved them"
    assert lab.pipeline.incidents()[0]["cause"] == ("interrupted" if how == "cancel" else "killed")
