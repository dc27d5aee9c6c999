"""What tests/e2e tries on each of its runtimes."""

import pytest
import test_faults
import test_polled
import zoo


@pytest.mark.parametrize("runtime", zoo.MORE_RUNTIMES)
def test_a_program_that_poses_as_a_runtime_costs_only_itself(runtime, daemon):
    test_faults.test_a_program_that_poses_as_a_runtime_costs_only_itself(runtime, daemon)


@pytest.mark.parametrize("runtime", zoo.MORE_RUNTIMES)
def test_each_runtime_is_named_with_no_breakpoint(runtime):
    test_polled.test_each_runtime_with_a_rundown_is_named_with_no_breakpoint(runtime)
