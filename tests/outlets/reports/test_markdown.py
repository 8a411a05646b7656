import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.outlets.reports import samples
from tfcoroner.outlets.reports import render_markdown
from tfcoroner.outlets.reports.markdown import render_note

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"`*_~[]()<>!#@|\\&:-=+$\n\r ",
    "```",
    "a",
    "1.",
    "www.a.bc",
    "https://a.bc",
    "<b>",
    "@a",
    "#1",
    "    ",
]


def provider(address):
    return {"victim": {"role": "provider", "provider": "x", "provider_address": address}}


def core(tool):
    return {"victim": {"role": "core"}, "run": {"tool": tool}}


@pytest.mark.parametrize(
    ("changes", "repository"),
    [
        (provider("registry.terraform.io/hashicorp/aws"), "hashicorp/terraform-provider-aws"),
        (provider("registry.opentofu.org/integrations/github"), "integrations/terraform-provider-github"),
        (provider("registry.example/acme/thing"), None),
        (provider("registry.terraform.io/-/aws"), None),
        (provider("registry.terraform.io/a/b/../../c"), None),
        (provider(None), None),
        (core("terraform"), "hashicorp/terraform"),
        (core("opentofu"), "opentofu/opentofu"),
        (core(None), None),
    ],
)
def test_a_panic_goes_to_its_owners_tracker(changes, repository):
    named = re.findall(r"https://github\.com/(\S+)/issues", render_markdown(samples.panic(**changes), []))
    assert named == ([repository] if repository else [])


def test_a_kill_goes_to_the_runners_operator_and_to_no_tracker():
    report = render_markdown(samples.full(cause="killed"), [])
    assert "whoever runs the runner" in report
    assert "github.com" not in report


def test_a_bug_report_has_versions_and_the_trace_and_does_not_name_the_runner():
    report = render_markdown(samples.panic(), samples.attachments("noise\npanic: boom\n\ngoroutine 1\n"))
    for wanted in "Terraform 1.15.5", "hashicorp/aws 6.46.0", "instance.go:88", "```text\npanic: boom\n":
        assert wanted in report
    for private in "runner-17", "ops/infra", "ci.example", "4be1c0ffee12", "noise":
        assert private not in report


def test_a_report_fits_in_a_github_issue():
    incident = samples.full(evidence=[{"source": str(n), "text": "x" * 1000} for n in range(200)])
    assert len(render_markdown(incident, [])) < 65_536


def outline(markdown):
    return [token.tag for token in PARSER.parse(markdown) if token.type not in ("inline", "fence")]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.just(samples.HOSTILE))
def test_a_jobs_text_stays_text(text):
    for render in lambda incident: render_markdown(incident, []), render_note:
        markdown = render(samples.hostile(f"{text} x {text}"))
        assert outline(markdown).count("h2") == outline(render(samples.hostile("x"))).count("h2")
        assert not {"html_block", "hr", "table_open", "code_block"} & {t.type for t in PARSER.parse(markdown)}
        for part in (part for token in PARSER.parse(markdown) for part in token.children or ()):
            assert part.type in ("text", "code_inline")
            assert part.type == "code_inline" or not re.search(r"[@#$]|www\.|://", part.content)
