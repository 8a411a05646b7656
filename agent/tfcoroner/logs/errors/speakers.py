"""Who raised an error, told from its structure before any of its words are weighed.

Core's headings are a closed list. Any other error under a resource, or during a call, is its provider's.
"""

from typing import NamedTuple

from tfcoroner.logs.errors.core_list import Heading, find_heading
from tfcoroner.logs.errors.diagnostic import Diagnostic
from tfcoroner.logs.errors.replies import holds_a_reply
from tfcoroner.logs.facts import Speaker
from tfcoroner.logs.syntax.patterns import compiled

MAX_WRAPPINGS = 12
# Up to 0.12, core may put the resource or the provider before its own words.
_ADDRESS_FIRST = (
    r"(?:Warnings: \[.{0,500}?\]\. Errors: \[|(?:[\w.\[\]\"-]{1,300}\.[\w.\[\]\"-]{1,300}: ){1,2})"
)
# A controller gets core's error from its own runner process, and gRPC gives such an error one of these codes.
_RELAYED_BY_GRPC = r".{0,300}?rpc error: code = (?:Internal|Unknown) desc = "


class Voice(NamedTuple):
    speaker: Speaker | None
    heading: Heading | None = None
    start: int = 0
    """Where core's own words begin, when something else has put words before them."""


def who_spoke(diagnostic: Diagnostic, summary: str, body: str, *, in_call: bool) -> Voice:
    if diagnostic.is_quoted:
        return Voice(None)
    heading = find_heading(summary)
    if heading and heading.kind == "provisioner":
        return Voice("provisioner", heading)
    if diagnostic.is_modern:
        return (
            Voice("core", heading)
            if heading and _is_cores_under_an_address(heading, body)
            else Voice("provider")
        )
    # Boxes came with 0.15, which ended the printing of raw errors.
    if heading and not (heading.kind == "raw" and diagnostic.boxed and holds_a_reply(summary)):
        return Voice("core", heading)
    if before := compiled(_ADDRESS_FIRST).match(summary):
        heading = find_heading(summary[before.end() :].removesuffix("]"))
        if heading and heading.kind != "provisioner":
            return Voice("core", heading, before.end())
    if diagnostic.address or diagnostic.resource_type or diagnostic.block == "provider":
        return Voice("provider")
    if diagnostic.place:
        return Voice("core")
    if in_call:
        return Voice("provider" if diagnostic.boxed else None)
    return _core_behind_a_wrapper(summary, body)


def _is_cores_under_an_address(heading: Heading, body: str) -> bool:
    """Core's word that a plugin is lost always goes on to name the call."""
    has_other_words = body[:1].isalpha() and not compiled(r"GRPCProvi|The plugin\b").search(body)
    return heading.addressed and not (heading.cause == "vanished" and has_other_words)


def _core_behind_a_wrapper(summary: str, body: str) -> Voice:
    """Go programs report an error as `what I did: what it said`, so core's heading may be any part."""
    start = relay.end() if (relay := compiled(_RELAYED_BY_GRPC).match(summary)) else 0
    said_from = start
    for _ in range(MAX_WRAPPINGS):
        part, colon, _ = summary[start:].partition(": ")
        heading = find_heading(summary[start:]) or find_heading(part)
        # Any program may lose a connection or time out, so those words prove nothing behind others.
        if heading and heading.kind not in ("raw", "provisioner") and heading.cause != "interrupted":
            is_quoted = heading.cause in ("vanished", "start_failure") and not _names_a_plugin(summary + body)
            return Voice(None) if is_quoted else Voice("core", heading, start)
        start += len(part) + 2
        if not colon or holds_a_reply(summary[said_from:start]):
            break
    return Voice(None)


def _names_a_plugin(text: str) -> bool:
    """A server that runs plugins of its own has the same errors, but never these words."""
    return bool(
        compiled(r'GRPCProvider|terraform-provi|to instantiate provider "|from provider "').search(text)
    )
