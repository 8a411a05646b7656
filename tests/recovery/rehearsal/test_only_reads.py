"""`recover --check` changes nothing and leaves nothing, however it ends."""

import signal

import psutil
import pytest

from tests.recovery.rehearsal.module import UUIDS, created
from tests.support.daemon import descendants, freeze, wait_for

CONFIG = 'resource "random_uuid" "a" {}\nresource "random_password" "db" { length = 20 }\n'
LOG = created("random_uuid.a", UUIDS[0])


def test_a_held_lock_and_the_state_stay_as_they_are(module):
    module.set_up(CONFIG).core("apply -auto-approve -target=random_password.db")
    module.died(LOG + created("random_password.db", "none"))
    module.backend.lock, module.backend.methods = b"{}", []
    module.pipeline.env |= {"TF_LOG": "trace", "TF_LOG_PATH": f"{module.folder}/trace.log"}
    module.pipeline.env["TF_CLI_ARGS_plan"] = f"-lock=true -out={module.folder}/plan"
    before = module.files()
    assert module.check()["outcomes"] == {"random_uuid.a": "importable", "random_password.db": "saved"}
    assert set(module.backend.methods) == {"GET"}
    assert module.files() == before | {module.folder / "recovered.tf": module.imports.encode()}
    assert not any(module.temporary.iterdir())


@pytest.mark.full
@pytest.mark.parametrize("tool", ["terraform", "tofu"])
def test_a_local_state_and_a_module_above_are_read_in_place(module, tool):
    (module.folder.parent / "child").mkdir()
    (module.folder.parent / "child" / "main.tf").write_text(
        'resource "random_id" "a" { byte_length = var.size }\nvariable "size" {}'
    )
    (module.folder.parent / "size.txt").write_text("2")
    module.set_up(
        'module "m" {\n  source = "../child"\n  size = file("../size.txt")\n}\n', tool, is_local=True
    )
    module.core("workspace new staging")
    module.core("apply -auto-approve")
    (module.folder.parent / "size.txt").write_text("3")
    module.died(created("module.m.random_id.a", "AAAA"))
    module.pipeline.env["TF_WORKSPACE"] = "staging"
    before = module.files()
    printed = module.pipeline.output(module.command(options=""))
    assert "Plan in the workspace staging: 1 to import, 0 to add" in printed
    assert "TF_WORKSPACE=staging" in printed
    assert module.files() == before


@pytest.mark.parametrize(
    "number",
    [signal.SIGKILL, *(pytest.param(one, marks=pytest.mark.full) for one in (signal.SIGINT, signal.SIGTERM))],
)
def test_a_signal_in_a_plan_leaves_no_file_and_no_process(module, number):
    module.set_up(CONFIG).died(LOG)
    before, pipeline = module.files(), module.pipeline
    log = pipeline.log_path
    command, pipeline.log_path = module.command(), log.with_name("check.log")
    pipeline.start(command)
    wait_for(
        lambda: any(module.temporary.glob("*/s/**/tfcoroner_imports.tf")) and pipeline.providers(),
        what="a plan",
    )
    freeze(psutil.Process(pipeline.job.pid))
    children = descendants(pipeline.job, "")
    pipeline.cancel(number)
    pipeline.cancel(signal.SIGCONT)
    assert pipeline.wait() != 0
    module.wait_until_tidy()
    wait_for(lambda: not any(map(_is_alive, children)), what="its children to end")
    assert module.files() == before
    assert "Traceback" not in pipeline.log


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.full
def test_a_plan_that_fails_anyway_shows_no_value(module):
    module.set_up(CONFIG + 'output "a" { value = tonumber("hunter2") }').died(LOG)
    result = module.pipeline.shell(module.command())
    assert (result.returncode, result.stdout) == (1, "")
    assert "`terraform plan -lock=false` fails here" in result.stderr
    assert "hunter2" not in result.stderr
    assert not (module.folder / "recovered.tf").exists()
    assert not any(module.temporary.iterdir())


@pytest.mark.full
def test_a_workspace_that_does_not_exist_is_not_made(module):
    module.set_up(CONFIG, is_local=True).died(LOG)
    module.pipeline.env["TF_WORKSPACE"] = "stagign"
    assert "has no workspace stagign" in module.pipeline.shell(module.command()).stderr
    assert not (module.folder / "terraform.tfstate.d").exists()
