"""What one of core's own errors means: its heading gives the cause, unless it carries another error."""

from tfcoroner.logs.errors.core_list import VALUE, Heading, find_heading
from tfcoroner.logs.errors.replies import find_answer, holds_a_reply, refusal
from tfcoroner.logs.errors.rules import Meaning, anywhere, at_start, first_that_fits, in_turn, likely, reason
from tfcoroner.logs.errors.runner import runner_fault
from tfcoroner.logs.facts import Lock
from tfcoroner.logs.syntax.patterns import compiled

_HANDSHAKE = in_turn("[Uu]nrecognized ", "remote ", "plugin ", "message:")
_EXEC = in_turn("fork/exec ", r"terraform-provi\S{1,200}:")
_SCHEMA_CALL = in_turn("to retrieve", "schema", "from", r'provider "[^"]{1,200}": ')
_CHECKSUM = anywhere("plugin_not_installed", "checksum", "(?:does not|doesn't) match any of the checksums",
                     "does not match the checksum", "checksum list has unexpected")  # fmt: skip

# Why a plugin could not be had, under any of the headings that say so.
_PLUGIN = (
    reason("plugin_protocol", "version", r"[Ii]ncompatible (?:core )?API version[\w .:,\[\]]{0,80}[\d\]]",
           r"[Ii]ncompatible (?:core )?API version", r"supports? plugin protocol version \d",
           r'[Uu]nsupported plugin protocol "\w{1,20}"'),
    reason("start_failure", "exec", "permission denied", "exec format error", "no such file or directory",
           "text file busy", "cannot allocate memory", "resource temporarily unavailable",
           "bad CPU type in executable", "operation not permitted", "Access is denied", "too many open files",
           after=_EXEC + ".*?"),
    reason("start_failure", "exec", r"[\w /-]{1,80}", after=_EXEC + " "),
    anywhere("start_failure", "timeout",
             in_turn("timeout ", "while ", "waiting ", "for ", "plugin to start")),
    anywhere("start_failure", "silent", "Failed to read any lines from plugin",
             "plugin exited before we could connect", rf"{_HANDSHAKE} ?(?:This usually means|$)"),
    reason("start_failure", "handshake", ".*?(?= This usually|$)", after=f"{_HANDSHAKE} "),
    reason("environment_error", "disk", "[Nn]o space left on device", "disk quota exceeded"),
    _CHECKSUM,
    anywhere("plugin_not_installed", None, "missing or corrupted provider plugins", "there is no package for",
             "no suitable version installed", '(?:unknown|unavailable) provider "'),
    # Core looks a provisioner up by the name in its block, before it starts anything.
    anywhere("config_error", "provisioner_name", '(?:unknown|unavailable) provisioner "'),
    likely(anywhere("config_error", "provisioner_name", 'instantiate provisioner "')),
    reason("start_failure", None, ".*", after=in_turn("[Ff]ailed to instantiate", "obtain", "schema: ")),
)  # fmt: skip

_INSTALL = (
    _CHECKSUM,
    anywhere("plugin_not_installed", "signature", in_turn("signature", "unknown", "issuer"), "openpgp: "),
    reason("config_error", "constraints", r"[~<>=!\d][\w ~<>=!.,-]{0,300}",
           after=in_turn("no available", "releases", "match the", "given", "constraints ")),
    anywhere("plugin_not_installed", "locked_version",
             in_turn("locked provider", "does not match", "constraint")),
    anywhere("plugin_not_installed", "no_such_provider", in_turn("does not", "have a", "provider named")),
)  # fmt: skip

_LOCK_IS_HELD = (
    "already locked|ConditionalCheckFailed|conditionNotMet|Precondition ?Failed|temporarily unavailable"
    "|LeaseAlreadyPresent|[Ww]orkspace is (?:already )?locked|locked a portion of the file"
)
_BEFORE_A_FIELD = r" (?=(?:ID|Path|Operation|Who|Version|Created|Info):(?: |$))"
# `force-unlock` cannot release these by the ID that they print, and the last two describe whoever asked.
_LOCKS_OF_A_KIND = (
    anywhere("state_lock", "held_locally", "Error message: resource temporarily unavailable",
             "locked a portion of the file"),
    anywhere("state_lock", "held_in_cloud", r'\(lock ID: "'),
    anywhere("state_lock", "held_in_pg", "Workspace is already locked: ", "Cannot lock workspace;",
             "Already locked for workspace creation: "),
)  # fmt: skip
_WHERE_THE_STATE_IS = (
    anywhere("state_not_saved", "printed", r"\bprinted\b.{0,500}errored\.tfstate"),
    anywhere("state_not_saved", "errored_file", r"\bwritten\b.{0,500}errored\.tfstate"),
)
_BACKEND = (
    anywhere("state_lock", "held", "workspace already locked"),
    anywhere("state_lock", None, "Error acquiring the state lock", r"[Ff]ailed to lock (?:\w+ )?state",
             "Lock Info: "),
    anywhere("environment_error", "core_version", "state snapshot was created by Terraform v",
             "plan files cannot be transferred"),
    anywhere("environment_error", "state_digest", "state data in S3 does not have the expected content"),
    anywhere("config_error", None, "must be unique", r"Error (?:parsing|loading) \S+\.tf"),
)  # fmt: skip

# These quote the configuration's own words, so nothing in them can change the cause.
_CONFIGURATION = (
    # Either the function or its arguments may be at fault.
    likely(at_start("config_error", "function_panic", "Error in function call.*?failed: panic in function")),
    at_start("config_error", "destroy_cycle", r"Cycle: .*\(destroy"),
    at_start("config_error", "unknown_value", "Invalid (?:count|for_each) argument.*until apply"),
    at_start("config_error", "missing_file", "Invalid function argument(?>.*?no file).*exists at"),
)

