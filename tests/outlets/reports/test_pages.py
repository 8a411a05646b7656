import re
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace

from tests.outlets.reports import samples
from tests.outlets.reports.samples import MIB
from tfcoroner.model.attachment import MEMORY_CSV, Attachment
from tfcoroner.model.verdict import Frame
from tfcoroner.outlets.reports import facts, render_html, render_index, render_markdown
from tfcoroner.outlets.reports.chart import MAX_POINTS, memory_chart
from tfcoroner.outlets.reports.listing import Listing
from tfcoroner.store.query import Page


def tags(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def links(page):
    return [attributes["href"] for tag, attributes in tags(page) if tag == "a"]


def heights(series):
    return [float(point.split(",")[1]) for point in series.line.split()]


def test_the_verdict_comes_first_and_then_what_to_do():
    page = render_html(samples.full(), samples.attachments())
    assert [attributes["id"] for tag, attributes in tags(page) if tag == "section"] == [
        *("verdict", "recovery", "advice", "last-words", "memory", "timeline", "processes"),
        *("evidence", "missing", "recurrence", "run"),
    ]
    assert "<code>-parallelism=2</code>" in page
    assert "it had happened 3 times since 2026-12-20" in page
    assert "ran well here is 6.45.0" in page


@pytest.mark.parametrize(
    "incident",
    [
        samples.bare(),
        samples.bare(
            victim={},
            memory={},
            history={},
            panic={"message": "", "frame": {"function": "f"}},
            run={"ci": {"system": "jenkins"}},
            oom_kills=[{"killer": "earlyoom"}],
            in_flight=[{}],
            evidence=[{"source": "output", "text": "x"}],
            processes=[{"pid": 1, "name": "terraform", "role": "core"}],
        ),
    ],
)
def test_what_is_not_known_is_left_out(incident):
    page = render_html(incident, [], served=True).partition("</style>")[2]
    index = render_index(Listing(page=Page([incident]))).partition("</style>")[2]
    for report in page, index, render_markdown(incident, []):
        assert "Vanished" in report
        assert not re.search("None|null", report)


def test_only_a_served_page_links_to_the_server():
    incident = samples.full()
    assert not [link for link in links(render_html(incident, [])) if link.startswith("/")]
    assert {"/", f"/incidents/{incident.id}/bundle"} < set(links(render_html(incident, [], served=True)))


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "//example.invalid", "https://ci.example@evil.invalid/"]
)
def test_a_jobs_address_is_linked_only_if_it_is_a_plain_web_address(url):
    assert links(render_html(samples.bare(run={"ci": {"system": "gitlab", "url": url}}), [])) == ["report.md"]


def test_hostile_text_adds_no_element_and_no_control_character():
    incident = samples.hostile()
    filters = dict.fromkeys(("cause", "provider", "since"), samples.HOSTILE)
    for page in (
        render_html(incident, samples.attachments(samples.HOSTILE), served=True),
        render_index(Listing(typed=filters, page=Page([incident], samples.HOSTILE), error=samples.HOSTILE)),
        render_index(Listing(typed=filters, choices={"provider": [samples.HOSTILE * 2]})),
    ):
        assert not [
            tag for tag, found in tags(page) if tag in ("script", "img") or found.get("id") == "injected"
        ]
        assert page.replace("\n", "").isprintable()
        assert "\\u202e" in page


def test_the_page_shows_only_the_end_of_a_large_log():
    log = Attachment("logs/tf.log", b"".join(b"line %d\n" % n for n in range(500_000)))
    page = render_html(samples.full(), [log])
    assert "line 499999" in page
    assert "This is its end" in page
    assert len(page) < 100_000


def test_the_chart_puts_memory_the_limit_and_the_death_on_one_scale():
    chart = memory_chart(samples.full(), [samples.memory_csv([0, 1024 * MIB, 2048 * MIB], seconds=120.12)])
    total = next(series for series in chart.series if series.key == "total_bytes")
    assert heights(total)[0] == 100
    assert heights(total)[-1] == chart.limit.place
    assert {mark.text: mark.place for mark in chart.size_ticks}["1 GiB"] in heights(total)
    assert float(total.line.split()[-1].split(",")[0]) == chart.death_place


