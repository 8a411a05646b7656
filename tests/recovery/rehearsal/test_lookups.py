"""A data source is asked only by names, so that none which acts is ever read."""

from tfcoroner.recovery.rehearsal.lookups import data_body
from tfcoroner.recovery.rehearsal.plan import Difference, PlannedChange, ResourceBlock
from tfcoroner.recovery.rehearsal.schema import Attribute, Attributes, TypeSchema


def body(arguments, required=(), secret=()):
    attributes = {name: Attribute(required=name in required, optional=True) for name in arguments}
    schema = TypeSchema(attributes={}, identity={}, list_arguments=None, data_source=Attributes(attributes))
    change = Difference(["create"], after=arguments, after_sensitive=dict.fromkeys(secret, True))
    planned = PlannedChange("aws_thing.a", "managed", "aws_thing", change)
    return data_body(planned, ResourceBlock(provider_config_key="aws.dr"), schema)


def test_it_gets_names_and_tags_as_literals():
    arguments = {"name": "${a}", "tags": {"Name": "a"}, "policy": "{}"}
    assert body(arguments) == '  name = "$${a}"\n  tags = {"Name" = "a"}\n  provider = aws.dr\n'


def test_one_that_needs_more_than_names_is_not_read():
    assert body({"function_name": "a", "input": "{}"}, required=["input"]) is None


def test_a_region_or_a_secret_name_is_not_enough():
    assert body({"region": "eu-west-1", "name": "a"}, secret=["name"]) is None
