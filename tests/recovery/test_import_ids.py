"""The table of types that import by something else, against the real AWS provider."""

import json

import pytest

from tests.support import toolchain
from tests.support.cloud import AWS
from tests.support.workspace import APPLY, Workspace
from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.logs.terraform.changes import ChangeReader
from tfcoroner.recovery.import_ids import why_id_will_not_do

POLICY = 'jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "sts:*", %s }] })'
API = "rest_api_id = aws_api_gateway_rest_api.a.id"
ROUTED = "route_table_id = aws_route_table.a.id"
IN_VPC = "vpc_id = aws_vpc.a.id"
ATTACHED = "policy_arn = aws_iam_policy.a.arn"
RESOURCES = {
    "vpc": 'cidr_block = "10.0.0.0/16"',
    "subnet": f'{IN_VPC}; cidr_block = "10.0.1.0/24"',
    "internet_gateway": IN_VPC,
    "route_table": IN_VPC,
    "route": f'{ROUTED}; destination_cidr_block = "0.0.0.0/0"; gateway_id = aws_internet_gateway.a.id',
    "route_table_association": f"{ROUTED}; subnet_id = aws_subnet.a.id",
    "security_group": IN_VPC,
    "security_group_rule": 'security_group_id = aws_security_group.a.id; type = "ingress"; from_port = 1;'
    'to_port = 1; protocol = "tcp"; self = true',
    "network_acl": IN_VPC,
    "network_acl_rule": 'network_acl_id = aws_network_acl.a.id; rule_number = 1; protocol = "-1";'
    'rule_action = "allow"; cidr_block = "0.0.0.0/0"',
    "iam_policy": "policy = " + POLICY % 'Resource = "*"',
    "iam_role": "assume_role_policy = " + POLICY % 'Principal = { Service = "ec2.amazonaws.com" }',
    "iam_user": 'name = "a"',
    "iam_group": 'name = "a"',
    "iam_role_policy_attachment": f"{ATTACHED}; role = aws_iam_role.a.name",
    "iam_user_policy_attachment": f"{ATTACHED}; user = aws_iam_user.a.name",
    "iam_group_policy_attachment": f"{ATTACHED}; group = aws_iam_group.a.name",
    "cloudwatch_log_group": 'name = "a"',
    "cloudwatch_log_stream": 'name = "b"; log_group_name = aws_cloudwatch_log_group.a.name',
    "cloudwatch_event_rule": 'name = "a"; schedule_expression = "rate(1 day)"',
    "cloudwatch_event_target": "rule = aws_cloudwatch_event_rule.a.name;arn = aws_cloudwatch_log_group.a.arn",
    "ecs_cluster": 'name = "a"',
    "ecs_task_definition": 'family = "a";'
    'container_definitions = jsonencode([{ name = "a", image = "a", memory = 8 }])',
    "api_gateway_rest_api": 'name = "a"',
    "api_gateway_resource": f'{API}; parent_id = aws_api_gateway_rest_api.a.root_resource_id;path_part = "a"',
    "api_gateway_method": f'{API}; resource_id = aws_api_gateway_resource.a.id; http_method = "GET";'
    'authorization = "NONE"',
    "api_gateway_integration": f'{API}; resource_id = aws_api_gateway_resource.a.id; type = "MOCK";'
    "http_method = aws_api_gateway_method.a.http_method",
}


@pytest.mark.parametrize(
    ("printed", "imports"),
    [("deploy/arn:aws:iam::aws:policy/ReadOnlyAccess", True), ("deploy-20261229053131570900000002", False)],
)
def test_an_attachment_imports_only_by_the_newer_form_of_its_id(printed, imports):
    assert (why_id_will_not_do("aws_iam_role_policy_attachment", printed) is None) == imports


@pytest.mark.full
@pytest.mark.timeout(600)
def test_the_table_names_exactly_the_types_whose_printed_id_does_not_import(cloud, tmp_path):
    plugins = toolchain.plugin_dir(AWS)
    blocks = (f'resource "aws_{kind}" "a" {{;{body};}};' for kind, body in RESOURCES.items())
    maker = Workspace(
        tmp_path / "a", cloud.provider() + "".join(blocks).replace(";", "\n"), plugin_dir=plugins
    )
    applied = maker.run(*APPLY, env=cloud.env, timeout=300)
    assert applied.returncode == 0, applied.stderr
    reader = ChangeReader()
    reader.feed(applied.stdout.partition("Apply complete!")[0], 0.0)
    created = reader.seen().finished
    assert len(created) == len(RESOURCES)

    imports = "".join(f'import {{\n  to = {one.address}\n  id = "{one.id}"\n}}\n' for one in created)
    importer = Workspace(tmp_path / "b", cloud.provider() + imports, plugin_dir=plugins)
    planned = importer.run("plan", "-json", "-generate-config-out=made.tf", env=cloud.env, timeout=300)
    assert planned.returncode == 1, planned.stdout
    generated = (importer.path / "made.tf").read_text()
    refused = {one.address for one in created if f'resource "{resource_type(one.address)}"' not in generated}
    listed = {one.address for one in created if why_id_will_not_do(resource_type(one.address), one.id)}
    # This release takes a cluster's ARN too, but its docs promise only the name.
    assert refused == listed - {"aws_ecs_cluster.a"}, [
        json.loads(line)["@message"] for line in planned.stdout.splitlines()
    ]
