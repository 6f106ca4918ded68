"""What a training iteration costs, and its shapes."""

from functools import lru_cache

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Learner, Rollout
from shiftbench.suite.core.flops import count_flops
from shiftbench.suite.core.task import BaseTask, Outcome
from shiftbench.suite.engine.actors import Actors, Decision
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.engine.backends.base import Program
from shiftbench.suite.engine.collection import explore, idle_actors, record
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.shifts.selection import Shifts


def blank_iteration(
    task: BaseTask, agent: Learner, shifts: Shifts = Shifts()
) -> tuple[PyTree, Actors, Decision, Rollout]:
    """The shapes of the agent's state, the actors, a decision and a rollout. Nothing runs."""
    env = Environment(task, shifts.changing_spec, task.spec.horizon)
    length, batch = agent.rollout_shape(env.spec)

    def blanks() -> tuple[PyTree, Actors, Decision, Rollout]:
        key = streams.key(0, streams.Role.TRAINING)
        state = agent.init(key, env.spec)
        actors = idle_actors(key, env, agent, state)
        decision = explore(jax.random.split(key, batch), agent, state, actors)
        outcome = Outcome(jnp.zeros((batch, task.spec.n_agents)), actors.over)
        _, step = record(agent, actors, decision, actors.episodes, outcome, actors.over)
        rollout = jax.tree.map(lambda field: jnp.repeat(field[None], length, 0), step)
        return state, actors, decision, rollout

    return eqx.filter_eval_shape(blanks)


def iteration_programs(
    task: BaseTask, agent: Learner, shifts: Shifts
) -> tuple[Program, Program, Program | None]:
    """A step's decisions, the update, and a step of the simulator unless that is on the host."""
    state, actors, _, rollout = blank_iteration(task, agent, shifts)
    key, batch = streams.key(0, streams.Role.TRAINING), len(actors.over)
    acting = explore, jax.random.split(key, batch), agent, state, actors
    updating = agent.update, key, state, rollout, jnp.zeros(())
    return acting, updating, backend_for(task).step_program(batch)


@lru_cache(maxsize=64)
def iteration_flops(task: BaseTask, agent: Learner, shifts: Shifts) -> tuple[float, float | None]:
    """The FLOPs of an iteration: the learner's, and the simulator's without resets and shifts."""
    length, _ = agent.rollout_shape(shifts.change_spec(task.spec))
    acting, updating, simulating = iteration_programs(task, agent, shifts)
    learning = length * count_flops(*acting) + count_flops(*updating)
    return learning, length * count_flops(*simulating) if simulating else None
