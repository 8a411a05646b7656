"""A log is split into runs, and each run's account holds what that run did."""

import pytest

from tfcoroner.logs import runs
from tfcoroner.logs.joining import accounts_of
from tfcoroner.logs.scan import scan_log

INIT = (
    'Initializing the backend...\nSuccessfully configured the backend "s3"!\n'
    "Terraform has been successfully initialized!\n"
)
PLAN = (
    "Terraform will perform the following actions:\n  # kiln_pot.a will be created\n"
    "  # kiln_pot.b must be replaced\nPlan: 2 to add, 0 to change, 1 to destroy.\n"
)
SAVED = PLAN + "Saved the plan to: p\n"
BEGUN = "kiln_pot.a: Creating...\n"
MADE = "kiln_pot.a: Creation complete after 1s [id=p-1]\n"
DONE = "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"
ERROR = "╷\n│ Error: the kiln is cold\n│\n│   with kiln_pot.a,\n╵\n"
KILLED = "job.sh: line 3:    41 Killed       terraform apply -target=kiln_pot.a\n"


def accounts(*texts):
    return accounts_of([scan_log([text], file=f"{number}.log") for number, text in enumerate(texts)])


def test_an_account_has_its_stages_in_order_and_what_was_set_up_for_it():
    locking = "Acquiring state lock. This may take a few moments...\n"
    unlocking = "Releasing state lock. This may take a few moments...\n"
    log = f'{INIT}Switched to workspace "staging".\n{locking}{SAVED}{unlocking}{BEGUN}{KILLED}'
    init, plan, apply = accounts(log)
    assert list(plan.stages) == ["workspace", "lock", "plan", "totals", "closing", "unlock"]
    assert (init.operation, apply.operation, apply.first_line) == ("init", "apply", 12)
    assert (apply.backend, apply.workspace) == ("s3", "staging")
    assert apply.plan.actions == {"kiln_pot.a": "create", "kiln_pot.b": "replace"}
    assert apply.plan.totals == {"add": 2, "change": 0, "destroy": 1}
    assert {what: line.line for what, line in apply.carried_over.items()} == {
        "setup": 1,
        "workspace": 4,
        "plan": 4,
    }
    assert "unlock" not in apply.stages
    assert init.later == [plan, apply]


def test_nothing_carries_over_to_another_folder_or_where_the_folder_is_in_doubt():
    *_, other = accounts(
        f"$ tofu -chdir=a init\n{INIT}$ tofu -chdir=a plan\n{SAVED}$ tofu -chdir=b apply p\n{BEGUN}"
    )
    assert (other.folder, other.backend, other.carried_over) == ("b", None, {})
    *_, unsure = accounts(INIT + INIT.replace("s3", "gcs") + SAVED + SAVED + BEGUN)
    assert (unsure.backend, unsure.plan.actions) == (None, {})


@pytest.mark.parametrize(
    ("line", "words", "folder"),
    [
        ("$ terraform apply -var 'a=b c' 2>&1 | tee log", ["terraform", "apply", "-var", "a=b c"], None),
        ("++ cd live && A=1 timeout -k 5 1h tofu -chdir=a plan", ["tofu", "-chdir=a", "plan"], "live/a"),
        ("[command]/opt/terraform-bin state rm a.b", ["/opt/terraform-bin", "state", "rm", "a.b"], None),
        ("me@ci:~/a$ tfcoroner run --guard -- tofu destroy", ["tofu", "destroy"], None),
        ("$ terraform apply -var 'a=b", ["terraform", "apply", "-var", "..."], None),
        ("$ terraform apply -input=false \\", ["terraform", "apply", "-input=false", "..."], None),
        (
            r'running "/a/tofu plan -out \"b c\"" in "/d": signal: killed',
            ["/a/tofu", "plan", "-out", "b c"],
            None,
        ),
        ("""running 'sh -c' 'tofu apply "b"' in '/d': signal: killed""", ["tofu", "apply", "b"], None),
        ('signal: killed: running "tofu plan" in "/d":', ["tofu", "plan"], None),
        ('running "tofu plan -out b && tofu apply b" in "/d": signal: killed', None, None),
        (r'running "tofu plan -out b\ntofu apply b" in "/d": signal: killed', None, None),
        (KILLED, ["terraform", "apply", "-target=kiln_pot.a"], None),
        ('2026-01-05T09:00:00.000Z [INFO]  CLI args: []string{"tofu", "plan"}', ["tofu", "plan"], None),
        ("$ terraform-docs plan", None, None),
        ("      + terraform apply", None, None),
        ("Error: Backend initialization required\n\nRun terraform init to go on.", None, None),
    ],
)
def test_a_command_is_read_as_its_shell_would(line, words, folder):
    [account] = accounts(line)
    assert (account.command and account.command.words, account.folder) == (words, folder)


