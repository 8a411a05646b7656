"""A root module on small providers, and the log of a run that died in it."""

import json

from tests.support.daemon import wait_for

UUIDS = [f"00000000-0000-4000-8000-00000000000{number}" for number in range(10)]
CHECK = "tfcoroner recover --check"


def created(address, resource_id=None):
    """Returns the lines of a create, which is unfinished if it has no ID."""
    end = f"{address}: Creation complete after 0s [id={resource_id}]\n" if resource_id else ""
    return f"{address}: Creating...\n{end}"


class Module:
    def __init__(self, pipeline, backend):
        self.pipeline, self.backend, self.folder = pipeline, backend, pipeline.checkout
        self.temporary = self.folder.parent / "tmp"
        self.temporary.mkdir()

    def set_up(self, config, tool="terraform", *, is_local=False):
        self.tool = tool
        (self.folder / "main.tf").write_text(("" if is_local else self.backend.config) + config)
        self.core("init")
        return self

    def core(self, words):
        return self.pipeline.output(f"{self.tool} {words}")

    def apply_and_lose(self, flags=""):
        """Applies, and then puts the state back as it was, as if core had died before it saved."""
        before = self.backend.state
        printed = self.core(f"apply -auto-approve -no-color {flags}")
        self.backend.state = before
        self.died(printed.partition("Apply complete!")[0])

    def died(self, log):
        self.pipeline.log_path.write_text(f"{log}Killed\n")

    def command(self, options="--imports recovered.tf", flags=""):
        source = f"--log {self.pipeline.log_path} -- {self.tool} {flags}"
        return f"env TMPDIR={self.temporary} {CHECK} {options} {source}"

    def check(self, flags=""):
        result = json.loads(self.pipeline.output(self.command("--json --imports recovered.tf", flags)))
        result["creates"] = {one["address"]: one for one in result["changes"] if one["action"] == "create"}
        result["outcomes"] = {address: one["outcome"] for address, one in result["creates"].items()}
        return result

    def follow(self, result):
        for step in result["steps"]:
            if step["command"]:
                self.pipeline.output(step["command"])

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def wait_until_tidy(self):
        wait_for(lambda: not any(self.temporary.iterdir()), what="the private folder to go")

    @property
    def imports(self):
        return (self.folder / "recovered.tf").read_text()

    def stored_ids(self):
        resources = json.loads(self.core("state pull"))["resources"]
        return {one["name"]: one["instances"][0]["attributes"]["id"] for one in resources}
