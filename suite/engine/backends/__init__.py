"""The two ways to step a simulator: inside compiled programs, or from Python on the host."""

from shiftbench.suite.core.task import BaseTask, HostTask, Task
from shiftbench.suite.engine.backends.base import Backend
from shiftbench.suite.engine.backends.compiled import CompiledBackend
from shiftbench.suite.engine.backends.host import HostBackend
from shiftbench.suite.engine.compilation import Compiler


def backend_for(task: BaseTask, compiler: Compiler | None = None) -> Backend:
    """The back end that steps a task. This is the one place that asks which kind a task is."""
    if isinstance(task, HostTask):
        return HostBackend(task, compiler or Compiler())
    assert isinstance(task, Task)
    return CompiledBackend(task, compiler or Compiler())
