"""Incidents of commit 98bc6ea open whole, but the steps of theirs that can do harm are never advised.

One is a killed replacement, whose steps ran `state rm`. The other is a killed destroy of one target,
whose last step was a plan to destroy everything.
"""

import io
import json
import re
import shutil
import tarfile
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from tfcoroner.cli import main
from tfcoroner.model.incident import Incident
from tfcoroner.store.reader import StoreReader

FIXTURE = Path(__file__).parents[1] / "fixtures" / "store" / "steps-1"
REPLACED, TARGETED = "20261230T063720Z-0efdc9", "20261230T063734Z-7d995b"
HARMFUL = re.compile(r"state rm|plan -destroy")


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "state")


def tfcoroner(state, *words):
    env = {"TFCORONER_CONFIG": "/dev/null", "TFCORONER_STATE_DIR": str(state)}
    result = CliRunner().invoke(main, words, env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout_bytes


@pytest.mark.parametrize("incident", [REPLACED, TARGETED])
def test_no_outlet_shows_a_harmful_step(state, incident):
    commands = ["show", "show --json", "recover", "recover --json", "recover --imports -"]
    shown = {command: tfcoroner(state, *command.split(), incident) for command in commands}
    with tarfile.open(fileobj=io.BytesIO(tfcoroner(state, "bundle", "-o", "-", incident))) as bundle:
        shown |= {one.name: bundle.extractfile(one).read() for one in bundle if one.isfile()}
    assert any(name.endswith("recovery.json") for name in shown)
    assert [name for name, text in shown.items() if HARMFUL.search(" ".join(text.decode().split()))] == []
    assert "job's own flags" in json.loads(shown["recover --json"])["steps"][-1]["text"]


def test_the_list_and_the_other_steps_stay(state):
    left = json.loads(tfcoroner(state, "recover", "--json", REPLACED))
    assert [(one["status"], one["action"], one["id"]) for one in left["changes"]] == [
        ("finished", "delete", "7d4a40be-5c94-a738-2e32-21ba9f2938dd"),
        ("finished", "create", "2ccb57b7-7778-430b-dd2a-bb9345981e5d"),
        ("unfinished", "create", None),
    ]
    assert [step["command"] for step in left["steps"][:3]] == [
        "terraform -chdir=net plan",
        "terraform -chdir=net force-unlock LOCK_ID",
        f"tfcoroner recover --imports net/recovered.tf {REPLACED}",
    ]
    assert (left["retry"], left["place"]["directory"]) == ("unsafe", "net")


@pytest.mark.parametrize(
    ("tool", "command", "retry"),
    [
        ("terraform", "plan", "safe"),
        ("terraform", "apply", "safe"),
        ("opentofu", "apply", "unknown"),
        ("terraform", "state", "unknown"),
    ],
)
def test_a_stored_safe_stands_only_where_silence_proved_it(state, tool, command, retry):
    stored = msgspec.to_builtins(StoreReader(state).get(TARGETED))
    stored["run"] |= {"tool": tool, "command": command}
    stored["recovery"] = {"retry": "safe", "steps": []}
    assert msgspec.convert(stored, Incident).recovery.retry == retry
