import os
import shutil
import threading
from pathlib import Path

import msgspec
import pytest

from tests.support.incidents import EPOCH, attachments, incident
from tests.support.stores import fill, ids, listed, open_store
from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import History, Incident
from tfcoroner.store import record
from tfcoroner.store.query import Filters
from tfcoroner.store.reader import StoreReader

FORMAT_1 = Path(__file__).parents[1] / "fixtures/store/format-1"


def test_an_incident_comes_back_as_it_went_in(tmp_path):
    made = incident()
    files = [
        *attachments(made),
        Attachment("logs/raw.log", bytes(range(256))),
        Attachment("logs/empty.log", b""),
    ]
    with open_store(tmp_path) as store:
        store.put(made, files, job="a")
        assert store.get(made.id) == made
        assert StoreReader(tmp_path).get_with_attachments() == (made, files)
    assert StoreReader(tmp_path).attachments(made.id) == files


def test_the_folder_and_all_in_it_are_private(tmp_path):
    fill(tmp_path / "state", [incident()])
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


def test_an_update_without_files_keeps_the_files(tmp_path):
    draft = incident(final=False)
    with open_store(tmp_path) as store:
        store.put(draft, attachments(draft), job="a")
        assert store.unfinished() == [draft]
        store.put(incident(), None, job="a")
        assert store.unfinished() == []
    assert StoreReader(tmp_path).get_with_attachments() == (incident(), attachments(draft))
    assert listed(tmp_path) == [draft.id]


def test_an_update_moves_the_incident_between_filters(tmp_path):
    with open_store(tmp_path) as store:
        store.put(incident(cause="killed", final=False), [], job="a")
        store.put(incident(cause="oom_kill"), [], job="a")
    assert StoreReader(tmp_path).page(Filters(cause="killed")).incidents == []
    assert StoreReader(tmp_path).page(Filters(cause="oom_kill")).incidents == [incident()]


def test_a_withdrawn_incident_is_gone(tmp_path):
    kept, withdrawn = fill(tmp_path, [incident(0), incident(1, final=False)])
    with open_store(tmp_path) as store:
        store.withdraw(withdrawn.id)
        store.withdraw(withdrawn.id)
        assert (store.get(withdrawn.id), store.unfinished()) == (None, [])
    assert listed(tmp_path) == [kept.id]


def test_names_that_are_not_utf8_are_stored_as_text(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    with open_store(tmp_path) as store:
        store.put(incident(project=name, summary=name), [Attachment("kernel.log", b"", name)], job=name)
    assert StoreReader(tmp_path).get().summary == "caf?"
    assert StoreReader(tmp_path).page(Filters.parse({"project": name})).incidents != []


@pytest.mark.parametrize(
    ("made", "files"),
    [
        (incident(id="../../escape"), []),
        (incident(time="yesterday"), []),
        (incident(summary=None), []),
        (incident(), [Attachment("../escape", b"")]),
    ],
)
def test_what_could_not_be_read_back_is_refused(tmp_path, made, files):
    with open_store(tmp_path) as store, pytest.raises(OSError, match="cannot be stored"):
        store.put(made, files, job="a")
    assert os.listdir(tmp_path / "incidents") == []


def test_a_prefix_must_be_unique(tmp_path):
    first, _, last = fill(tmp_path, [incident(0), incident(10), incident(11)])
    reader = StoreReader(tmp_path)
    assert reader.get() == last
    assert reader.get("20260301T100") == reader.get(f" {first.id.swapcase()}\n") == first
    with pytest.raises(UserError, match="Several ids"):
        reader.get("20260301T101")
    for absent in ("2025", "%", "../lock", "", "é", "20260301T100000Z-ffffff"):
        with pytest.raises(UserError, match="tfcoroner list"):
            reader.get(absent)


def test_paging_gives_each_incident_once_while_others_come_and_go(tmp_path):
    made = fill(tmp_path, [incident(number, at=EPOCH + number // 4) for number in range(12)])
    reader, seen, cursor = StoreReader(tmp_path), [], None
    with open_store(tmp_path) as store:
        for newcomer in range(100, 104):
            page = reader.page(cursor=cursor, limit=3)
            seen += ids(page.incidents)
            cursor = page.next
            store.withdraw(seen[-1])
            store.put(incident(newcomer), [], job="late")
    assert (seen, cursor) == (sorted(ids(made), reverse=True), None)


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        ({"cause": "panic"}, [1]),
        ({"cause": " OOM-kill "}, [3, 2, 0]),
        ({"provider": "google"}, [2]),
        ({"provider": "registry.terraform.io/hashicorp/AWS"}, [1, 0]),
        ({"provider": "terraform-provider-aws", "cause": "oom_kill"}, [0]),
        ({"project": "o'brien/100%"}, [3]),
        ({"project": "%"}, []),
        ({"provider": "Provider AWS v6.46.0"}, [1, 0]),
        ({"provider": "aws 6.45.0"}, []),
        ({"provider": "core"}, [3]),
        ({"provider": "core 1.15.5"}, [3]),
        ({"signature": incident(cause="panic").signature.upper()}, [1]),
        ({"since": "2026-03-01 10:02:00 UTC"}, [3, 2]),
        ({"since": "2026-03-01T10:02:00Z"}, [3, 2]),
        ({"until": "2026-03-01 11:01+01:00"}, [1, 0]),
        ({"since": "2026-03-01", "until": "2026-03-01", "project": ""}, [3, 2, 1, 0]),
        ({"until": "2026-02-28"}, []),
        ({"since": "5000w"}, [3, 2, 1, 0]),
    ],
)
def test_filters(tmp_path, typed, numbers):
    kinds = [{}, {"cause": "panic"}, {"provider": "google"}, {"provider": None, "project": "o'brien/100%"}]
    made = fill(tmp_path, [incident(number, **kind) for number, kind in enumerate(kinds)])
    assert StoreReader(tmp_path).page(Filters.parse(typed)).incidents == [made[number] for number in numbers]


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ({"cause": "oom"}, "Use one of: .*oom_kill"),
        ({"since": "03/01/2026"}, "Use 2026-12-25"),
        ({"until": "999999999w"}, "`until` cannot be"),
        ({"since": "1d", "until": "2d"}, "Swap them"),
    ],
)
def test_a_filter_that_makes_no_sense_is_explained(typed, complaint):
    with pytest.raises(UserError, match=complaint):
        Filters.parse(typed)


