"""Each kind of verdict, on what real Terraform, OpenTofu and providers print."""

import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from tests.support import toolchain, workspace
from tests.support.diagnosis import diagnose, hazard_kinds
from tests.support.workspace import APPLY, Workspace

NULL = 'resource "null_resource" "a" { triggers = { v = "%s" } }\n'


def output(run, *args, **options):
    return run.run(
        *args, capture_output=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    ).stdout


def advice(verdict):
    return " ".join(verdict.advice)


def with_plugin(path, content, mode=0o755):
    """A workspace whose provider `null` is the given script. {real} stands for the real one."""
    (real,) = toolchain.plugin_dir().glob("registry.terraform.io/*/null/*/*/terraform-provider-*")
    plugin = path / "plugins" / real.relative_to(toolchain.plugin_dir())
    plugin.parent.mkdir(parents=True)
    plugin.write_text(content.format(real=real))
    plugin.chmod(mode)
    return Workspace(path / "root", NULL % 1, plugin_dir=path / "plugins")


@pytest.fixture
def server():
    """A server on loopback. `answers` maps a method to a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = self.server.answers.get(self.command, (404, ""))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST = do_LOCK = do_UNLOCK = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.answers, httpd.url = {}, f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.02,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def remote(path, url):
    backend = f'terraform {{\n backend "http" {{\n address = "{url}"\n lock_address = "{url}"\n'
    return Workspace(path, f'{backend} unlock_address = "{url}"\n }}\n}}\n{NULL % 1}')


@pytest.mark.parametrize("flags", [(), ("-no-color",), ("-json",)], ids=["boxed", "plain", "json"])
def test_a_providers_trace(tmp_path, flags):
    verdict = diagnose(
        output(Workspace(tmp_path, workspace.PROVIDER_PANIC), "apply", "-auto-approve", *flags)
    )
    assert (verdict.cause, verdict.certainty, verdict.layer) == ("panic", "proven", "provider")
    assert (verdict.victim.provider, verdict.victim.provider_version) == ("random", "3.9.0")
    panic = verdict.panic
    assert (panic.message, panic.resource_type, panic.cut_short) == (
        "invalid argument to Intn",
        "random_integer",
        False,
    )
    assert panic.frame.file.endswith("resource_integer.go")
    for words in ("Leave random_integer.a out", "Pin provider random", "init -upgrade", "not to Terraform"):
        assert words in advice(verdict)


@pytest.mark.parametrize("level", ["TRACE", pytest.param("JSON", marks=pytest.mark.full), "ERROR"])
def test_opentofu_shows_a_panic_only_in_tf_log(tmp_path, level):
    run, log = Workspace(tmp_path, workspace.PROVIDER_PANIC, toolchain.opentofu()), tmp_path / "tf.log"
    text = output(run, *APPLY, env={"TF_LOG": level, "TF_LOG_PATH": str(log)})
    alone = diagnose(text)
    assert alone.cause == "vanished"
    for words in (
        "journalctl -k",
        "TF_LOG=DEBUG TF_LOG_PATH=tf.log tofu",
        "a provider's panic looks just like this",
    ):
        assert words in advice(alone)
    for verdict in (diagnose(text, log.read_text()), diagnose(log.read_text())):
        assert (verdict.cause, verdict.victim.provider, verdict.victim.exit_code) == ("panic", "random", 2)
        assert verdict.panic.resource_type == "random_integer"
        assert "github.com/hashicorp/terraform-provider-random" in advice(verdict)


@pytest.mark.full
def test_a_panic_has_one_signature_under_old_and_new_terraform(tmp_path):
    old, new = (
        diagnose(
            output(
                Workspace(tmp_path / version, workspace.PROVIDER_PANIC, toolchain.terraform(version)), *APPLY
            )
        )
        for version in ("0.13.7", "1.15.5")
    )
    assert (old.victim.role, old.signature) == ("provider", new.signature)


@pytest.mark.parametrize("tool", [toolchain.terraform, toolchain.opentofu])
def test_cores_crash_banner(tmp_path, tool):
    verdict = diagnose(output(Workspace(tmp_path, workspace.CORE_PANIC, tool(), init=False), "plan"))
    assert (verdict.cause, verdict.layer, verdict.panic.message) == ("panic", "core", "value is null")
    assert verdict.panic.frame.function.endswith("decodeRequiredProvidersBlock")
    assert "read the configuration" in advice(verdict)
    assert "-target" not in advice(verdict)
    assert "changelog" in advice(verdict)
    assert "crash.log" not in advice(verdict)


@pytest.mark.full
@pytest.mark.parametrize("version", ["0.13.7", "1.5.7", "1.15.5"])
@pytest.mark.parametrize(
    ("config", "cause"),
    [(workspace.HEALTHY, "none"), (workspace.PROVIDER_PANIC, "panic")],
    ids=["healthy", "panic"],
)
def test_a_trace_log_mixed_into_the_output_changes_nothing(tmp_path, version, config, cause):
    run = Workspace(tmp_path, config, toolchain.terraform(version))
    verdict = diagnose(output(run, "apply", "-auto-approve", env={"TF_LOG": "TRACE"}))
    assert verdict.cause == cause
    assert verdict.victim is None or (verdict.victim.provider, verdict.panic.cut_short) == ("random", False)


def test_many_lost_calls_fold_into_one_cause(tmp_path):
    run = Workspace(tmp_path, 'resource "time_sleep" "a" {\n count = 4\n create_duration = "60s"\n}\n')
    env = {"TF_LOG": "ERROR", "TF_LOG_PATH": str(tmp_path / "tf.log")}
    with run.start(*APPLY, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as core:
        text = ""
        while text.count("Creating...") < 4 and (line := core.stdout.readline()):
            text += line
        (provider,) = psutil.Process(core.pid).children()
        provider.kill()
        text += core.stdout.read()
    verdict = diagnose(text)
    assert (verdict.cause, verdict.collateral_errors, len(verdict.in_flight)) == ("vanished", 4, 4)
    assert "looks just like this" not in advice(verdict)

    log = (tmp_path / "tf.log").read_text()
    assert (diagnose(text, log).cause, diagnose(text, log).victim.pid) == ("killed", provider.pid)
    kernel = f"Out of memory: Killed process {provider.pid} (terraform-provi) total-vm:9kB, anon-rss:2048kB"
    joined = diagnose(text, log, kernel)
    assert (joined.cause, joined.certainty) == ("oom_kill", "proven")
    assert "provider time 0.14.0 at 2 MiB" in joined.summary


@pytest.mark.parametrize(
    ("config", "role"), [(workspace.PROVIDER_GO_OOM, "provider"), (workspace.CORE_GO_OOM, "core")]
)
def test_go_out_of_memory(tmp_path, config, role):
    verdict = diagnose(output(Workspace(tmp_path, config), *APPLY, prefix=workspace.ADDRESS_LIMIT))
    assert (verdict.cause, verdict.layer, verdict.victim.role) == ("runtime_oom", "environment", role)
    assert "more memory" in advice(verdict)


@pytest.mark.parametrize(
    ("script", "mode", "cause", "words"),
    [
        ("#!/bin/sh\n", 0o644, "start_failure", "could not be started: permission denied"),
        ("not a program", 0o755, "start_failure", "could not be started: exec format error"),
        ("#!/bin/sh\nexit 3\n", 0o755, "start_failure", "ended before its handshake"),
        ("#!/bin/sh\necho hello there\n", 0o755, "start_failure", "failed its handshake: hello there"),
        ("#!/bin/sh\necho '1|3|unix|none|grpc'\n", 0o755, "plugin_protocol", "another protocol version"),
        (
            "#!/bin/bash\nexec {real} > >(sed -u 's/^1|5|/1|6|/')\n",
            0o755,
            "plugin_protocol",
            "does not support GetProviderSchema",
        ),
    ],
)
def test_a_plugin_that_cannot_start_or_speak(tmp_path, script, mode, cause, words):
    verdict = diagnose(output(with_plugin(tmp_path, script, mode), "plan"))
    assert verdict.cause == cause
    assert words in verdict.summary
    assert "null" in verdict.summary


@pytest.mark.full
def test_a_plugin_error_is_no_crash(tmp_path):
    config = 'resource "random_id" "a" {\n byte_length = 1\n prefix = indent(280000000, "a\\nb")\n}\n'
    verdict = diagnose(output(Workspace(tmp_path, config), "validate"))
    assert (verdict.cause, verdict.victim) == ("plugin_error", None)
    assert "larger than max" in verdict.summary


@pytest.mark.parametrize(
    ("version", "command"), [("1.15.5", "validate"), ("1.15.5", "plan"), ("0.13.7", "plan")]
)
def test_a_provider_that_is_not_installed(tmp_path, version, command):
    run = Workspace(tmp_path, NULL % 1, toolchain.terraform(version))
    shutil.rmtree(tmp_path / ".terraform")
    verdict = diagnose(output(run, command))
    assert verdict.cause == "plugin_not_installed"
    assert "registry.terraform.io/hashicorp/null" in verdict.summary
    assert "required_providers" in advice(verdict)


def test_a_provider_whose_file_is_not_the_one_that_was_locked(tmp_path):
    run = Workspace(tmp_path, NULL % 1)
    package = next(tmp_path.glob(".terraform/providers/*/*/null/*/*"))
    package.unlink()
    package.mkdir()
    (package / "terraform-provider-null").write_text("another")
    verdict = diagnose(output(run, "validate"))
    assert verdict.cause == "plugin_not_installed"
    assert "checksum" in verdict.summary


def test_a_provider_configuration_that_is_gone(tmp_path):
    run = Workspace(
        tmp_path, 'provider "null" { alias = "x" }\nresource "null_resource" "a" { provider = null.x }'
    )
    output(run, *APPLY)
    (tmp_path / "main.tf").write_text("")
    verdict = diagnose(output(run, "plan"))
    assert (verdict.cause, verdict.layer) == ("provider_config_missing", "configuration")
    assert (
        'null_resource.a, but the configuration of provider["registry.terraform.io/hashicorp/null"].x'
        in verdict.summary
    )
    assert "apply -refresh-only" in advice(verdict)


@pytest.mark.full
def test_a_clouds_refusals(tmp_path, server):
    config = f"""
        provider "aws" {{
          region                      = "eu-west-1"
          access_key                  = "test"
          secret_key                  = "test"
          max_retries                 = 1
          skip_credentials_validation = true
          skip_requesting_account_id  = true
          skip_metadata_api_check     = true
          endpoints {{
            iam = "{server.url}"
            sts = "{server.url}"
          }}
        }}
        resource "aws_iam_group" "a" {{ name = "a" }}
    """
    run = Workspace(tmp_path, config, plugin_dir=toolchain.plugin_dir(["aws=6.46.0"]))
    output(run, "plan", "-out=plan")
    for status, code, step in [
        (400, "ValidationError", "Once the error is mended"),
        (409, "EntityAlreadyExists", "terraform import aws_iam_group.a"),
        (403, "AccessDenied", "Once the error is mended"),
        (500, "ServiceFailure", "Once the error is mended"),
    ]:
        body = f"<ErrorResponse><Error><Code>{code}</Code><Message>No.</Message></Error></ErrorResponse>"
        server.answers["POST"] = status, body
        (tmp_path / "terraform.tfstate").unlink(missing_ok=True)
        verdict = diagnose(output(run, "apply", "plan"))
        assert (verdict.cause, verdict.layer) == ("cloud_api_error", "cloud")
        assert verdict.summary.startswith("Nothing died. While creating aws_iam_group.a")
        assert [(error.address, code in error.text) for error in verdict.errors] == [
            ("aws_iam_group.a", True)
        ]
        assert [step in text for text in verdict.advice] == [True]


@pytest.mark.parametrize("command", [("plan",), ("plan", "-json"), ("validate", "-json")])
def test_bad_configuration(tmp_path, command):
    verdict = diagnose(output(Workspace(tmp_path, '\noutput "a" { value = var.b }', init=False), *command))
    assert (verdict.cause, verdict.layer) == ("config_error", "configuration")
    assert "at main.tf line 2: Reference to undeclared input variable" in verdict.summary


def test_a_backend_that_cannot_be_reached(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        backend = f'address = "http://127.0.0.1:{not_listening.getsockname()[1]}"\n retry_max = 0'
        run = Workspace(tmp_path, f'terraform {{\n backend "http" {{\n {backend}\n }}\n}}\n', init=False)
        verdict = diagnose(output(run, "init"))
    assert (verdict.cause, verdict.layer) == ("environment_error", "environment")
    assert "connection refused" in verdict.summary
    assert "can reach" in advice(verdict)


def test_a_held_lock(tmp_path, server):
    run = remote(tmp_path, server.url)
    server.answers["LOCK"] = 423, '{"ID": "lock-17", "Who": "ci@other"}'
    verdict = diagnose(output(run, "plan"))
    assert verdict.cause == "state_lock"
    assert "force-unlock lock-17" in advice(verdict)


def test_state_that_is_not_saved(tmp_path, server):
    server.answers = {"LOCK": (200, ""), "UNLOCK": (200, ""), "POST": (403, "")}
    verdict = diagnose(output(remote(tmp_path, server.url), *APPLY))
    assert (verdict.cause, hazard_kinds(verdict)) == ("state_not_saved", ["state_behind"])
    assert "state push errored.tfstate" in advice(verdict)


def test_replacement_and_drift_are_hazards_of_a_run_that_succeeds(tmp_path):
    file = (
        'resource "local_file" "f" {\n filename = "f"\n content = "a"\n}\noutput "o" { value = '
        "local_file.f.id }\n"
    )
    run, log = Workspace(tmp_path, file + NULL % 1), tmp_path / "tf.log"
    first = diagnose(output(run, *APPLY, env={"TF_LOG": "trace", "TF_LOG_PATH": str(log)}), log.read_text())
    assert (first.cause, first.layer, first.hazards) == ("none", None, [])
    (tmp_path / "f").unlink()
    (tmp_path / "main.tf").write_text(file + NULL % 2)
    for flags, why in [((), "triggers changed"), (("-json",), "cannot be updated in place")]:
        verdict = diagnose(output(run, "plan", *flags))
        replacement, drift = verdict.hazards
        assert (verdict.cause, replacement.kind, drift.kind) == ("none", "replacement", "drift")
        assert replacement.text.startswith("null_resource.a is to be destroyed")
        assert why in replacement.text
        assert "local_file.f (deleted)" in drift.text
        assert "apply -refresh-only" in drift.text
