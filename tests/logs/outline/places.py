"""Every place in a run's logs where a job's value can stand, and the ways in which logs are saved."""

import json
import textwrap

STAMP = "2026-12-25T10:37:43.590Z"
PLUGIN = "terraform-provider-aws_v6.46.0_x5"
PLUGIN_PATH = f".terraform/providers/registry.terraform.io/hashicorp/aws/6.46.0/linux_amd64/{PLUGIN}"
WITH = '  with aws_vpc.main,\n  on main.tf line 3, in resource "aws_vpc" "main":\n'
TRACE = (
    f"Stack trace from the {PLUGIN} plugin:\n\npanic: boom\n\ngoroutine 7 [running]:\n"
    "github.com/hashicorp/terraform-provider-aws/internal/service/ec2.resourceVPCCreate(0x0)\n"
    f"\tinternal/service/ec2/vpc.go:12 +0x1c\nmain.main()\n\nError: The {PLUGIN} plugin crashed!\n"
)


def quoted(text):
    return json.dumps(text, ensure_ascii=False)


def _each_line(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.split("\n"))


def _one_line(text):
    return " ".join(text.split())


def _wrapped(text):
    return "\n".join(textwrap.fill(line, 76, break_long_words=False) for line in text.split("\n"))


OUTPUT = {
    "attribute": lambda text: f'  + resource "a_b" "c" {{\n      + name = {quoted(text)}\n    }}\n',
    "changed attribute": lambda text: (
        f'  # a_b.c must be replaced\n      ~ name = "a" -> {quoted(text)} # forces replacement\n'
    ),
    "key of a map": lambda text: (
        f"  # a_b.c must be replaced\n          + {_one_line(text)} = 1 # forces replacement\n"
    ),
    "heredoc": lambda text: f"      + data = <<-EOT\n{_each_line(' ' * 12, text)}        EOT\n",
    "heredoc in a list": lambda text: f"          + <<-EOT\n{_each_line(' ' * 16, text)}            EOT,\n",
    "output": lambda text: f"Outputs:\n\na = {quoted(text)}\nb = <<EOT\n{text}\nEOT\n",
    "what a script prints": lambda text: f"{text}\n",
    "state": lambda text: json.dumps({"outputs": {"a": {"value": text}}, "message": text}, indent=2) + "\n",
    "state on one line": lambda text: json.dumps({"values": [text], "message": text}) + "\n",
    "a command": lambda text: f"$ terraform apply -var a={_one_line(text)}\n",
    "a shell's last word": lambda text: (
        f"a.sh: line 3: 12 Killed   terraform plan -var a={_one_line(text)}\n"
    ),
    "a wrapper's last word": lambda text: (
        f'running "terraform plan {quoted(text)[1:]} in "/a": signal: killed\n'
    ),
    "a cancel": lambda text: f"Aborted by a{_one_line(text)}\n",
    "ID of a data source": lambda text: (
        f"data.http.a: Still reading... [id={text}, 10s elapsed]\n"
        f"module.a.data.http.a: Read complete after 0s [id={text}]\n"
        f"data.http.a: Refreshing state... [id={text}]\n"
    ),
    "ID of a resource": lambda text: (
        f"a_b.c: Refreshing state... [id={text}]\na_b.c: Refreshing state... (ID: {text})\n"
        f"a_b.c: Destroying... [id={text}]\na_b.c: Still destroying... [id={text}, 10s elapsed]\n"
        f"a_b.c: Creation complete after 0s [id={_one_line(text)}]\n"
        f"random_string.c: Creation complete after 0s [id={_one_line(text)}]\n"
    ),
    "panic's message": lambda text: TRACE.replace("boom", text),
    "end of a panic's message": lambda text: TRACE.replace("boom", f"cannot read {_one_line(text)}"),
    "message like the runtime's": lambda text: TRACE.replace("boom", f"runtime error: {_one_line(text)}"),
    "fatal error's message": lambda text: TRACE.replace("panic: boom", f"fatal error: {_one_line(text)}"),
    "core's panic": lambda text: (
        f"{'!' * 27} TERRAFORM CRASH {'!' * 28}\n\nPlease report the crash with us\n{_one_line(text)}\n"
        "goroutine 1 [running]:\ngithub.com/hashicorp/terraform/internal/logging.PanicHandler()\n"
    ),
    "ID of an import": lambda text: (
        f"a_b.c: Importing from ID {quoted(text)}...\na_b.c: Preparing import... [id={text}]\n"
        f"a_b.c: Importing... [id={text}]\na_b.c: Import complete [id={text}]\n"
    ),
    "provisioner": lambda text: (
        f'a_b.c (local-exec): Executing: ["/bin/sh" "-c" {quoted(text)}]\n'
        + _each_line("a_b.c (local-exec): ", text)
    ),
    "beside a trace": lambda text: TRACE.replace("main.main()\n", f"{_one_line(text)}\nmain.main()\n"),
    "argument of a frame": lambda text: TRACE.replace(
        "(0x0)", f"({{{', '.join(f'0x{byte:x}' for byte in text.encode()[-10:])}}})"
    ),
    "after a crash": lambda text: f"{TRACE}\n{'!' * 27} TERRAFORM CRASH {'!' * 28}\n{text}\n",
}