@pytest.mark.parametrize(
    "texts",
    [
        pytest.param([ERROR + PLAN + BEGUN], id="standard error first"),
        pytest.param([PLAN + ERROR + BEGUN], id="a late line of standard output"),
        pytest.param([PLAN + BEGUN, ERROR], id="standard error in its own file"),
        pytest.param([PLAN + BEGUN + ERROR] * 2, id="a job's log and its step's"),
        pytest.param([PLAN + BEGUN, MADE + DONE], id="a rotated log"),
        pytest.param([f"{PLAN}{BEGUN}{ERROR}Terraform exited with code 1\n{ERROR}"], id="a repeated error"),
        pytest.param([f"Error: no chat today\n{PLAN}{BEGUN}{MADE}{DONE}"], id="another program's error"),
        pytest.param(
            [f"{PLAN}data.kiln_pot.c: Refreshing state...\n{BEGUN}"], id="a read in an apply of 0.12"
        ),
        pytest.param(
            [f"{PLAN}{BEGUN}::debug::stdout: {(PLAN + BEGUN).replace(chr(10), '%0A')}"], id="a replay"
        ),
        pytest.param([f"Run terraform apply\n[command]/bin/terraform-bin apply\n{PLAN}"], id="two echoes"),
        pytest.param([f"$ terraform apply\n{INIT}{PLAN}{BEGUN}"], id="a wrapper's own init"),
    ],
)
def test_one_run_stays_one(texts):
    assert len(accounts(*texts)) == 1


@pytest.mark.parametrize(
    "texts",
    [
        pytest.param([PLAN + BEGUN + PLAN + BEGUN], id="a retry after a silent end"),
        pytest.param([BEGUN + "retrying\n" + BEGUN], id="a saved plan that is applied again"),
        pytest.param([BEGUN + ERROR + BEGUN.replace(".a", ".c")], id="another saved plan"),
        pytest.param([f"Run terraform plan\n{PLAN}{BEGUN}"], id="a script that echoes its first line"),
        pytest.param([BEGUN + MADE + DONE + KILLED], id="a kill before the first line"),
        pytest.param([BEGUN + MADE + DONE + ERROR], id="an error after a success"),
        pytest.param([SAVED, BEGUN + KILLED], id="a file for each command"),
    ],
)
def test_two_runs_are_two(texts):
    assert len(accounts(*texts)) == 2


def test_runs_that_overlap_with_no_label_share_an_account_that_says_so():
    other = PLAN + BEGUN.replace(".a", ".c")
    [account] = accounts(PLAN + BEGUN + other + MADE + DONE + MADE.replace(".a", ".c") + DONE)
    assert (account.changes.is_mixed, account.work, account.succeeded) == (True, [], True)


def test_past_the_limit_the_rest_is_one_account_and_no_death_is_lost(monkeypatch):
    monkeypatch.setattr(runs, "MAX_RUNS", 5)
    *first, last = accounts((PLAN + BEGUN + MADE + DONE) * 20 + PLAN + BEGUN + KILLED)
    assert (len(first), last.changes.is_mixed, last.core_death.pid) == (4, True, 41)
    assert last.logs[0].has_too_many_runs
