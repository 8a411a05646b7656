"""A cause is one file and one fixture."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.diagnosis import CASES, REPORTED_CASES, diagnose
from tfcoroner.diagnosis import causes
from tfcoroner.outlets.text.terminal import render_verdict

RECIPES = Path(__file__).parents[2] / "docs" / "contributing" / "extending.md"


def test_each_cause_has_a_file_of_its_name_and_a_fixture():
    """No log shows a lost runner. Its fixture is a bucket."""
    answers = [case["expect"].get("cause", []) for case in (CASES | REPORTED_CASES).values()]
    shown = {name for answer in answers for name in ([answer] if isinstance(answer, str) else answer)}
    files = {path.stem for path in Path(causes.__file__).parent.glob("[a-z]*.py")}
    assert set(causes.all_causes()) == files == shown | {"runner_lost"}


@pytest.fixture
def cause_from_the_manual(tmp_path, monkeypatch):
    example = re.search(r"```python\n(.*?class CpuLimit.*?)```", RECIPES.read_text(), re.DOTALL)[1]
    (tmp_path / "cpu_limit.py").write_text(example)
    monkeypatch.setattr(causes, "__path__", [*causes.__path__, str(tmp_path)])
    causes.all_causes.cache_clear()
    yield
    causes.all_causes.cache_clear()
    sys.modules.pop(f"{causes.__name__}.cpu_limit", None)


@pytest.mark.usefixtures("cause_from_the_manual")
def test_the_manuals_new_cause_needs_only_its_file():
    verdict = diagnose("zsh: cpu time limit exceeded  terraform apply\n")
    assert (verdict.cause, verdict.summary) == ("cpu_limit", "Terraform used up its CPU time.")
    assert "proven that this process used up its CPU time" in render_verdict(verdict, colour=False)
    assert "cpu_limit" in causes.incident_causes()
    assert diagnose("zsh: killed  terraform apply\n").cause == "killed"
