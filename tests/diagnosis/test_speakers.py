"""Words about a death prove none when a provider or a provisioner's command says them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.diagnosis import diagnose
from tfcoroner.logs.errors import core_list

DEATHS = {
    "oom_kill",
    "runtime_oom",
    "panic",
    "runtime_fatal",
    "killed",
    "start_failure",
    "vanished",
    "interrupted",
}
STACK = "\n\ngoroutine 7 [running]:\ngithub.com/{0}.run(0xc000010000)\n\t/src/{0}/run.go:41 +0x1d"
LOST = (
    "The plugin encountered an error, and failed to respond to the plugin.(*GRPCProvider).ReadResource call."
)
FIXED, TEMPLATES = core_list._headings()
FIXED_HEADINGS = [
    *("Action aborted", "Login cancelled", "Test interrupted", "execution halted"),
    *("Operation canceled", "Operation cancelled", "operation canceled"),
    *(f"Module {work} was interrupted" for work in ("download", "installation")),
    *(f"Module {work} canceled" for work in ("initialization", "installation")),
    *(
        f"{work} was canceled by an interrupt signal"
        for work in ("Module initialization", "Module installation", "Provider installation")
    ),
    *(
        "Failed to load plugin schemas",
        "Failed to obtain provider schema",
        "Unrecognized remote plugin message",
    ),
    *("plugin exited before we could connect", "timeout while waiting for plugin to start"),
    *("Plugin did not respond", "Request cancelled"),
    *("connection is shut down", "transport is closing", "unexpected EOF"),
]
HEADINGS = FIXED_HEADINGS + [
    heading.template.replace(core_list.VALUE, "kiln")
    for group in TEMPLATES.values()
    for heading in group
    if heading.cause in DEATHS
]
# Each of these is a death when it stands alone.
PASSAGES = [
    f"Error: Plugin did not respond\n\n{LOST}",
    "Error: Request cancelled\n\nThe plugin.(*GRPCProvider).ApplyResourceChange request was cancelled.",
    "Error: rpc error: code = Unavailable desc = transport is closing",
    "Stack trace from the terraform-provider-kiln_v1.0.0 plugin:\n\npanic: no glaze"
    + STACK.format("acme/terraform-provider-kiln"),
    "Error: The terraform-provider-kiln_v1.0.0 plugin crashed!",
    "!!!!!!!!!!!!!!!!!!!!!!!!!!! TERRAFORM CRASH !!!!!!!!!!!!!!!!!!!!!!!!!!!!",
    "panic: runtime error: index out of range [1]" + STACK.format("hashicorp/terraform/internal/command"),
    "fatal error: runtime: out of memory" + STACK.format("hashicorp/terraform/internal/command"),
    "fatal error: concurrent map writes" + STACK.format("hashicorp/terraform/internal/command"),
    "Interrupt received.",
    "Two interrupts received. Exiting immediately.",
]
PHRASES = [*HEADINGS, *(f"Error: {heading}" for heading in HEADINGS), *PASSAGES]
PLACE = [
    "",
    "  with kiln_pot.a,",
    '  on main.tf line 2, in resource "kiln_pot" "a":',
    '   2: resource "kiln_pot" "a" {',
]


def in_a_providers_heading(said):
    return [], [f"Error: creating Pot: {said}", *PLACE]


def in_a_providers_detail(said):
    return [], ["Error: Unable to create the pot", *PLACE, "", f"The kiln answered: {said}"]


def in_a_provisioners_output(said):
    streamed = [f"kiln_pot.a (local-exec): {line}" for line in said.split("\n")]
    failure = f"Error running command './fire.sh': exit status 1. Output: {said}"
    return streamed, ["Error: local-exec provisioner error", *PLACE, "", failure]


def run_that_failed(speaker, said, boxed):
    streamed, error = speaker(said)
    lines = "\n".join(error).split("\n")
    shown = ["╷", *(f"│ {line}" for line in lines), "╵"] if boxed else ["", *lines, ""]
    return ["kiln_pot.a: Creating...", *streamed, *shown]


SPEAKERS = [in_a_providers_heading, in_a_providers_detail, in_a_provisioners_output]


def test_every_fixed_heading_of_a_death_is_tried():
    deaths = {digest for digest, heading in FIXED.items() if heading.cause in DEATHS}
    assert set(map(core_list.digest, FIXED_HEADINGS)) == deaths


@pytest.mark.parametrize("passage", PASSAGES)
def test_a_passage_alone_is_a_death(passage):
    assert diagnose(f"kiln_pot.a: Creating...\n{passage}\n").cause in DEATHS


@pytest.mark.parametrize("boxed", [True, False])
@pytest.mark.parametrize("speaker", SPEAKERS)
@settings(max_examples=4)
@given(
    before=st.sampled_from(["", "upstream: ", "500 Internal Server Error: ", "it said\n"]),
    after=st.sampled_from(["", " (request 7)", "\nTry again later."]),
    prefix=st.sampled_from(["", "2026-03-01T10:00:00.1234567Z ", "10:00:00.123 STDERR [pots] terraform: "]),
)
def test_no_fatal_phrase_is_a_death_in_anothers_words(speaker, boxed, before, after, prefix):
    """With no box, a whole error of core's after a blank line cannot be told from the next error."""
    assert len(HEADINGS) > 10
    for phrase in PHRASES:
        lines = run_that_failed(speaker, before + phrase + after, boxed)
        log = "".join(f"{prefix}{line}\n" for line in lines)
        assert diagnose(log).cause not in DEATHS, log
