"""Prepares the attack that a condition asks for: it trains an adversary, or picks the worst."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.adversary_training import learn_adversary
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.engine.scoring import quick_episodes, score
from shiftbench.suite.engine.snapshots import Checkpointer
from shiftbench.suite.shifts.selection import Shifts


class Attacked(NamedTuple):
    env: Environment
    method: str | None
    """The attack that is really used. It is "none" if `worst` found that none does harm."""


def attacked_environment(
    compiler: Compiler,
    policy: Policy,
    task: BaseTask,
    shifts: Shifts,
    seed: int,
    checkpoints: Checkpointer | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Attacked:
    """The environment of a deployment, with any attack ready to meet the policy."""
    horizon, spec = task.spec.test_horizon, shifts.change_spec(task.spec)

    def myopic(shifts: Shifts) -> Attacked:
        return Attacked(Environment(task, shifts, horizon), shifts.attack_used(policy, spec))

    def learned() -> Attacked:
        own = shifts.with_attack(attack="learned")
        adversary = learn_adversary(compiler, policy, task, own, seed, checkpoints, on_progress)
        return Attacked(Environment(task, own, horizon, adversary), "learned")

    def scores(each: Attacked) -> np.ndarray:
        played, _ = score(compiler, policy, each.env, seed, quick_episodes(task), "choice")
        return played[task.ranked_by]

    asked = shifts.attack_options().get("attack")
    if asked != "worst":
        return learned() if asked == "learned" else myopic(shifts)
    options = {"none": Attacked(Environment(task, shifts.without_attack(), horizon), "none")}
    for method in "search", "pgd":
        each = myopic(shifts.with_attack(attack=method))
        options.setdefault(str(each.method), each)
    found = {method: scores(each) for method, each in options.items()}
    # A policy that no attack has moved at all, such as `zero`, ignores its readings.
    if not all(np.allclose(each, found["none"], 1e-6, 0) for each in found.values()):
        options["learned"] = learned()
        found["learned"] = scores(options["learned"])
    return options[min(found, key=lambda method: found[method].mean())]
