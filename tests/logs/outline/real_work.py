"""A run in which real providers handle secrets that tfcoroner is never told, against mocks on loopback."""

import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.redaction.samples import noise
from tests.support import toolchain
from tests.support.workspace import Workspace

PROVIDERS = ("kubernetes=3.1.0", "helm=3.1.2", "tls=4.3.0", "http=3.6.0", "external=2.4.0", "random=3.9.0")
WAYS = (
    *("sensitive", "helm", "argument", "result", "provisioner", "url", "reply", "planned", "tfvars"),
    *("old_state", "yaml", "dotenv", "dsn", "list", "suffixed", "flag", "curl", "pair", "slashed"),
)
PLANTED = {way: f"S{noise(way, 19)}" for way in WAYS}
ENVIRONMENT = {
    "TF_VAR_sensitive": PLANTED["sensitive"],
    "TF_VAR_yaml": "db:\n  user: app\n  pw: {yaml}\n".format(**PLANTED),
    "TF_VAR_dotenv": "USER=app\nPW={dotenv}\n".format(**PLANTED),
    "TF_VAR_dsn": "host=db pw={dsn} sslmode=require".format(**PLANTED),
    "TF_VAR_list": "first,{list},last".format(**PLANTED),
}
CONFIG = r"""
variable "sensitive" { sensitive = true }
variable "planned" {}
variable "tfvars" {}
variable "yaml" {}
variable "dotenv" {}
variable "dsn" {}
variable "list" {}

provider "kubernetes" {
  host  = "%(server)s"
}
provider "helm" {
  helm_driver = "memory"
  kubernetes  = { host = "%(server)s" }
}

resource "tls_private_key" "key" { algorithm = "ECDSA" }
resource "random_password" "generated" {
  length  = 24
  special = false
}
resource "kubernetes_secret_v1" "production" {
  metadata { name = "db" }
  data = { a = var.sensitive, b = tls_private_key.key.private_key_pem, c = var.planned }
}
resource "helm_release" "app" {
  name                       = "app"
  chart                      = "./chart"
  disable_openapi_validation = true
  wait                       = false
  values                     = [yamlencode({ generated = random_password.generated.result })]
  set_sensitive              = [{ name = "a", value = "%(helm)s" }]
}
data "external" "program" {
  program    = ["sh", "program.sh", "%(argument)s"]
  depends_on = [tls_private_key.key]
}
data "http" "page" {
  url        = "%(server)s/page?k=%(url)s"
  depends_on = [tls_private_key.key]
}
resource "terraform_data" "shown" {
  input = [
    var.tfvars, var.planned, data.http.page.response_body, data.external.program.result.a,
    yamldecode(var.yaml).db.pw, regex("PW=(.*)", var.dotenv)[0], regex("pw=(\\S*)", var.dsn)[0],
    split(",", var.list)[1], { password_prod = "%(suffixed)s" }, { name = "DB_PASSWORD", value = "%(pair)s" },
    "postgres://app:a/%(slashed)s@db/x",
  ]
}
resource "terraform_data" "provisioned" {
  provisioner "local-exec" {
    command = "echo ${var.sensitive} %(provisioner)s --password %(flag)s curl -u me:%(curl)s; exit 1"
  }
}
resource "terraform_data" "checked" {
  input = terraform_data.shown.output
  lifecycle {
    postcondition {
      condition     = self.output == null
      error_message = "It was ${jsonencode(self.output)}."
    }
  }
}
resource "terraform_data" "failed_function" { input = tonumber(data.http.page.response_body) }
output "shown" { value = terraform_data.shown.input }

resource "random_integer" "panics" {
  min        = 0
  max        = 9223372036854775807
  depends_on = [kubernetes_secret_v1.production, helm_release.app, terraform_data.shown]
}
"""
_FILES = {
    "terraform.tfvars": 'tfvars = "%(tfvars)s"\n',
    "program.sh": 'cat >/dev/null; echo \'{"a": "%(result)s"}\'\n',
    "chart/Chart.yaml": "apiVersion: v2\nname: app\nversion: 0.1.0\n",
    "chart/templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\n"
    "stringData: {a: {{ .Values.a }}, b: {{ .Values.generated }} }\n",
}
_VERBS = ["create", "delete", "get", "list", "patch", "update"]
_SECRETS = {
    "name": "secrets",
    "singularName": "secret",
    "namespaced": True,
    "kind": "Secret",
    "verbs": _VERBS,
}
_PAGES = {
    "/version": {"major": "1", "minor": "33", "gitVersion": "v1.33.0"},
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [_SECRETS]},
    "/page": PLANTED["reply"],
}
_NOT_FOUND = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404}


class _Mock(BaseHTTPRequestHandler):
    """As much of Kubernetes as a secret needs, and one page."""

    def do_GET(self):
        found = self.server.pages.get(urlsplit(self.path).path)
        self._answer(200 if found else 404, found or _NOT_FOUND)

    def do_POST(self):
        # The provider's request is in protobuf, and Helm's in JSON.
        name = "app" if b'"app"' in self.rfile.read(int(self.headers["Content-Length"])) else "db"
        data = {"a": base64.b64encode(PLANTED["sensitive"].encode()).decode()}
        made = {
            "kind": "Secret",
            "apiVersion": "v1",
            "metadata": {"name": name, "namespace": "default"},
            "data": data,
        }
        self.server.pages[f"{urlsplit(self.path).path}/{name}"] = made
        self._answer(201, made)

    def _answer(self, status, page):
        body = json.dumps(page).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def planned_workspace(folder, **options):
    """Its file `saved.plan` is ready to apply, and ends in a provider's panic."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Mock) as server:
        server.pages = dict(_PAGES)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = CONFIG % (PLANTED | {"server": f"http://127.0.0.1:{server.server_port}"})
        workspace = Workspace(folder, config, plugin_dir=toolchain.plugin_dir(PROVIDERS), **options)
        for name, content in _FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content % PLANTED)
        (folder / "terraform.tfstate").write_text(json.dumps(_old_state()))
        workspace.env |= ENVIRONMENT
        plan = workspace.run(
            "plan", "-out=saved.plan", env={"TF_VAR_planned": PLANTED["planned"]}, timeout=600
        )
        assert plan.returncode == 0, plan.stdout + plan.stderr
        try:
            yield workspace
        finally:
            server.shutdown()


def made_secrets(workspace):
    """What the providers generated: the password, and each line of the private key."""
    resources = json.loads((workspace.path / "terraform.tfstate").read_text())["resources"]
    attributes = {one["type"]: one["instances"][0]["attributes"] for one in resources if one["instances"]}
    lines = attributes["tls_private_key"]["private_key_pem"].splitlines()[1:-1]
    keys = {f"key line {number}": line for number, line in enumerate(lines) if len(line) > 20}
    return {"generated": attributes["random_password"]["result"], **keys}


def _old_state():
    value = {"value": PLANTED["old_state"], "type": "string"}
    resource = {
        "mode": "managed",
        "type": "terraform_data",
        "name": "old",
        "provider": 'provider["terraform.io/builtin/terraform"]',
        "instances": [{"attributes": {"id": "old", "input": value, "output": value}}],
    }
    return {"version": 4, "terraform_version": "1.15.5", "serial": 1, "lineage": "a", "resources": [resource]}
