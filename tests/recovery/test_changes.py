"""The reader of changes, on lines as Terraform 1.15 prints them."""

import json
import tracemalloc

import pytest

from tfcoroner.logs.terraform.changes import (
    MAX_CHANGES,
    MAX_IN_FLIGHT,
    OUTPUT_LOST,
    TOO_MANY_AT_ONCE,
    ChangeReader,
)

ODD = r'module.m["a]b"].random_uuid.Üp["q\"x: Creating... $${x}\\"]'
OUTPUT = f"""\
aws_vpc.old: Refreshing state... [id=vpc-0]
Plan: 3 to add, 1 to change, 1 to destroy.
aws_vpc.a: Creating...
{ODD}: Creating...
aws_iam_role.r: Modifying... [id=r]
data.aws_ami.x: Reading...
aws_vpc.a: Still creating... [00m10s elapsed]
aws_vpc.a: Creation complete after 1m2s [id=vpc-1]
aws_vpc.a (deposed object 0696d641): Destroying... [id=vpc-0]
aws_vpc.a: Destruction complete after 0s
{ODD}: Creation complete after 0s [id=a] [b]
aws_subnet.s[0]: Creating...
"""


def read(text, time=0.0):
    reader = ChangeReader()
    reader.feed(text, time)
    return reader


def brief(changes):
    return [(one.address, one.action, one.id) for one in changes]


def as_json(line):
    kind = "refresh_start" if "Refreshing" in line else "change_summary" if "Plan" in line else "apply_start"
    return json.dumps({"@level": "info", "@message": line, "@module": "terraform.ui", "type": kind})


@pytest.mark.parametrize(
    "dress",
    [
        str,
        as_json,
        "\x1b[0m\x1b[1m{}\x1b[0m\x1b[0m\r".format,
        "2026-12-25T10:53:40.1234567Z {}".format,
        "10:53:40.120 STDOUT [live/net] terraform: {}".format,
    ],
)
def test_every_form_of_output_gives_the_same_changes(dress):
    reader = read("".join(f"{dress(line)}\n" for line in OUTPUT.splitlines()))
    seen = reader.seen()
    assert brief(seen.finished) == [
        ("aws_vpc.a", "create", "vpc-1"),
        ("aws_vpc.a", "delete", "vpc-0"),
        (ODD, "create", "a] [b"),
    ]
    assert brief(seen.unfinished) == [("aws_iam_role.r", "update", "r"), ("aws_subnet.s[0]", "create", None)]
    assert reader.resource_count == 4
    assert not seen.gaps


def test_values_and_provisioners_cannot_pass_for_progress():
    forged = "aws_vpc.a: Creation complete after 0s [id=forged]"
    provisioned = json.dumps({"@message": forged, "type": "provision_progress"})
    text = (
        f'      + a = "{forged}"\n        {forged}\nx_y.z (local-exec): {forged}\n│ {forged}\n{provisioned}\n'
    )
    assert read(text).seen().finished == []


def test_a_reminder_is_not_progress_but_shows_a_change_whose_start_was_lost():
    reader = read("aws_vpc.a: Creating...\n", 5.0)
    reader.note_gap()
    reader.feed(
        "aws_vpc.a: Still creating... [10s elapsed]\naws_vpc.b: Still creating... [10s elapsed]", 15.0
    )
    seen = reader.seen(wall_offset=60)
    assert reader.last_progress == 5.0
    assert [one.began for one in seen.unfinished] == ["1970-01-01T00:01:05.000Z", None]
    assert seen.gaps == [OUTPUT_LOST]


def test_a_completed_apply_covers_only_its_own_changes():
    seen = read(
        "a_b.dead: Creation complete after 0s [id=1]\n"
        "a_b.saved: Creation complete after 0s [id=2]\n"
        "Apply complete! Resources: 7 imported, 1 added, 0 changed, 0 destroyed.\n"
    ).seen()
    assert brief(seen.finished) == [("a_b.dead", "create", "1")]


def test_two_deposed_objects_are_two_changes_and_no_id_is_guessed():
    seen = read(
        "a_b.c (deposed object 1): Destroying... [id=x]\n"
        "a_b.c (deposed object 2): Destroying... [id=y]\n"
        "a_b.c: Destruction complete after 0s\n"
    ).seen()
    assert brief(seen.finished) == brief(seen.unfinished) == [("a_b.c", "delete", None)]


def test_fifty_thousand_changes_fit_and_the_rest_are_counted():
    line = 'module.net.aws_subnet.private["zone-{0}"]: Creation complete after 1s [id=subnet-{0:017x}]\n'
    text = "".join(map(line.format, range(MAX_CHANGES + 7)))
    tracemalloc.start()
    reader = read(text)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    seen = reader.seen()
    assert (len(seen.finished), seen.unlisted) == (MAX_CHANGES, 7)
    assert held < 14 << 20


def test_a_flood_of_unfinished_changes_is_bounded_and_admitted():
    seen = read("".join(f"a_b.c[{n}]: Creating...\n" for n in range(MAX_IN_FLIGHT + 1))).seen()
    assert (len(seen.unfinished), seen.gaps) == (MAX_IN_FLIGHT, [TOO_MANY_AT_ONCE])
