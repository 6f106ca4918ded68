"""Scores a policy in an environment, on numbered episodes that are the same for all."""

from math import ceil

import jax
import numpy as np

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.spaces import Obs
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.divergence import InvalidActionError, require_finite
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.engine.episodes import EpisodeBatch, PythonPolicy

FIRST_EPISODE = {"test": 0, "validation": 1_000_000, "choice": 1_500_000}
FIRST_EPISODE |= {"trial": 1_900_000, "adversary": 2_000_000}
"""Where each kind of episode is numbered from. Attacks are chosen and trained on their own."""
AGENTS_AT_ONCE = 1024
EPISODES_AT_ONCE = 32


def batch_size(task: BaseTask) -> int:
    """The episodes played at once. It is fixed, so that no result depends on how many are asked."""
    return int(np.clip(AGENTS_AT_ONCE // task.spec.n_agents, 1, EPISODES_AT_ONCE))


def quick_episodes(task: BaseTask) -> int:
    """The episodes on which an attack or a rung is tried: one batch, or the task's own number."""
    return min(task.default_episodes, batch_size(task))


def score(
    compiler: Compiler, policy: Policy, env: Environment, seed: int, episodes: int, kind: str
) -> tuple[dict[str, np.ndarray], Obs]:
    """Each metric's value in each episode, and one last observation."""
    batch, parts = batch_size(env.task), []
    if isinstance(policy, PythonPolicy):  # each spare episode would cost calls
        together = policy.side_by_side or env.needs_policy  # only one with no state is attacked
        batch = ceil(episodes / ceil(episodes / batch)) if together else 1
    for first in range(0, episodes, batch):
        numbers = FIRST_EPISODE[kind] + first + np.arange(batch, dtype=np.int32)
        wanted = min(episodes - first, batch)
        playing = EpisodeBatch(compiler, policy, env, seed, numbers, wanted)
        with compiler.running():
            metrics, obs = jax.device_get(playing.play())
        parts.append({name: values[:wanted] for name, values in metrics.items()})
    scores = {name: np.concatenate([part[name] for part in parts]) for name in metrics}
    if scores.pop("invalid action").any():
        raise InvalidActionError(env.spec.actions.rule, "in deployment")
    require_finite(scores, "in deployment")
    return scores, obs
