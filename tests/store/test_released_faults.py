"""Signatures and JSON are stored, so what a release wrote must still match what is written today."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.diagnosis import case_texts, diagnose
from tests.support.json_subset import assert_holds
from tests.support.released_faults import cause_faults
from tfcoroner.store.reader import StoreReader

FIXTURES = Path(__file__).parents[1] / "fixtures" / "store"
SIGNATURES = json.loads((FIXTURES / "signatures-1.json").read_text())
RELEASED = json.loads((FIXTURES / "real-faults-1" / "listed.json").read_text())


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_death_in_saved_logs_keeps_its_signature(name):
    assert diagnose(*case_texts(name)).signature == SIGNATURES[name]


def test_a_kill_that_the_second_release_stored_keeps_its_signature(tmp_path):
    stored = StoreReader(shutil.copytree(FIXTURES / "outline-1", tmp_path / "state")).page().incidents
    today = diagnose("job.sh: line 3: 41 Killed  terraform apply\n")
    assert [incident.signature for incident in stored] == [today.signature] * 3


def test_a_released_store_opens_whole_and_its_faults_are_known_when_they_come_again(tmp_path):
    shutil.copytree(FIXTURES / "real-faults-1" / "state", tmp_path / "daemon" / "state")
    (tmp_path / "daemon" / "state").chmod(0o700)
    with Daemon(tmp_path / "daemon", max_age_days=100_000) as daemon:
        assert_holds(daemon.incidents(), RELEASED)
        assert all(daemon.bundle(incident)["logs/output.log"] for incident in RELEASED)
        cause_faults(tmp_path, daemon)
        old = {incident["id"]: incident for incident in RELEASED}
        new = {one["signature"]: one for one in daemon.incidents() if one["id"] not in old}
    assert new.keys() == {incident["signature"] for incident in RELEASED}
    for before in RELEASED:
        again = new[before["signature"]]
        assert again["history"]["occurrences"] == 2
        assert field_names(again) >= field_names(before)


def field_names(value, path=""):
    # The keys of this one are not fields, but the providers that happened to be seen.
    if not isinstance(value, dict) or path == ".memory.provider_processes":
        return set()
    named = {f"{path}.{name}" for name in value}
    return named.union(*(field_names(part, f"{path}.{name}") for name, part in value.items()))
