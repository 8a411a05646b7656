"""A panic that a handler caught is blamed on neither the handler nor, for certain, the configuration."""

import pytest

from tests.support.diagnosis import diagnose

HANDLER = """\
!!!!!!!!!!!!!!!!!!!!!!!!!!! TERRAFORM CRASH !!!!!!!!!!!!!!!!!!!!!!!!!!!!
panic: the kiln is cold
goroutine 7 [running]:
runtime/debug.Stack()
\truntime/debug/stack.go:24 +0x5e
github.com/hashicorp/terraform/internal/logging.PanicHandler()
\tgithub.com/hashicorp/terraform/internal/logging/panic.go:84 +0x18b
"""
BELOW = "panic({0x1, 0x2})\ngithub.com/hashicorp/terraform/internal/kiln.Fire(0x0)\n"


def test_a_stack_that_is_cut_in_the_handler_names_no_frame():
    assert diagnose(HANDLER).panic.frame is None
    assert diagnose(HANDLER + BELOW).panic.frame.function.endswith("kiln.Fire")


@pytest.mark.parametrize("file", ["main.tf", "terragrunt.hcl"])
def test_a_functions_panic_does_not_prove_the_configuration_wrong(file):
    call = f'Error: Error in function call\n\n  on {file} line 4:\n\nCall to function "glaze" failed: '
    verdict = diagnose(call + "panic in function\nimplementation: no clay\n")
    assert (verdict.cause, verdict.certainty) == ("config_error", "inferred")
    assert verdict.summary.startswith(f"Nothing died. A function panicked at {file} line 4")
    assert diagnose(call + "no clay.\n").certainty == "proven"
