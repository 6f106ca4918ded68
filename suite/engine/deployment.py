"""The service that scores a policy under a condition, on episodes that are the same for all."""

from collections.abc import Callable

import numpy as np

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.settings import Split
from shiftbench.suite.core.task import BaseTask, Sketch
from shiftbench.suite.engine.attack_choice import attacked_environment
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.decision_cost import decision_cost
from shiftbench.suite.engine.episodes import EpisodeBatch, PythonPolicy
from shiftbench.suite.engine.machine import this_machine
from shiftbench.suite.engine.scoring import score
from shiftbench.suite.engine.snapshots import Checkpointer
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.records import Deployment


def deploy(
    policy: Policy,
    task: BaseTask,
    shifts: Shifts,
    seed: int,
    episodes: int,
    split: Split = "test",
    decision_costs: dict[int, tuple[float, float]] | None = None,
    checkpoints: Checkpointer | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Deployment:
    """Scores `policy`. Its own random choices, and an adversary's, are all that `seed` affects.

    `decision_costs` keeps the policy's FLOPs and seconds a decision between calls, by swarm size.
    `checkpoints` and `on_progress` serve the training of an adversary.
    """
    compiler = Compiler()
    env, attack = attacked_environment(
        compiler, policy, task, shifts, seed, checkpoints, on_progress
    )
    scores, obs = score(compiler, policy, env, seed, episodes, split)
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
        attack=attack,
    )


def watch(
    policy: Policy, task: BaseTask, shifts: Shifts, seed: int, number: int, every: int
) -> list[Sketch | np.ndarray]:
    """Every so many steps of one test episode: a Sketch, or a simulator's own picture."""
    env, _ = attacked_environment(Compiler(), policy, task, shifts, seed)
    batch = EpisodeBatch(Compiler(), policy, env, seed, np.array([number], np.int32), used=1)
    return batch.pictures(every)
