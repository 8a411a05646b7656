"""`recover --check` stops unless it works on the dead run's state."""

import pytest

from tests.recovery.pipeline import APPLY, RUN
from tests.recovery.rehearsal.module import CHECK
from tests.support.backend import remote_backend

pytestmark = pytest.mark.full
CONFIG = """
resource "random_uuid" "a" {}
resource "time_sleep" "wait" {
  create_duration = "600s"
  depends_on = [random_uuid.a]
}
"""


def kill_an_apply(pipeline):
    pipeline.start(f"{RUN} -- terraform {APPLY} -no-color")
    pipeline.wait_until_watched()
    pipeline.wait_until(lambda log: "time_sleep.wait: Creating" in log)
    pipeline.cores()[-1].kill()
    pipeline.wait()


def test_another_backend_is_refused(module):
    kill_an_apply(module.set_up(CONFIG).pipeline)
    [incident] = module.pipeline.incidents()
    checked = module.pipeline.json(f"recover --check {incident['id']} --log {module.pipeline.log_path}")
    assert [change["outcome"] for change in checked["changes"]] == ["importable", "absent"]
    assert (checked["check"]["safe_to_apply"], checked["check"]["notes"]) == (True, [])
    with remote_backend() as other:
        for backend, said in (other.config, "has another state"), ("", "this folder's is local"):
            (module.folder / "main.tf").write_text(backend + CONFIG)
            (module.folder / ".terraform" / "terraform.tfstate").unlink()
            module.core("init")
            result = module.pipeline.shell(CHECK)
            assert (result.returncode, said in result.stderr) == (1, True), result.stderr


def test_another_workspace_is_refused(module):
    module.set_up(CONFIG, is_local=True).core("workspace new staging")
    kill_an_apply(module.pipeline)
    module.core("workspace select default")
    result = module.pipeline.shell(CHECK)
    assert (result.returncode, "Put TF_WORKSPACE=staging before" in result.stderr) == (1, True), result.stderr
    assert "Plan in the workspace staging" in module.pipeline.output(f"TF_WORKSPACE=staging {CHECK}")
