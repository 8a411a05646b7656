"""Tells core and providers from other programs by their names."""

import re
from typing import TYPE_CHECKING, Literal

# `run` needs this module before it starts the command, and should not wait for msgspec.
if TYPE_CHECKING:
    from tfcoroner.model.verdict import Role

PROVIDER_COMM = "terraform-provi"
COMM_PREFIXES = (b"terraform", b"tofu", b"opentofu")

Tool = Literal["terraform", "opentofu"]

_CORE = re.compile(r"(terraform|tofu|opentofu)(?:[-_.](?:bin|real|orig))?(?:[-_.]?v?\d[\w.+-]*)?", re.ASCII)
# The programs that run core, by the name of their command, each with its repository on GitHub.
WRAPPERS = {
    "Terragrunt": "gruntwork-io/terragrunt",
    "Atlantis": "runatlantis/atlantis",
    "Terramate": "terramate-io/terramate",
    "Atmos": "cloudposse/atmos",
    "Digger": "diggerhq/digger",
}
_WRAPPER_OF_MODULE = {repository: name for name, repository in WRAPPERS.items()}


def wrapper_of_function(function: str) -> str | None:
    """The wrapper in whose Go module the function is."""
    module = re.match(r"github\.com/([\w-]+/[\w-]+)", function)
    return _WRAPPER_OF_MODULE.get(module[1]) if module else None


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def tool_named(path: str) -> Tool | None:
    match = _CORE.fullmatch(base_name(path)[:255])
    if match is None:
        return None
    return "terraform" if match[1] == "terraform" else "opentofu"


def role_by_comm(comm: str) -> "Role | None":
    """By the kernel's short name alone, which a script of that name has too."""
    if comm == PROVIDER_COMM:
        return "provider"
    return "core" if tool_named(comm) else None
