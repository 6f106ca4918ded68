"""The checks that every agent, task and shift must pass, for use in your own tests."""

from shiftbench.suite.conformance import check_agent, check_shift, check_task

__all__ = ["check_agent", "check_shift", "check_task"]
