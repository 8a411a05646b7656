"""A scenario's root module, with the cloud and the state as an earlier apply left them."""

import json
import os
import shutil

from tests.support import toolchain

TYPE = "digitalocean_ssh_key"
_SOURCE = "hashicorp/digitalocean"
_EXTRAS = {
    "rolled": "lifecycle { create_before_destroy = true }",
    "provisioned": 'provisioner "local-exec" { command = "curl -sf URL/provisioner" }',
}
_BACKENDS = {
    "local": "",
    "http": """backend "http" {
    address        = "URL/http.state"
    lock_address   = "URL/http.lock"
    unlock_address = "URL/http.lock"
    retry_max      = 0
  }""",
    "s3": """backend "s3" {
    bucket       = "states"
    key          = "net"
    region       = "us-east-1"
    endpoints    = { s3 = "URL", sts = "URL", iam = "URL" }
    use_lockfile = true
    max_retries  = 1
    use_path_style              = true
    skip_s3_checksum            = true
    skip_credentials_validation = true
    skip_metadata_api_check     = true
    skip_requesting_account_id  = true
  }""",
}


def plugin_mirror():
    """DigitalOcean's provider is packaged as a bare program, so it needs a mirror of its own."""

    def make(mirror):
        bare = toolchain.conda_prefix("terraform-provider-digitalocean=1.20.0") / "bin"
        program = next(bare.glob("terraform-provider-digitalocean*"))
        shutil.copytree(toolchain.plugin_dir(), mirror, copy_function=os.link)
        for host in mirror.iterdir():
            place = host / _SOURCE / "1.20.0" / next(host.glob("hashicorp/random/*/*")).name
            place.mkdir(parents=True)
            os.link(program, place / program.name)

    return toolchain.made_once("lab-mirror-1", make)


def address_of(cloud_object):
    group, index, _ = cloud_object["name"].split("-")
    return f"{TYPE}.{group}[{index}]"


class Stack:
    def __init__(self, scenario, services, folder):
        self._scenario, self._services, self._folder = scenario, services, folder
        self._counts = {"kept": 1} | scenario.counts

    def config(self):
        parts = [
            f'terraform {{\n  required_providers {{\n    digitalocean = {{ source = "{_SOURCE}" }}\n  }}\n'
            f"  {_BACKENDS[self._scenario.backend]}\n}}\n"
            'provider "digitalocean" {\n  token = "testing"\n  api_endpoint = "URL"\n}\n'
        ]
        for group, count in self._counts.items():
            name = "new" if group == "updated" else "old"
            key = {"replaced": "new", "rolled": "new", "derived": "${random_string.value.id}"}.get(
                group, "old"
            )
            parts.append(
                f'resource "{TYPE}" "{group}" {{\n  count = {0 if group == "deleted" else count}\n'
                f'  name = "{group}-${{count.index}}-{name}"\n  public_key = "{key}"\n'
                f"  {_EXTRAS.get(group, '')}\n}}\n"
            )
        if "derived" in self._counts:
            parts.append('resource "random_string" "value" {\n  length = 12\n  special = false\n}\n')
        return "".join(parts).replace("URL", self._services.url)

    def make_earlier_objects(self):
        """Writes the state itself, since an apply for each seed would add a third to the lab's time."""
        host = "registry.opentofu.org" if self._scenario.tool == "tofu" else "registry.terraform.io"
        resources = [
            {"mode": "managed", "type": TYPE, "name": group, "provider": f'provider["{host}/{_SOURCE}"]'}
            | {"instances": [self._instance(group, index) for index in range(count)]}
            for group, count in self._counts.items()
            if group in ("kept", "updated", "replaced", "rolled", "deleted")
        ]
        state = {"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "lab", "outputs": {}}
        data = json.dumps(state | {"resources": resources}).encode()
        if self._scenario.backend == "local":
            (self._folder / self._state_path()).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / self._state_path()).write_bytes(data)
        else:
            self._services.files[self._state_path()] = data

    def _instance(self, group, index):
        made = self._services.make(f"{group}-{index}-old", "old")
        return {"index_key": index, "schema_version": 0, "attributes": made | {"id": str(made["id"])}}

    def _state_path(self, workspace=None):
        workspace = workspace or self._scenario.workspace
        is_default = workspace == "default"
        return {
            "local": "terraform.tfstate"
            if is_default
            else f"terraform.tfstate.d/{workspace}/terraform.tfstate",
            "http": "/http.state",
            "s3": "/states/net" if is_default else f"/states/env:/{workspace}/net",
        }[self._scenario.backend]

    def recorded(self, workspace=None):
        """The state's instances of the cloud's objects, by their IDs."""
        if self._scenario.backend == "local":
            path = self._folder / self._state_path(workspace)
            data = path.read_bytes() if path.exists() else None
        else:
            data = self._services.files.get(self._state_path(workspace))
        resources = json.loads(data or "{}").get("resources", [])
        return {
            instance["attributes"]["id"]: instance
            for resource in resources
            if resource["type"] == TYPE
            for instance in resource["instances"]
        }

    def doomed(self):
        """The IDs of the objects that the job's command is meant to destroy."""
        scenario = self._scenario
        groups = self._counts if scenario.destroys else ("replaced", "rolled", "deleted")
        groups = [group for group in groups if scenario.target in (None, group)]
        return {key for key, one in self._services.objects.items() if one["name"].split("-")[0] in groups}
