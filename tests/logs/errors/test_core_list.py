"""Core's headings and sentences are kept as digests, and the manual's commands add to them."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from scripts import core_errors
from tests.support.diagnosis import diagnose
from tfcoroner.logs.errors import core_list

RECIPES = Path(__file__).parents[3] / "docs" / "contributing" / "extending.md"


def forget_lists():
    core_list.find_heading.cache_clear()
    core_list._headings.cache_clear()
    core_list._digests.cache_clear()


@pytest.fixture
def own_lists(tmp_path, monkeypatch):
    for name in "HEADINGS", "SENTENCES":
        monkeypatch.setattr(core_list, name, Path(shutil.copy(getattr(core_list, name), tmp_path)))
    yield
    forget_lists()


def test_the_list_holds_only_digests_and_short_fingerprints():
    fixed, templates = core_list._headings()
    assert len(fixed) > 1200
    assert [one for one in fixed if not re.fullmatch(r"[0-9a-f]{12}", one)] == []
    for heading in (one for group in templates.values() for one in group):
        assert core_list.VALUE in heading.template
        assert len(core_errors.words_of(heading.template)) <= core_errors.MAX_WORDS, heading.template


@pytest.mark.usefixtures("own_lists")
def test_the_manuals_commands_add_a_heading_and_a_sentence():
    error, sentence = "Error: Module cache is unreadable\n", "Run init again to fill the cache."
    assert (diagnose(error).cause, core_list.is_fixed_sentence(sentence)) == ("unknown", False)
    for arguments in re.findall(r"-m scripts\.core_errors ((?:heading|sentence) .*)", RECIPES.read_text()):
        core_errors.main(shlex.split(arguments, comments=True))
    forget_lists()
    assert (diagnose(error).cause, core_list.is_fixed_sentence(sentence)) == ("environment_error", True)


@pytest.mark.usefixtures("own_lists")
@pytest.mark.parametrize(
    ("section", "heading", "why"),
    [
        ("config_error", "Plugin did not respond.", r"already under \[vanished\]"),
        ("config_error glaze", "Odd glaze", "no section"),
        ("config_error", "One two three four five six seven eight nine %s", "at most 8 words"),
    ],
)
def test_a_heading_that_cannot_be_added_is_refused(section, heading, why):
    with pytest.raises(SystemExit, match=why):
        core_errors.main(["heading", section, heading])
