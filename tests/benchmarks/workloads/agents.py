"""Each learner's update and its FLOPs, with its defaults on Target or Pendulum."""

import equinox as eqx
import jax
import numpy as np

from shiftbench import make_task
from shiftbench.suite.engine.iteration_cost import blank_iteration, iteration_flops
from shiftbench.suite.plugins.catalogue import agent_class
from shiftbench.suite.scenario.planning import configure
from shiftbench.suite.shifts.selection import Shifts

from .programs import Program, key, normal

TASKS = {
    **dict.fromkeys(["skarl", "deepsets", "vdn", "qmix", "qplex", "mfrl", "mappo"], "target"),
    **dict.fromkeys(["rsa2c-kme", "rsa2c-cme", "advanced-ac", "rkhs-ac", "sac", "ppo"], "pendulum"),
}


def learner(name, **task_options):
    task = TASKS[name]
    return make_task(task, **task_options), configure(agent_class(name), task, None, {})


class Update(Program):
    """On a rollout of random numbers, in which no episode ends."""

    params = (list(TASKS),)
    param_names = ("agent",)

    def build(self, name):
        task, agent = learner(name)
        rollout = jax.tree.map(
            lambda x: normal(*x.shape) if x.dtype == np.float32 else np.zeros(x.shape, x.dtype),
            blank_iteration(task, agent)[-1],
        )
        state = eqx.filter_jit(agent.init)(key(), task.spec)
        return lambda rollout, state: agent.update(key(), state, rollout, 0.5), rollout, state


class Flops:
    params, param_names = Update.params, Update.param_names

    def track_iteration(self, name):
        return iteration_flops(*learner(name), Shifts())[0]

    track_iteration.unit = "FLOPs"
