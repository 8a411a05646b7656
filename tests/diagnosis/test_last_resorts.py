"""What is still said when the log is a fragment, or holds no more than a status."""

import pytest

from tests.support.diagnosis import diagnose

LOCK = "╷\n│ Error: Error acquiring the state lock\n│\n│ Error message: {}\n│ Terraform acquires a lock\n╵\n"
UNREACHED = "Unable to fire, got error: dial tcp 10.0.0.1:5433: connect: connection refused\n"
SPREAD_OUT = (
    '{\n "diagnostic":{\n  "severity":"error",\n  "summary":"it is cold",\n  "address":"kiln_pot.a",\n'
)
EVENT = (
    '2026-03-01T10:00:00.000Z\tDEBUG\tevents\tWarning {"object": {"name":"a"}, '
    '"message": "cannot initialize Terraform configuration: unsupported argument"}\n'
)
OLD_LIST = (
    "Error applying plan:\n\n1 error(s) occurred:\n\n* kiln_pot.a: 1 error(s) occurred:\n\n* it is cold\n"
)


@pytest.mark.parametrize(
    ("log", "cause", "words"),
    [
        (UNREACHED, "environment_error", "connection refused"),
        (f"{UNREACHED}kiln_pot.a: Creating...\n", "unknown", "not finished with kiln_pot.a"),
        ("the server said error: Plugin did not respond\n", "unknown", "Nothing here"),
        ("Error: Terraform exited with code 3.\n", "config_error", "fmt -recursive"),
        ("Error: Terraform exited with code 1.\n", "unknown", "2>&1"),
        ("$ terraform plan\nERROR: Job failed: exit code 127\n", "environment_error", "PATH"),
        (LOCK.format("the kiln is shut"), "state_lock", "the kiln is shut"),
        (SPREAD_OUT, "cloud_api_error", "kiln_pot.a"),
        ("Error: it is cold\nwith kiln_pot.a\non a.tf line 2:\n", "cloud_api_error", "For kiln_pot.a"),
        (
            'Error: it is cold\nwith kiln_pot.a, on a.tf line 2, in resource "a" "b": 2: x\n',
            "cloud_api_error",
            "said: it is cold.",
        ),
        (
            "Error applying plan:\n\n1 error(s) occurred:\n\n* Cycle: a.b, a.c (destroy)\n",
            "config_error",
            "two applies",
        ),
        (
            "ERRO[0000] Error: Unknown variable\nERRO[0000]   on terragrunt.hcl line 2:\n",
            "config_error",
            "Terragrunt's own",
        ),
        ("failed: ╷ │ Error: it is cold │ │   with kiln_pot.a, ╵ bye\n", "cloud_api_error", "For kiln_pot.a"),
        ("│ Error: it is cold\n\n  with kiln_pot.a,\n", "cloud_api_error", "For kiln_pot.a"),
        (
            'Error: Post "https://kiln.example/a": context deadline exceeded\n',
            "cloud_api_error",
            "no answer in time",
        ),
        (
            "Error: No lid\n\nThis suggests a bug in Terraform.\n\nError: Invalid index\n",
            "unknown",
            "bug of its own",
        ),
        (EVENT, "config_error", "Unsupported argument"),
        (
            f"{OLD_LIST}\nTerraform does not automatically rollback.\n",
            "cloud_api_error",
            "kiln said: it is cold.",
        ),
        ("Error loading modules: module a: Error parsing a/b.tf: At 5:14: bad\n", "config_error", "a/b.tf"),
        (
            "      2026/03/01 10:00:00 Terraform apply | Error: Unsupported argument\n",
            "config_error",
            "validate",
        ),
    ],
)
def test_a_verdict_says_what_little_the_log_shows(log, cause, words):
    verdict = diagnose(log)
    assert verdict.cause == cause
    assert words in " ".join([verdict.summary, *verdict.advice])


def test_a_long_error_of_cores_keeps_its_own_words():
    reason = "the glaze is odd, " * 40
    assert (
        reason in diagnose(f"Error: Invalid value for variable\n\nIt says that {reason}and so on.\n").summary
    )