@pytest.mark.parametrize(
    ("typed", "span_ms"),
    [
        *[(day, 86_400_000) for day in ("2026-03-01", "20260301", "2026-03-01 UTC")],
        *[(minute, 60_000) for minute in ("2026-03-01 10:02", "2026-03-01T10:02+01:00")],
        *[(second, 1000) for second in ("2026-03-01 10:02:03 UTC", "20260301T100203Z")],
        ("2026-03-01T10Z", 3_600_000),
        ("2026-03-01T10:02:03.456Z", 1),
    ],
)
def test_until_includes_the_whole_of_its_last_unit(typed, span_ms):
    filters = Filters.parse({"since": typed, "until": typed})
    assert filters.until_ms + 1 - filters.since_ms == span_ms


def test_a_page_reads_only_its_own_incidents(tmp_path, monkeypatch):
    made = fill(tmp_path, map(incident, range(10)))
    loaded, load = [], record.load
    monkeypatch.setattr(record, "load", lambda folder, name: loaded.append(name) or load(folder, name))
    with open_store(tmp_path):
        StoreReader(tmp_path).page(limit=2)
    assert loaded == [made[9].id, made[8].id]


def test_readers_always_see_whole_incidents_while_the_writer_works(tmp_path):
    def rewrite():
        for number in range(1, 60):
            store.put(incident(summary=str(number)), [Attachment("kernel.log", b"%d" % number)], job="a")

    with open_store(tmp_path) as store:
        store.put(incident(summary="0"), [Attachment("kernel.log", b"0")], job="a")
        writer = threading.Thread(target=rewrite)
        writer.start()
        while writer.is_alive():
            seen, (file,) = StoreReader(tmp_path).get_with_attachments()
            assert file.content.decode() == seen.summary
    assert StoreReader(tmp_path).get().summary == "59"


def test_history_counts_the_signature_once_for_each_incident(tmp_path):
    first, _, _ = fill(tmp_path, [incident(0), incident(1, cause="panic"), incident(2)])
    with open_store(tmp_path) as store:
        assert store.history(incident(3)) == History(occurrences=3, first_seen=first.time)
        assert store.history(incident(2)) == History(occurrences=2, first_seen=first.time)
        new = incident(4, provider="google")
        assert store.history(new) == History(occurrences=1, first_seen=new.time)


def test_the_checkpoint_survives_a_restart(tmp_path):
    with open_store(tmp_path) as store:
        assert store.load_checkpoint() is None
        store.save_checkpoint(b"one")
        store.save_checkpoint(b"two")
    with open_store(tmp_path) as store:
        assert store.load_checkpoint() == b"two"


def test_format_1_still_opens(tmp_path):
    state = Path(shutil.copytree(FORMAT_1, tmp_path / "state"))
    made, files = StoreReader(state).get_with_attachments()
    assert (made.id, made.cause, made.victim.provider) == ("20260301T100000Z-3a4ef8", "oom_kill", "aws")
    assert [(file.path, file.content[:13]) for file in files] == [
        ("logs/tf_log.log", b"2026-03-01T10"),
        ("kernel.log", b"Memory cgroup"),
    ]
    with open_store(state, max_age_days=100_000) as store:
        store.put(msgspec.structs.replace(made, summary="Changed."), None, job="a")
    assert StoreReader(state).attachments(made.id) == files


def test_an_incident_that_was_not_redacted_is_refused(tmp_path):
    with open_store(tmp_path) as store, pytest.raises(TypeError, match="redacted"):
        store.put(Incident(**msgspec.structs.asdict(incident())), [], job="a")
    assert listed(tmp_path) == []