# Each gives a heading, and what stands under it.
ERRORS = {
    "provider's heading": lambda text: (f"creating VPC: {text}", WITH),
    "provider's detail": lambda text: ("Cannot create", f"{WITH}\n{_wrapped(text)}"),
    "quoted source": lambda text: ("Unsupported argument", f"{WITH}   3:   a = {quoted(text)}\n"),
    "value in an expression": lambda text: (
        "Invalid function argument",
        f"  on main.tf line 3:\n    ├───\n    │ var.a is {quoted(text)}\n\n"
        + _wrapped(f'Invalid value for "v" parameter: cannot convert {quoted(text)} to number.'),
    ),
    "check's message": lambda text: ("Resource postcondition failed", f"{WITH}\n{_wrapped(text)}"),
    "failed provisioner": lambda text: (
        "local-exec provisioner error",
        f"{WITH}\n" + _wrapped(f"Error running command '{text}': exit status 1. Output: {text}"),
    ),
    "value in core's heading": lambda text: (f"Failed to load state: {text}", ""),
    "lock": lambda text: (
        "Error acquiring the state lock",
        f"Error message: {text}\nLock Info:\n  Path:  {text}\n  Who:  {text}\n  Info:  {text}\n",
    ),
    "inconsistent result": lambda text: (
        "Provider produced inconsistent result after apply",
        _wrapped(f"When applying changes to a_b.c, it produced .a: was cty.StringVal({quoted(text)})."),
    ),
    "plugin's error": lambda text: (
        "Plugin error",
        f"{WITH}\nThe plugin returned an unexpected error from plugin.(*GRPCProvider).ReadResource: {text}",
    ),
    "handshake": lambda text: (
        "Failed to load plugin schemas",
        _wrapped(f"failed to instantiate provider: Unrecognized remote plugin message: {text}"),
    ),
}

_PROVIDER = f"provider.{PLUGIN}"
# Each gives a level, a module, a message and fields.
RECORDS = {
    "core's message": lambda text: ("DEBUG", "", text, {}),
    "core's arguments": lambda text: ("INFO", "", f"CLI args: []string{{{quoted(text)}}}", {}),
    "failed step": lambda text: ("ERROR", "", f'vertex "a_b.c" error: {text}', {}),
    "provider's message": lambda text: ("DEBUG", _PROVIDER, text, {"tf_rpc": "ReadResource"}),
    "provider's panic": lambda text: ("DEBUG", _PROVIDER, f"panic: {_one_line(text)}", {}),
    "provider's error": lambda text: ("ERROR", _PROVIDER, f"failed: {text}", {"error": text}),
    "diagnostic": lambda text: (
        "ERROR",
        _PROVIDER,
        "Response contains error diagnostic",
        {"diagnostic_summary": text, "diagnostic_detail": text},
    ),
    "request": lambda text: (
        "DEBUG",
        _PROVIDER,
        "Sending HTTP Request",
        {"tf_http_req_uri": text, "Authorization": text, "tf_http_req_body": text, "id": text},
    ),
    "response": lambda text: (
        "DEBUG",
        _PROVIDER,
        "HTTP Response Received",
        {"http.response.body": f"{text}\n", "http.url": text, "http.status_code": 200},
    ),
    "plugin's end": lambda text: (
        "ERROR",
        "provider",
        "plugin process exited",
        {"plugin": PLUGIN_PATH, "args": text, "error": text},
    ),
}


def plain_error(heading, body, word="Error"):
    return f"\n{word}: {heading}\n\n{body}\n"


def boxed_error(heading, body, word="Error"):
    side = "\x1b[31m│\x1b[0m \x1b[0m"
    return f"\x1b[31m╷\x1b[0m\n{_each_line(side, plain_error(heading, body, word).strip())}\x1b[31m╵\x1b[0m\n"


def json_error(heading, body, word="Error"):
    diagnostic = {"severity": word.lower(), "summary": heading, "detail": body, "snippet": {"code": body}}
    return ui_line("diagnostic", f"{word}: {heading}", diagnostic=diagnostic)


def ui_line(kind, message, **fields):
    record = {"@level": "info", "@message": message, "@module": "terraform.ui", "@timestamp": STAMP}
    return json.dumps(record | fields | {"type": kind}, separators=(",", ":")) + "\n"


def plain_record(level, module, message, fields):
    """As hclog writes one."""
    line = f"{STAMP} [{level}] {module}{': ' * bool(module)}{message}{':' * bool(fields)}"
    for name, value in fields.items():
        if "\n" in str(value):
            line += f"\n  {name}=\n{_each_line('  | ', value)}  "
        else:
            line += f" {name}={value if str(value).isalnum() else quoted(value)}"
    return f"{line}\n"


def json_record(level, module, message, fields):
    record = {"@level": level.lower(), "@message": message, "@module": module, "@timestamp": STAMP}
    return json.dumps(record | fields, separators=(",", ":")) + "\n"


def every_place(text):
    """Names each place, and gives the lines that have the text in it."""
    for name, place in OUTPUT.items():
        yield name, place(text)
    for name, place in ERRORS.items():
        for form in (plain_error, boxed_error, json_error):
            yield f"{name}, {form.__name__}", form(*place(text))
    for form in (plain_error, boxed_error, json_error):
        yield f"warning, {form.__name__}", form(text, text, "Warning")
    for name, place in RECORDS.items():
        for form in (plain_record, json_record):
            yield f"{name}, {form.__name__}", form(*place(text))
    yield "output in JSON", ui_line("outputs", "Outputs: 1", outputs={"a": {"value": text}})
    yield "provisioner in JSON", ui_line("provision_progress", f"a_b.c: (local-exec): {text}")
    yield "ID in JSON", ui_line("apply_complete", f"a_b.c: Creation complete after 0s [id={text}]")
    yield "read in JSON", ui_line("apply_complete", f"data.http.a: Refresh complete after 0s [id={text}]")


PREFIXES = ("", f"{STAMP} ", "10:41:23.477 STDOUT [live/dns] terraform: ", "deploy  | ")


def prefixed(prefix, log):
    return _each_line(prefix, log.removesuffix("\n"))
