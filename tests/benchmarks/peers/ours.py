"""shiftbench's entries, with its defaults."""

from shiftbench import make_task
from shiftbench.suite.catalogue import agent_class
from shiftbench.suite.compilation import configure_jax
from shiftbench.suite.planning import configure
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.training import Training

from .finish import Stopwatch


def learn(goal, seed, name, task_options=None, **options):
    configure_jax()
    task = make_task(goal.task, **task_options or {})
    steps = options.pop("steps", task.default_steps)
    agent = configure(agent_class(name), goal.task, None, options)
    watch = Stopwatch(goal)
    training = Training(task, Shifts(), agent, [seed], steps)
    for taken in training.chunks():
        if watch.finished(taken, lambda: training.policies()[0]):
            break
    return watch.result(watch.seconds - training.compiler.run_seconds)
