"""The service that scores a policy under a condition, on episodes that are the same for all."""

from math import ceil

import jax
import numpy as np

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.settings import Split
from shiftbench.suite.core.task import BaseTask, Sketch
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.decision_cost import decision_cost
from shiftbench.suite.engine.divergence import InvalidActionError, require_finite
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.engine.episodes import EpisodeBatch, PythonPolicy
from shiftbench.suite.engine.machine import this_machine
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.records import Deployment

FIRST_EPISODE: dict[Split, int] = {"test": 0, "validation": 1_000_000}
AGENTS_AT_ONCE = 1024
EPISODES_AT_ONCE = 32


def batch_size(task: BaseTask) -> int:
    """The episodes played at once. It is fixed, so that no result depends on how many are asked."""
    return int(np.clip(AGENTS_AT_ONCE // task.spec.n_agents, 1, EPISODES_AT_ONCE))


def deploy(
    policy: Policy,
    task: BaseTask,
    shifts: Shifts,
    seed: int,
    episodes: int,
    split: Split = "test",
    decision_costs: dict[int, tuple[float, float]] | None = None,
) -> Deployment:
    """Scores `policy`. Its own random choices are all that `seed` affects.

    `decision_costs` keeps the policy's FLOPs and seconds a decision between calls, by swarm size.
    """
    env, compiler = Environment(task, shifts, task.spec.test_horizon), Compiler()
    batch, parts = batch_size(task), []
    if isinstance(policy, PythonPolicy):  # each spare episode would cost calls
        batch = ceil(episodes / ceil(episodes / batch)) if policy.side_by_side else 1
    for first in range(0, episodes, batch):
        numbers = FIRST_EPISODE[split] + first + np.arange(batch, dtype=np.int32)
        wanted = min(episodes - first, batch)
        playing = EpisodeBatch(compiler, policy, env, seed, numbers, wanted)
        with compiler.running():
            metrics, obs = jax.device_get(playing.play())
        parts.append({name: values[:wanted] for name, values in metrics.items()})
    scores = {name: np.concatenate([part[name] for part in parts]) for name in metrics}
    if scores.pop("invalid action").any():
        raise InvalidActionError(env.spec.actions.rule, "in deployment")
    require_finite(scores, "in deployment")
    known, n = {} if decision_costs is None else decision_costs, task.spec.n_agents
    if not isinstance(policy, PythonPolicy) and n not in known:
        known[n] = decision_cost(compiler, policy, obs)
    act_flops, act_seconds = known.get(n, (None, None))
    return Deployment(
        episodes={name: values.astype(float).tolist() for name, values in scores.items()},
        seconds=compiler.run_seconds,
        compile_seconds=compiler.compile_seconds,
        act_flops=act_flops,
        act_seconds=act_seconds,
        machine=this_machine(),
        attack=shifts.attack_used(policy, env.spec),
    )


def watch(
    policy: Policy, task: BaseTask, shifts: Shifts, seed: int, number: int, every: int
) -> list[Sketch | np.ndarray]:
    """Every so many steps of one test episode: a Sketch, or a simulator's own picture."""
    env = Environment(task, shifts, task.spec.test_horizon)
    batch = EpisodeBatch(Compiler(), policy, env, seed, np.array([number], np.int32), used=1)
    return batch.pictures(every)
