"""Faults that arise on the runner itself, as Go and the clouds' SDKs word them.

A server's reply may hold the very same words, so these count only where no server has answered.
"""

from tfcoroner.logs.errors.replies import ServiceReply
from tfcoroner.logs.errors.rules import Meaning, Rule, first_that_fits, likely, reason

_FILE_CALL = (
    r"\b(?:open|mkdir|l?stat|write|read|sync|close|chmod|rename|remove|symlink|unlinkat|bind|fork/exec"
    r"|chtimes|CreateFile)"
)
_ON_A_FILE = rf"{_FILE_CALL}\b(?:[^:]|:\S){{0,500}}+: "
REQUEST = r'\b(?:Get|Head|Post|Put|Patch|Delete) "?https?://\S{1,1000}: '
_DISK_FULL = ("[Nn]o space left on device", "disk quota exceeded", "not enough space on the disk")
_UNREACHABLE = ("no such host", "connection refused", "i/o timeout", "network is unreachable",
                "no route to host", "connection reset by peer", "connection timed out", "operation timed out",
                "server misbehaving", "emporary failure in name resolution")  # fmt: skip
# HTTP keeps these statuses for what stands between a client and its server.
_FROM_A_PROXY = ("407", "511")


def _fault(kind: str, *alternatives: str, after: str = "") -> Rule:
    return reason("environment_error", kind, *alternatives, after=after)


# An SDK that finds no credentials goes on to quote each place that it asked, servers too.
_NO_CREDENTIALS = (
    _fault("credentials", "[Nn]o valid credential sources", "NoCredentialProviders",
           "could not find default credentials", "No credentials loaded", "[Pp]lease run ['`]az login",
           "failed to (?:refresh cached credentials|get shared config profile)",
           "Unable to locate credentials", "unable to build authorizer"),
)  # fmt: skip

_FAULTS = (
    _fault("disk", *_DISK_FULL, after=_ON_A_FILE),
    _fault("busy_file", "text file busy"),
    _fault("proxy", "Proxy Authentication Required"),
    _fault("certificate", r"x509: [a-z ]{1,60}", "SSL certificate problem"),
    _fault("network", *_UNREACHABLE, after=r"\b(?:dial|read|write|proxyconnect) (?:tcp|udp)[46]?\b.{0,300}?"),
    _fault("network", "TLS handshake timeout", r"Client\.Timeout exceeded", "Could not resolve host",
           r"\b(?:dial|read|write) (?:tcp|udp)\b"),
    _fault("network", r"dial unix \S{1,300}: connect: [a-z ]{1,40}", "Cannot connect to the Docker daemon"),
    _fault("missing_program", r"executable (?:file|[\w.-]{1,60}) not found", "git must be available"),
    _fault("limits", "too many open files", "cannot allocate memory", "resource temporarily unavailable",
           after=rf"(?:{_ON_A_FILE}|\b(?:socket|pipe2?): )"),
    _fault("files", "permission denied", "read-only file system", "operation not permitted",
           "Access is denied", after=_ON_A_FILE),
    _fault("missing_file", "no such file or directory", "The system cannot find the (?:file|path)",
           after=_ON_A_FILE),
    _fault("credentials", "cannot be assumed", "Cannot assume IAM Role", r"AADSTS\d+",
           "building (?:AzureRM Client|ARM Config)", "asked for the client to provide credentials",
           "invalid_grant", "cannot configure default credentials", "no configuration has been provided",
           "no client config"),
    # Without the call that met them, these words may have come from anywhere.
    likely(_fault("disk", *_DISK_FULL)),
    likely(_fault("network", *_UNREACHABLE, "failed to request discovery document", "cluster unreachable")),
    likely(_fault("network", "(?:unexpected )?EOF", "context deadline exceeded",
                  r"(?:http2|net/http|tls|proxyconnect tcp|remote error): [\w :]{1,60}", after=REQUEST)),
    likely(_fault("limits", "too many open files", "cannot allocate memory")),
)  # fmt: skip


def runner_fault(text: str, answer: ServiceReply | None) -> Meaning | None:
    """`answer` is the server's, if the text holds one."""
    if answer and answer.status in _FROM_A_PROXY:
        return Meaning("environment_error", "proxy")
    if answer is None or not answer.is_plain:
        return first_that_fits(_NO_CREDENTIALS + _FAULTS, text)
    return first_that_fits(_NO_CREDENTIALS, text[: answer.start])
