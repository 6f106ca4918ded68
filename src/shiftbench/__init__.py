"""Does an RL agent still work when deployment differs from training, and at what cost?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shiftbench.suite.catalogue import make_task
    from shiftbench.suite.errors import InputError
    from shiftbench.suite.policies import load_policy
    from shiftbench.suite.report.results import Results, load
    from shiftbench.suite.runner import run

__all__ = ["InputError", "Results", "load", "load_policy", "make_task", "run"]

# Names load on first use, so that `shiftbench --help` waits for neither JAX nor pandas.
_HOMES = {
    "InputError": "errors",
    "Results": "report.results",
    "load": "report.results",
    "load_policy": "policies",
    "make_task": "catalogue",
    "run": "runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shiftbench' has no attribute {name!r}")
    return getattr(import_module(f"shiftbench.suite.{_HOMES[name]}"), name)
