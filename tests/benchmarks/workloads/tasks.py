"""Each task's step, with its observations and rewards."""

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench import make_task
from shiftbench.suite.engine.backends.simulators import Simulators

from .programs import Program, key

STEPS = 50


def stepping(reset, step, sample, envs):
    """STEPS steps of a batch, as `Program.build` gives. The actions are drawn beforehand.

    What `step` gives beside the state is summed, so that the compiler can leave none of it out.
    """

    def run(inputs, states):
        def advance(carry, given):
            states, seen = jax.vmap(step)(given[0], carry[0], given[1])
            return (states, jax.tree.map(jnp.add, carry[1], seen)), None

        keys, actions = inputs
        shapes = jax.eval_shape(jax.vmap(step), keys[0], states, actions[0])[1]
        (_, total), _ = jax.lax.scan(
            advance, (states, jax.tree.map(jnp.zeros_like, shapes)), inputs
        )
        return states, total

    keys = jax.random.split(key(), (STEPS, envs))
    return run, (keys, jax.jit(jax.vmap(jax.vmap(sample)))(keys)), jax.jit(jax.vmap(reset))(keys[0])


def task_stepping(task, envs):
    def step(key, state, action):
        state, outcome = task.step(key, state, action)
        return state, (task.observe(state), outcome.reward)

    spec = task.spec
    return stepping(task.reset, step, lambda key: spec.actions.sample(key, spec.n_agents), envs)


class Steps(Program):
    """For about 2,000 agents in all."""

    params = (["pendulum", "lqr", "move", "target", "coverage", "line"],)
    param_names = ("task",)

    def build(self, name):
        task = make_task(name)
        return task_stepping(task, 2048 // task.spec.n_agents)


class LargeSwarmSteps(Program):
    """Either side of the size at which the neighbour search changes."""

    params = ([256, 2048],)
    param_names = ("n_agents",)

    def build(self, n_agents):
        return task_stepping(make_task("coverage", n_agents=n_agents), 2048 // n_agents)


class HostSteps:
    params = (["walker", "ant"],)
    param_names = ("task",)

    def setup(self, name):
        task = make_task(name)
        self.simulators = Simulators(task, 8, 8)
        self.actions = np.zeros((8, 1, task.spec.action_count))

    def time_steps(self, name):
        self.simulators.reset(dict(enumerate(range(8))), None)
        return [self.simulators.step(self.actions, None, np.arange(8)).reward for _ in range(STEPS)]

    def teardown(self, name):
        self.simulators.close()
