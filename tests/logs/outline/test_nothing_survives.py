"""Random text goes into every place where a job's values can appear, and no redactor is told of it."""

import random
import signal
import string

import pytest

from tests.logs.outline.places import PREFIXES, TRACE, boxed_error, every_place, plain_record, prefixed
from tests.support.daemon import unpack
from tests.support.replay import PROVIDER, Replay
from tfcoroner.logs.outline.command_line import outline_of_command
from tfcoroner.logs.outline.outliner import outline, scan_with_outline
from tfcoroner.logs.outline.traces import outline_of_trace
from tfcoroner.model.events import Output
from tfcoroner.outlets.bundle.archive import bundle_bytes
from tfcoroner.recording.failure_notes import remark_on
from tfcoroner.recording.incident import draft, publish
from tfcoroner.recording.keeping import detect_from_outline
from tfcoroner.settings import Settings

ALPHABETS = (
    string.ascii_letters + string.digits,
    string.ascii_lowercase,
    string.ascii_uppercase,
    "abcdef0123456789",
    "äöüßçéñжщ",
)
# Around the planted words goes what the scanner looks for, so that they are taken for something else.
DECOYS = (
    *(
        "\n",
        "\n",
        "\n",
        " ",
        " ",
        ": ",
        ". ",
        ",",
        '"',
        "'",
        "\\",
        "=",
        "/",
        "_",
        "-",
        "(",
        ")",
        "[",
        "]",
        "] ",
    ),
    *("│ ", "| ", "  | ", "# ", "* ", "$ ", "+ ", "{", "}", "\t", "\x1b[0m", "%0A", "EOT", "\r"),
    *("Error: ", "Warning: ", "panic: ", "fatal error: ", "runtime: ", "goroutine ", "created by ", "with "),
    *("on ", " line 3:", "provider ", "Path: ", "ID: ", "[id=", "Killed ", "exit status 1", "signal: killed"),
    *("Plan: ", "Apply complete! ", "Terraform ", "[DEBUG] ", "path=", "error=", "Plugin did not respond"),
    *("permission denied", "Interrupt received. ", "Stack trace from the ", "[tfcoroner: ", "terraform "),
)
PROGRESS = "a_b.first: Creating...\n"


def planted_text(chance):
    """The text, and the words in it that must not be kept."""
    words = ["".join(chance.choices(chance.choice(ALPHABETS), k=chance.randint(10, 24))) for _ in range(3)]
    parts = [part for word in words for part in (*chance.choices(DECOYS, k=chance.randint(0, 3)), word)]
    return "".join(parts), words


def providers_trace(text):
    return TRACE.partition("\n\n")[2].replace("boom\n", f"{' '.join(text.split())}\n" * 2)


def survivors(seed):
    chance = random.Random(seed)
    text, words = planted_text(chance)
    hexadecimal = ", ".join(f"0x{byte:x}" for byte in text.encode()[-3:])
    places = list(every_place(text))
    prefix = chance.choice(PREFIXES)
    logs = [(name, prefixed(prefix, PROGRESS + log)) for name, log in places]
    # One place may leave the scanner in a state that is wrong for the next, and so may a gap.
    mixed = prefixed(prefix, "".join(log for _, log in chance.sample(places, len(places))))
    cut = mixed.find("\n", chance.randrange(len(mixed))) + 1
    logs += [("all of them", mixed), ("after a gap", mixed[cut:])]
    for name, log in logs:
        kept = "".join(outline([log], trust_kernel_lines=seed % 2))
        facts = scan_with_outline([log], file="a")[1] if seed % 3 == 0 else None
        for line in [*kept.split("\n"), repr(facts)]:
            if any(word[:8] in line for word in words) or hexadecimal in line:
                yield name, line


@pytest.mark.parametrize("seed", range(30))
def test_no_planted_word_is_in_the_outline_or_its_facts(seed):
    assert list(survivors(seed)) == []


def test_every_place_has_the_text_in_it():
    assert [name for name, log in every_place("planted") if "planted" not in log] == ["argument of a frame"]


@pytest.mark.parametrize("seed", range(30))
def test_no_planted_word_is_in_a_command_line_or_a_providers_trace(seed):
    text, words = planted_text(random.Random(seed))
    commands = [
        ["terraform", "apply", "-var", f"a={text}", f"-var=a={text}", "-var", text.replace("=", "")],
        ["terraform", "init", f"-backend-config=a={text}", f"-from-module={text}"],
        ["terraform", "import", "a_b.c", text],
        ["./deploy.sh", text, f"--{words[0]}", f"-p{text}", f"--token={text}", "apply", words[1]],
    ]
    kept = f"{[outline_of_command(command) for command in commands]}{outline_of_trace(providers_trace(text))}"
    assert [word for word in words if word in kept] == []


def bundle_of_a_run(output, arguments, provider_stderr):
    """Its provider panics, and then core is killed, so that every change is one to recover."""
    player = Replay(without=())
    player.start(10, 100.0, argv=arguments)
    [run] = player.tracker.runs.values()
    run.record.context.run.command_line = ["terraform", *arguments]
    player.start(11, 101.0, PROVIDER, parent=10)
    for pid, fd, text in (10, 1, PROGRESS + output), (10, 2, output), (11, 2, provider_stderr):
        player.deliver(Output(102.0, pid, fd, text.encode()))
    player.end(11, 102.1, 2 << 8)
    player.end(10, 102.2, signal.SIGKILL)
    [snapshot] = player.final_snapshots()
    snapshot, found = detect_from_outline(snapshot, Settings())
    return unpack(bundle_bytes(*publish(draft(snapshot, found), snapshot, found, Settings())))


@pytest.mark.parametrize("seed", range(10))
def test_no_planted_word_is_in_an_incident_or_any_file_of_its_bundle(seed):
    chance = random.Random(seed)
    text, words = planted_text(chance)
    places = [log for _, log in every_place(text)]
    output = prefixed(chance.choice(PREFIXES), "".join(chance.sample(places, len(places))))
    files = bundle_of_a_run(output, ("apply", "-var", f"a={text}", text), providers_trace(text))
    assert {"logs/stdout.log", "logs/stderr.log", "logs/provider-trace.log"} <= files.keys()
    assert b"a_b.first" in files["recovery.json"]
    assert PROGRESS.encode() in files["logs/stdout.log"]
    assert [name for name in files if any(word[:8].encode() in files[name] for word in words)] == []


def test_the_note_on_a_state_that_was_not_saved_quotes_no_value():
    player = Replay(without=())
    player.start(10, 100.0)
    error = boxed_error("Failed to save state", "Error saving state: the backend refused plantedvalue")
    player.deliver(Output(101.0, 10, 2, error.encode()))
    player.end(10, 102.0, 1 << 8)
    [snapshot] = player.final_snapshots()
    with_text, in_outline = (
        remark_on(detect_from_outline(snapshot, Settings(log_text=on))[1], {}) for on in (True, False)
    )
    assert "plantedvalue" in repr(with_text)
    assert (in_outline.cause, "plantedvalue" in repr(in_outline)) == ("state_not_saved", False)


def test_an_address_does_survive():
    log = 'a_b.c["KEY"]: Creation complete after 1s'
    assert "".join(outline([f"{log} [id=ID]\n"])) == f"{log} <1 word left out>\n"


def test_a_number_is_an_id_that_is_kept_only_where_it_names_a_process():
    records = [
        ("DEBUG", "provider", message, {"id": 4821}) for message in ("plugin exited", "Served request")
    ]
    assert ["4821" in "".join(outline([plain_record(*one)])) for one in records] == [True, False]
