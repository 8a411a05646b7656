"""An ID is built in the form that a provider's error gives."""

import pytest

from tfcoroner.recovery.rehearsal.id_forms import Subject, formed_ids


@pytest.mark.parametrize(
    ("kind", "error", "arguments", "wanted"),
    [
        ("aws_apigatewayv2_route", "wrong format (r1), use: 'api-id/route-id'", {"api_id": "a1"}, "a1/r1"),
        (
            "aws_cloudwatch_log_metric_filter",
            'unexpected format ("r1"), expected <log_group_name>:<name>',
            {"log_group_name": "/app", "name": "errors"},
            "/app:errors",
        ),
        (
            "aws_iam_user_group_membership",
            'unexpected format ("r1"), expected <user-name>/<group-name1>/...',
            {"user": "ops", "groups": ["a", "b"]},
            "ops/a/b",
        ),
    ],
)
def test_the_likeliest_id(kind, error, arguments, wanted):
    assert formed_ids(error, Subject(kind, "r1", arguments, ()))[0].text == wanted


def test_an_error_with_no_form_gives_no_id():
    error = "reading https://example.test/a: connection refused"
    assert formed_ids(error, Subject("aws_vpc", "r1", {"cidr_block": "10.0.0.0/8"}, ())) == []
