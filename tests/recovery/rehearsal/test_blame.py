"""Each error of a plan is tied to its import block."""

import json
import textwrap

import pytest

from tfcoroner.recovery.rehearsal.blame import plan_errors
from tfcoroner.recovery.rehearsal.core import PlanRun


@pytest.mark.parametrize(
    "address", ["aws_vpc.a", 'module.svc["api"].aws_iam_role.this', r'aws_vpc.a["b \" c \\"]', "aws_vpc.a[1]"]
)
def test_a_missing_object_names_its_whole_address(address):
    detail = (
        f"While attempting to import an existing object to {json.dumps(address)}, the provider found none."
    )
    errors = f"\nError: Cannot import non-existent remote object\n\n{textwrap.fill(detail, 78)}\n"
    [error] = plan_errors(PlanRun(succeeded=False, output="", errors=errors, plan=None))
    assert (error.address, error.is_missing_object) == (address, True)