# Up to 0.11, core's errors have no headings to list.
OLD_WORDINGS = (
    anywhere("config_error", None, "unknown (?:resource|variable|module) (?:'|referenced)",
             "does not have attribute '", "missing dependency: ", "not found for variable '",
             "can't reference variable", "no local value of this name", "value of 'count' cannot be computed",
             r"variable \S+ should be type", "would destroy this resource", "Cannot parse value for variable",
             "Provider doesn't support (?:resource|data source): ",
             "is only valid within resources", r" in: \$\{", r"Timeout Key \(\w+\) is not supported"),
)  # fmt: skip

# Under these, core only passes on what a backend, a registry or the file system said.
_CARRIERS = ("backend", "module", "unavailable", "input", "plan_file", "workspace")
_DOWNLOADS = ("module", "unavailable")


def read(heading: Heading, text: str) -> Meaning:
    """`text` is the whole error, from the heading on."""
    meaning = Meaning(heading.cause, None if heading.kind in ("raw", "plugin") else heading.kind)
    lacks_a_plugin = heading.kind == "plugin" or meaning == Meaning("plugin_not_installed")
    if lacks_a_plugin or heading.cause in ("start_failure", "plugin_protocol"):
        return _schema_call(text) or first_that_fits(_PLUGIN, text) or meaning
    if heading.cause == "plugin_error":
        return _plugin_error(meaning, text)
    if heading.cause in ("state_lock", "state_not_saved"):
        return _about_the_state(meaning, text)
    if heading.cause == "config_error":
        return first_that_fits(_CONFIGURATION, text) or meaning
    # A prompt listens for SIGINT itself. If it hears first, core ends without its notice of the interrupt.
    if heading.kind == "no_input" and text.rstrip(".").endswith(": interrupted"):
        return Meaning("interrupted")
    ends_in_an_error = heading.cause == "environment_error" and heading.template.endswith(f": {VALUE}")
    if heading.kind in _CARRIERS or ends_in_an_error or meaning == Meaning("unknown"):
        return _carried(meaning, text)
    return meaning


def read_lock(lines: list[str]) -> Lock:
    """Reads the fields under `Lock Info:`, which a wrapper may have put on one line."""
    if workspace := compiled(r'\(lock ID: "([^"]{1,200})"').search(" ".join(lines)):
        return Lock(id=workspace[1])
    if flat := next((line for line in lines if "Lock Info: " in line), None):
        lines = compiled(_BEFORE_A_FIELD).split(flat.partition("Lock Info:")[2])
    found = (compiled(r"(ID|Who|Created): +(\S.*)").match(line) for line in reversed(lines))
    fields = {field[1]: field[2] for field in found if field}
    return Lock(id=fields.get("ID"), holder=fields.get("Who"), since=fields.get("Created"))


def _schema_call(text: str) -> Meaning | None:
    """The plugin did start, and what follows is the error of the first call to it."""
    call = compiled(_SCHEMA_CALL).match(text)
    if call is None:
        return None
    said = text[call.end() :]
    inner = find_heading(said.partition(": ")[0]) or find_heading(said)
    if inner and inner.cause in ("vanished", "plugin_protocol", "plugin_error"):
        return read(inner, said)
    if compiled(r"\(\*GRPCProvider\)|^Plugin did|^Request canc").search(said):
        return Meaning("vanished")
    return Meaning("plugin_error", "schema", detail=said.rstrip(".")) if said[:1].isalpha() else None


def _plugin_error(meaning: Meaning, text: str) -> Meaning:
    if compiled("was present, but now absent").search(text):
        return meaning._replace(kind="absent_after_apply")
    underlying = compiled(r"(?:unexpected error from \S{1,100} |^(?=rpc error: ))(.*)").search(text)
    return meaning._replace(kind="rpc", detail=underlying[1]) if underlying else meaning


def _about_the_state(meaning: Meaning, text: str) -> Meaning:
    """The cause stays whatever was in the way, since the state is the first thing to mend."""
    if meaning.cause == "state_not_saved":
        # Both bodies of this error name errored.tfstate, and only one says that it was written.
        return first_that_fits(_WHERE_THE_STATE_IS, text) or meaning
    if meaning == Meaning("state_lock") and (held := first_that_fits(_LOCKS_OF_A_KIND, text)):
        return held
    # Some backends print the lock that they wanted to take, when they could not be used at all.
    shows_holder = "Lock Info:" in text and not runner_fault(text, None) and not holds_a_reply(text)
    is_held = meaning == Meaning("state_lock") and (shows_holder or compiled(_LOCK_IS_HELD).search(text))
    return meaning._replace(kind="held") if is_held else meaning


def _carried(meaning: Meaning, text: str) -> Meaning:
    is_install = meaning.kind == "unavailable"
    if inner := first_that_fits(_INSTALL if is_install else _BACKEND, text):
        return _about_the_state(inner, text) if inner.cause == "state_lock" else inner
    answer = find_answer(text)
    fault = runner_fault(text, answer)
    # Where core names the file that it lacks, its own heading says more.
    if fault and not (fault.kind == "missing_file" and meaning.kind):
        return fault
    if answer and answer.is_plain and meaning.kind in ("backend", None):
        return refusal(text, answer)._replace(kind=meaning.kind)
    if answer:
        return meaning._replace(kind="download") if answer.status and meaning.kind in _DOWNLOADS else meaning
    if meaning.kind == "input" and compiled(r"\.terraform[/\\]modules[/\\]").search(text):
        # Core fills that folder itself, so the source, the download or core may be at fault.
        return meaning._replace(kind="module", certain=False)
    # The heading says that the backend failed, and nothing says on which side.
    return meaning._replace(certain=False) if meaning.kind == "backend" else meaning
