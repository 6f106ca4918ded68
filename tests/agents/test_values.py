"""Every learner on a probe task whose values are known: reward 1 a step, with gamma 1/2."""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench.suite.core.spaces import Box, Discrete, Obs, Spec
from shiftbench.suite.core.task import Outcome, Task
from shiftbench.suite.engine.backends.compiled import collect
from shiftbench.suite.engine.collection import idle_actors
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.plugins.catalogue import agent_class
from shiftbench.suite.shifts.selection import Shifts
from tests.randomness import KEY

OBS = Obs(jnp.ones((1, 1)), jnp.ones((1, 1, 2)), jnp.ones((1, 1), bool), jnp.ones((1, 1)))


class Treadmill(Task):
    """Always looks the same. Episodes last one step."""

    version: ClassVar[int] = 1
    discrete: bool

    @property
    def spec(self):
        actions = Discrete(2) if self.discrete else Box((-1.0,), (1.0,))
        return Spec(1, actions, 1, 1, 1, neighbours=1, neighbour_width=2, broadcast_width=1)

    def reset(self, key):
        return jnp.zeros(())

    def step(self, key, state, action):
        return state, Outcome(jnp.ones(1), jnp.array(False))

    def present(self, readings):
        return OBS


def team_value(agent, state):
    return state.model.mixer(state.model.network(OBS), jnp.eye(2)[:1], OBS.global_state)


Q = {"hidden": 8, "updates": 4, "target_every": 2, "learning_rate": 0.02}
ON_POLICY = {"hidden": 8, "epochs": 2, "minibatches": 1, "learning_rate": 0.02}
PROBES = {
    **dict.fromkeys(["vdn", "qmix", "qplex", "mfrl", "deepsets"], (Q, team_value)),
    "skarl": (Q | {"kernels": "gaussian", "anchors": 2, "features": 1}, team_value),
    "mappo": (ON_POLICY, lambda agent, state: agent.value(state, OBS)),
    "advanced-ac": (
        {"capacity": 2, "rollout": 1},
        lambda agent, state: state.critic.function(OBS.own),
    ),
    "sac": (
        {"hidden": 8, "batch": 16, "rollout": 1, "warmup": 0, "tau": 0.2, "buffer": 64}
        | {"first_temperature": 1e-6, "learning_rate": 0.01, "final_rate": 0.0},
        lambda agent, state: state.networks.critic(OBS.own, jnp.zeros((1, 1))),
    ),
}


@pytest.mark.parametrize("name", PROBES)
def test_a_time_limit_is_bootstrapped_and_a_termination_is_not(name):
    options, value = PROBES[name]
    agent = agent_class(name).parse(options | {"gamma": 0.5})
    task = Treadmill(discrete=name not in ("advanced-ac", "sac"))
    env = Environment(task, Shifts(), 1)

    @jax.jit
    def learned_value(terminates):
        def iterate(index, carry):
            step_key = jax.random.fold_in(KEY, index)
            actors, rollout, _ = collect(step_key, env, agent, *carry)
            ends = {
                "terminated": rollout.done & terminates,
                "truncated": rollout.done & ~terminates,
            }
            state, _ = agent.update(step_key, carry[0], replace(rollout, **ends), index / 200)
            return state, actors

        state = agent.init(KEY, task.spec)
        state, _ = jax.lax.fori_loop(0, 200, iterate, (state, idle_actors(KEY, env, agent, state)))
        return value(agent, state)

    np.testing.assert_allclose(learned_value(False), 1 / (1 - 0.5), atol=0.05)
    np.testing.assert_allclose(learned_value(True), 1, atol=0.05)
