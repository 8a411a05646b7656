"""A job that applies a stack on the real AWS provider, and is stopped while some calls are in flight."""

import json
import re
import shutil
from pathlib import Path

from tests.recovery.pipeline import APPLY, Pipeline
from tests.support.cloud import AWS

STACKS = Path(__file__).parents[2] / "fixtures" / "stacks"
PROVIDERS = (*AWS, "random=3.9.0", "tls=4.2.1", "time=0.14.0")
_SKIPS = """
  skip_credentials_validation = true
  skip_metadata_api_check = true
  skip_requesting_account_id = true
"""
_SETTINGS = f"""
provider "aws" {{
  region = "us-east-1"
  s3_use_path_style = true{_SKIPS}}}
terraform {{
  backend "s3" {{
  bucket = "states"
  key = "%s"
  region = "us-east-1"
  use_lockfile = true
  use_path_style = true{_SKIPS}}}
}}
"""


class AwsJob(Pipeline):
    def __init__(self, folder, proxy, stack, tool="terraform", name="shop"):
        # As on a fast cloud, core gets through the whole stack between two saves.
        super().__init__(folder, tool, PROVIDERS, proxy.env | {"TF_STATE_PERSIST_INTERVAL": "3600"})
        self.proxy, self.variables = proxy, f"-var name={name}"
        shutil.copytree(STACKS / stack, self.checkout, dirs_exist_ok=True)
        (self.checkout / "settings.tf").write_text(_SETTINGS % name)
        self.output(f"{tool} init")

    def apply_until(self, *actions):
        """Returns once the cloud has performed each of these calls, and core has heard of none of them."""
        self.proxy.withheld, self.proxy.waiting = set(actions), []
        self.start(f"{self.tool} {APPLY} -parallelism=30 {self.variables}")
        self.wait_until(lambda _: len(self.proxy.waiting) >= len(actions))

    def kill_core(self):
        self.cores()[-1].kill()
        self.wait()
        self.close()

    def unlock(self):
        refusal = self.shell(f"{self.tool} state rm -no-color nothing.here").stderr
        self.output(f"{self.tool} force-unlock -force {re.search(r'ID: +([0-9a-f-]{36})', refusal)[1]}")

    def plan(self):
        return self.output(f"{self.tool} plan -lock=false -no-color {self.variables}")

    def check(self):
        self.proxy.withheld, self.proxy.actions = set(), []
        source = f"--log {self.log_path} -- {self.tool} {self.variables}"
        result = self.shell(f"tfcoroner recover --check --json --imports recovered.tf {source}")
        assert result.returncode == 0, result.stderr
        print(result.stderr)
        return json.loads(result.stdout)
