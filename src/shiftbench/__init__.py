"""Does an RL agent still work when deployment differs from training, and at what cost?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shiftbench.agents.rkhs.shapley import rkhs_shap
    from shiftbench.suite.catalogue import make_task
    from shiftbench.suite.errors import InputError
    from shiftbench.suite.policies import load_policy
    from shiftbench.suite.report.results import Results, load
    from shiftbench.suite.runner import run

__all__ = ["InputError", "Results", "load", "load_policy", "make_task", "rkhs_shap", "run"]

# Names load on first use, so that `shiftbench --help` waits for neither JAX nor pandas.
_HOMES = {
    "InputError": "suite.errors",
    "Results": "suite.report.results",
    "load": "suite.report.results",
    "load_policy": "suite.policies",
    "make_task": "suite.catalogue",
    "rkhs_shap": "agents.rkhs.shapley",
    "run": "suite.runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shiftbench' has no attribute {name!r}")
    return getattr(import_module(f"shiftbench.{_HOMES[name]}"), name)
