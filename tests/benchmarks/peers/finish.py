"""The finish line of a race to a score. Everyone is scored by the same code on the same starts."""

import time
from dataclasses import dataclass
from math import inf

import numpy as np

from shiftbench import Policy, make_task
from shiftbench.suite.core.jax_settings import JaxSettings
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.functions import Function, FunctionPolicy
from shiftbench.suite.shifts.selection import Shifts


@dataclass(frozen=True)
class Goal:
    task: str
    least: tuple[str, float]
    """A metric, and the mean that it must reach."""
    every: int
    """The least training steps between two scorings."""
    episodes: int
    limit: float
    """Seconds after which a contestant is stopped."""
    most_collisions: float = inf
    split: str = "test"

    def scores(self, policy):
        """`policy` is one of ours, or a function of a batch of observations."""
        task = make_task(self.task)
        if not isinstance(policy, Policy):
            calling = {"batched": True, "stateless": True, "reset": None}
            policy = FunctionPolicy(Function(policy, task.spec, JaxSettings.current(), **calling))
        played = deploy(policy, task, Shifts(), 0, self.episodes, self.split).episodes
        return {name: np.mean(values) for name, values in played.items()}

    def met_by(self, policy):
        scores, (metric, least) = self.scores(policy), self.least
        return scores[metric] >= least and scores.get("collisions", 0) < self.most_collisions


PENDULUM = Goal("pendulum", ("return", -160), every=1000, episodes=100, limit=45)
WALKER = Goal("walker", ("return", 230), every=60_000, episodes=10, limit=400)
TARGET = Goal("target", ("success", 0.93), every=3000, episodes=32, limit=90, most_collisions=2.5)
SPREAD = Goal("jaxmarl:MPE_simple_spread_v3", ("return", -15), 40_000, episodes=256, limit=90)


class Stopwatch:
    """Runs from its creation, except while a policy is being scored."""

    def __init__(self, goal):
        self.goal, self.reached, self.seconds, self.steps = goal, False, 0.0, 0
        self._due, self._since = goal.every, time.perf_counter()

    def elapsed(self):
        return self.seconds + time.perf_counter() - self._since

    def finished(self, steps, make_policy):
        """Whether training can stop, at the goal or at the limit."""
        self.seconds = self.elapsed()
        if steps >= self._due:
            self._due = max(steps + self.goal.every, 1.02 * steps)  # or scoring would take hours
            self.reached, self.steps = bool(self.goal.met_by(make_policy())), steps
        self._since = time.perf_counter()
        return self.reached or self.seconds > self.goal.limit

    def result(self, starting):
        """A contestant that stopped short of the goal would have needed more than its time."""
        running = self.seconds - starting
        return {
            "starting": starting,
            "running": running,
            "reached": self.reached,
            "steps": self.steps,
        }
