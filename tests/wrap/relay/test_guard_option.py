import pytest

from tfcoroner.cli.run import command as run_command


@pytest.mark.parametrize(
    ("line", "guard", "argv"),
    [
        ("--guard -- terraform apply", "all", "terraform apply"),
        ("--guard terraform apply", "all", "terraform apply"),
        ("--warn --guard --deadline 5m terraform", "all", "terraform"),
        ("--bundle-dir kept --guard terraform --guard", "all", "terraform --guard"),
        ("--guard=cancel terraform", "cancel", "terraform"),
        ("--guard memory -- terraform", "memory", "terraform"),
        ("--guard -- cancel", "all", "cancel"),
        ("--bundle-dir --guard terraform", "", "terraform"),
        ("-- script --guard", "", "script --guard"),
    ],
)
def test_the_guard_never_takes_the_command_for_its_value(line, guard, argv):
    given = run_command.make_context("run", line.split()).params
    assert (" ".join(given["guard"]), " ".join(given["argv"])) == (guard, argv)
