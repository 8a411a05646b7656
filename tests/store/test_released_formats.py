"""Bundles and checkpoints as a release wrote them. These fixtures never change."""

import hashlib
import json
from pathlib import Path

import msgspec

from tests.support.daemon import unpack
from tests.support.json_subset import assert_holds
from tests.support.replay import Replay
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.outlets.bundle.archive import bundle_bytes
from tfcoroner.settings import Settings
from tfcoroner.tracking import resume

FIXTURES = Path(__file__).parents[1] / "fixtures" / "store"


def test_a_bundle_of_format_1_opens_whole_and_a_new_one_has_all_that_it_had():
    old = unpack((FIXTURES / "bundle-1.tar.gz").read_bytes())
    manifest = json.loads(old["manifest.json"])
    assert all(hashlib.sha256(old[one["path"]]).hexdigest() == one["sha256"] for one in manifest["files"])
    incident = msgspec.json.decode(old["incident.json"], type=Incident)
    made = ("incident.json", "manifest.json", "report.html", "report.md")
    new = unpack(bundle_bytes(incident, [Attachment(path, old[path]) for path in old if path not in made]))
    assert new.keys() >= old.keys()
    assert json.loads(new["manifest.json"]).keys() >= manifest.keys()
    # Its logs are whole text.
    assert json.loads(new["manifest.json"])["confidential"] is True
    assert all(b"Confidential." in new[report] for report in ("report.html", "report.md"))
    assert_holds(json.loads(new["incident.json"]), json.loads(old["incident.json"]))


def test_a_checkpoint_of_format_1_gets_the_kill_that_happened_while_the_daemon_was_down():
    checkpoint = resume.decode((FIXTURES / "checkpoint-1.json").read_bytes())
    player = Replay()
    player.kernel_kill(11, 150, arrives=200)
    resume.resume(player.tracker, player.machine, Settings(), checkpoint.runs, 200)
    [verdict] = player.verdicts()
    assert (verdict.cause, verdict.victim.provider) == ("oom_kill", "local")
    assert "logs" in {item.what for item in verdict.missing}
