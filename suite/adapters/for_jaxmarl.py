"""A swarm task as a JaxMARL environment."""

from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from shiftbench.suite.adapters.settings import environment
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.extras import import_extra
from shiftbench.suite.core.jax_settings import full_precision
from shiftbench.suite.core.task import Task
from shiftbench.suite.engine.backends import backend_for, compiled
from shiftbench.suite.engine.environment import Environment, Episode
from shiftbench.suite.shifts.selection import ShiftFiles

_multi_agent_env: Any = import_extra("jaxmarl.environments.multi_agent_env", "jaxmarl")
_spaces: Any = import_extra("jaxmarl.environments.spaces", "jaxmarl")

ByAgent = dict[str, Array]


def make_jaxmarl(
    name: str, /, *, training: bool = True, shifts: ShiftFiles | None = None, **settings: Any
) -> "SwarmEnv":
    """A task with its options and shifts: `make_jaxmarl("target", n_agents=8, obs_delay=1)`.

    Episodes have the training length, or with `training=False` that of deployment. `shifts`
    names those in your own files, as a scenario's `[shifts]` does.
    """
    env = environment(name, settings, shifts, training)
    if not env.spec.discrete:
        raise InputError(f"{name} has continuous actions; use make_gymnasium")
    if not backend_for(env.task).compiled:
        raise InputError(f"{name} is stepped from Python, and JaxMARL needs a task in JAX")
    return SwarmEnv(env)


class SwarmEnv(_multi_agent_env.MultiAgentEnv):
    """Each agent observes `Obs.flat`, as `qmix` does."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env.spec.n_agents)
        self._env, self.max_steps = env, env.horizon
        observations = _spaces.Box(-jnp.inf, jnp.inf, (env.spec.flat_width,))
        self.observation_spaces = dict.fromkeys(self.agents, observations)
        self.action_spaces = dict.fromkeys(self.agents, _spaces.Discrete(env.spec.action_count))

    def reset(self, key: PRNGKeyArray) -> tuple[ByAgent, Episode]:
        task_key, shift_key = jax.random.split(key)
        episode = self._env.begin(shift_key, cast(Task, self._env.task).reset(task_key))
        return self.get_obs(episode), episode

    @full_precision()
    def step_env(
        self, key: PRNGKeyArray, state: Episode, actions: ByAgent
    ) -> tuple[ByAgent, Episode, ByAgent, ByAgent, dict[str, Any]]:
        action = jnp.stack([jnp.reshape(actions[name], ()) for name in self.agents])
        episode, outcome = compiled.step(self._env, key, state, action)
        done = outcome.terminated | self._env.out_of_time(episode)
        dones = dict.fromkeys([*self.agents, "__all__"], done)
        # Compiled code cannot raise, so an invalid action makes the episode's rewards NaN.
        rewards = self._by_agent(jnp.where(episode.invalid, jnp.nan, outcome.reward))
        info = {} if outcome.shaping is None else {"shaped_reward": self._by_agent(outcome.shaping)}
        return self.get_obs(episode), episode, rewards, dones, info

    def get_obs(self, state: Episode) -> ByAgent:
        return self._by_agent(state.obs.flat)

    def get_avail_actions(self, state: Episode) -> ByAgent:
        return dict.fromkeys(self.agents, jnp.ones(self._env.spec.action_count, bool))

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        return {"agents": self.agents}

    def _by_agent(self, values: Array) -> ByAgent:
        return dict(zip(self.agents, values, strict=True))
