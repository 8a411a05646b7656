"""What the names of processes, plugin files and resources tell."""

import re

from tfcoroner.model.programs import PROVIDER_COMM, role_by_comm
from tfcoroner.model.providers import SOURCE_ADDRESS, ProviderId, provider_of_path
from tfcoroner.model.verdict import Role, Victim

_SOURCE = re.compile(
    r"(?:(?<=provider )|(?<=provider \")|(?<=provider\[\")|(?<=- )|(?<=for )"
    rf"|(?<=[ \"])(?=registry\.)){SOURCE_ADDRESS}"
)
_SHORT = re.compile(r'\bprovider(?:\.| \\?")(?P<name>[a-z][a-z0-9-]{0,63})(?![\w/-]|\.[a-z]+\.[a-z]+/)')


def provider_in_message(text: str) -> ProviderId | None:
    """The provider that one of core's errors is about."""
    by_path = provider_of_path(text)
    if source := _SOURCE.search(text):
        named = ProviderId(name=source["name"], address=source["address"])
        return named.completed_by(by_path if by_path and by_path.name == named.name else None)
    if by_path is None and (short := _SHORT.search(text)):
        return ProviderId(name=short["name"])
    return by_path


def provider_of_resource(resource_type: str | None) -> ProviderId | None:
    """As core itself infers it, unless the resource's `provider` argument says otherwise."""
    return ProviderId(name=resource_type.partition("_")[0]) if resource_type else None


def provider_victim(provider: ProviderId | None) -> Victim:
    if provider is None:
        return Victim(role="provider")
    return Victim(
        role="provider",
        provider=provider.name,
        provider_version=provider.version,
        provider_address=provider.address,
    )


def role_of_name(name: str | None) -> Role | None:
    """The role that a file name, or the kernel's 15 bytes of it, stands for."""
    if name is None or "/" in name:
        return None
    return "provider" if name.startswith(PROVIDER_COMM) else role_by_comm(name.removesuffix(".exe"))
