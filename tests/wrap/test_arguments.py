import pytest

from tfcoroner.cli.run import command as run_command
from tfcoroner.wrap.arguments import parameters_in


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


@pytest.mark.parametrize("option", run_command.params[:-1], ids=lambda option: option.name)
@pytest.mark.parametrize("joint", [" ", "="])
def test_each_option_is_read_as_click_reads_it(option, joint):
    value = "cancel" if option.name == "guard" else "90s"
    for flag in (*option.opts, *option.secondary_opts):
        words = f"{flag if option.is_flag else flag + joint + value} -- terraform --warn".split()
        by_click = run_command.make_context("run", list(words)).params
        assert parameters_in(words) == {name: by_click[name] for name in (option.name, "argv")}


@pytest.mark.parametrize(
    "line", ["", "--", "--help", "--config", "--guard=yes true", "--warn=1 true", "--grace 5 true", "-x true"]
)
def test_a_line_that_needs_help_or_an_error_is_left_to_click(line):
    assert parameters_in(line.split()) is None
