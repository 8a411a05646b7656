"""`recover --check` on the real AWS provider, after each kind of kill."""

import contextlib

import pytest

from tests.recovery.rehearsal.aws_job import AwsJob
from tests.support.cloud_proxy import cloud_proxy

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]
LAST_CALL = "CreateRepository"
FIRST_CALLS = [
    *("CreateKey", "AllocateAddress", "ImportKeyPair", "CreateAccessKey"),
    *("CreateVpc", "CreateQueue", "CreateTable", "CreateSecret", "CreateRole", "CreatePolicy") * 2,
    *("CreateTopic", "CreateLogGroup") * 3,
]
CALLS_OF_CHILDREN = [
    *("CreateInternetGateway", "CreateRouteTable", "CreateAlias", "PutParameter"),
    *("CreateSubnet", "CreateSecurityGroup", "PutRolePolicy", "AttachRolePolicy", "Subscribe") * 2,
]


@pytest.fixture
def aws_job(tmp_path, cloud, stack):
    proxy = stack.enter_context(cloud_proxy(cloud))
    return lambda *arguments: stack.enter_context(contextlib.closing(AwsJob(tmp_path, proxy, *arguments)))


def in_services(*names):
    return {f'module.svc["{key}"].{name}' for key in ("api", "web") for name in names}


def checked(job):
    """Returns the result and the creates by outcome, once it has seen that the check only read."""
    result = job.check()
    assert job.proxy.actions
    assert job.proxy.writes == [], "the state and its lock are in that cloud too"
    creates = {outcome: set() for outcome in ("saved", "importable", "absent", "remade", "by_hand")}
    for change in result["changes"]:
        print(change["outcome"], change["action"], change["address"], change["reason"])
        if change["action"] == "create":
            creates[change["outcome"]].add(change["address"])
    return result, creates


def assert_plans_as_said(job, result):
    counts = "Plan: {import} to import, {add} to add, {change} to change, {destroy} to destroy."
    assert counts.format(**result["check"]["plan"]) in job.plan()


def test_a_kill_of_core(aws_job):
    job = aws_job("services")
    job.apply_until(LAST_CALL)
    job.kill_core()
    result, creates = checked(job)
    secrets = {"tls_private_key.ssh", "aws_iam_access_key.ci", *in_services("random_password.db")}
    replaced = {"aws_key_pair.ssh", *in_services("random_string.table", "aws_dynamodb_table.this")}
    assert (len(creates["importable"]), creates["remade"], creates["by_hand"]) == (
        58,
        secrets | replaced,
        set(),
    )
    assert (set(result["check"]["lost_secrets"]), set(result["check"]["destroys"])) == (secrets, replaced)
    assert_plans_as_said(job, result)


def test_a_kill_of_the_provider(aws_job):
    job = aws_job("services")
    job.apply_until(*FIRST_CALLS)
    for provider in job.providers("aws"):
        provider.kill()
    job.wait()
    result, creates = checked(job)
    assert len(creates["importable"]) >= len(FIRST_CALLS) - 2
    assert (creates["remade"], creates["by_hand"]) == ({"aws_iam_access_key.ci"}, {"aws_key_pair.ssh"})
    assert_plans_as_said(job, result)


def test_a_sigterm_to_the_group(aws_job):
    job = aws_job("services")
    job.apply_until(*CALLS_OF_CHILDREN)
    job.cancel_before_providers_can_answer()
    job.wait()
    result, creates = checked(job)
    assert len(creates["importable"]) >= len(CALLS_OF_CHILDREN)
    assert creates["by_hand"] == set()
    assert_plans_as_said(job, result)


def test_a_kill_during_replacements(aws_job):
    job = aws_job("services")
    job.output(f"terraform apply -auto-approve -parallelism=30 {job.variables}")
    job.variables += " -var gen=2"
    job.apply_until(LAST_CALL)
    job.kill_core()
    result, creates = checked(job)
    assert (len(creates["importable"]), creates["remade"], creates["by_hand"]) == (15, set(), set())
    job.unlock()
    for step in result["steps"]:
        if " state " in (step["command"] or ""):
            job.output(step["command"])
    assert_plans_as_said(job, result)


@pytest.mark.parametrize("tool", ["terraform", "tofu"])
def test_types_that_do_not_import_by_their_printed_ids(aws_job, tool):
    job = aws_job("compound", tool)
    job.apply_until(LAST_CALL)
    job.kill_core()
    result, creates = checked(job)
    assert (creates["remade"], result["check"]["lost_secrets"]) == ({"aws_iam_policy_attachment.ops"}, [])
    assert len(creates["importable"]) >= 0.95 * 40
    assert_plans_as_said(job, result)