def test_a_long_run_is_thinned_and_keeps_its_spike():
    sizes = [100 * MIB] * 20_000
    sizes[7777] = 2048 * MIB
    chart = memory_chart(samples.full(), [samples.memory_csv(sizes)])
    total = next(series for series in chart.series if series.key == "total_bytes")
    assert len(heights(total)) <= MAX_POINTS + 2
    assert min(heights(total)) == chart.limit.place


def test_a_limit_that_played_no_part_is_named_and_not_drawn():
    chart = memory_chart(samples.bare(), [samples.memory_csv([50 * MIB] * 2, limit=64 << 30)])
    assert chart.limit is None
    assert "64 GiB" in chart.caption


@pytest.mark.parametrize("content", [b"", b"time,total_bytes\n", b"time,total_bytes\nnoon,1\n\xff,\n,,,,"])
def test_no_samples_give_no_chart(content):
    assert memory_chart(samples.full(), [Attachment(MEMORY_CSV, content)]) is None


def test_the_tree_puts_parents_first_and_marks_the_victim():
    rows = [(row.depth, row.process.pid, row.is_victim) for row in facts.process_tree(samples.full())]
    assert rows == [(0, 4100, False), (1, 4200, False), (2, 4242, True)]


def test_a_bystander_is_told_from_the_hog():
    assert facts.memory_notes(samples.full())[1:] == [
        "The largest process was not the victim, but node (pid 4300), at 1.8 GiB.",
        "Provider aws ran as 3 processes at once.",
    ]


def test_the_routine_start_of_a_run_is_folded_away():
    moments = [{"time": samples.STARTED, "text": f"step {n}"} for n in range(20)]
    finished = {"pid": 9, "name": "early", "role": "provider", "exit_code": 0, "ended": samples.STARTED}
    incident = samples.full(
        timeline=[*moments, {"time": samples.DIED, "text": "the death"}], processes=[finished]
    )
    folded = "".join(re.findall("<details.*?</details>", render_html(incident, []), re.DOTALL))
    assert [text in folded for text in ("step 15", "<b>early", "step 16", "the death")] == [
        True,
        True,
        False,
        False,
    ]


def test_a_huge_tree_with_a_loop_is_cut_and_keeps_the_victim():
    chain = [{"pid": n, "parent_pid": (n - 1) % 5000, "name": "p", "role": "provider"} for n in range(5000)]
    rows = facts.process_tree(samples.full(processes=chain))
    assert len(rows) == facts.MAX_PROCESSES
    assert [row.process.pid for row in rows if row.is_victim] == [4242]


def test_an_empty_index_says_whether_filters_are_the_reason():
    assert "No incidents." in render_index(Listing(typed={"cause": ""}))
    assert "No incident matches" in render_index(Listing(typed={"cause": "panic"}))


@pytest.mark.parametrize("is_advised", [True, False])
def test_the_tracker_is_named_once_and_is_a_link(is_advised):
    url = "https://github.com/hashicorp/terraform-provider-aws/issues"
    page = render_html(samples.panic(advice=[f"Report it: {url}" if is_advised else "Pin it."]), [])
    assert (page.count(f'<a href="{url}"'), page.count(url)) == (1, 2)


def test_a_long_stack_is_folded_only_beside_another():
    def opened(incident):
        section = render_html(incident, []).partition('id="last-words"')[2].partition("</section>")[0]
        return ["open" in attributes for tag, attributes in tags(section) if tag == "details"]

    incident = samples.full()
    (short,) = incident.stacks
    frames = [Frame(function=f"main.step{n}", file="main.go", line=n) for n in range(12)]
    incident.stacks = [replace(short, pid=1, role="core", provider=None, frames=frames)]
    assert opened(incident) == [True]
    incident.stacks.append(short)
    assert opened(incident) == [False, True]
