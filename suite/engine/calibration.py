"""Calibrates ladders on a pool of policies, in memory and on validation episodes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.attack_choice import attacked_environment
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.divergence import DivergedError
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.engine.episodes import EpisodeBatch, PythonPolicy, Transition
from shiftbench.suite.engine.rungs import HARMLESS, find_rungs
from shiftbench.suite.engine.scoring import FIRST_EPISODE, quick_episodes, score
from shiftbench.suite.shifts.readings import by_agent
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.ladders import COMBINED, LEAST_TO_LOSE, RUNGS, Ladder, Term
from shiftbench.suite.store.records import References

MOST_ATTACKED = 3
"""The policies that the adversary's ladder is calibrated on, since each try trains one."""
CONSTANT = 1e-6
"""A reading whose standard deviation is below this is constant."""


class Subject(NamedTuple):
    """A policy to calibrate on."""

    label: str
    seed: int
    policy: Policy
    deployed: Callable[[Settings], tuple[BaseTask, Shifts]]
    """Gives its training setting with changes."""


@dataclass(frozen=True)
class Calibration:
    """Policies on one task, with each label in turn."""

    subjects: list[Subject]
    references: References

    def calibrate(self, ladders: list[Ladder]) -> Iterator[Ladder]:
        """Each ladder that lacked rungs, with them. Those before `combined` are its parts.

        It gives nothing if no policy has learned the task.
        """
        done = list[Ladder]()
        for ladder in ladders if self._pool else ():
            if ladder.strengths is None:
                yield (ladder := self._with_rungs(ladder, done))
            done.append(ladder)

    def _with_rungs(self, ladder: Ladder, earlier: list[Ladder]) -> Ladder:
        if ladder.family == "combined":
            ladder = _combined(ladder, earlier)
        elif any(term.in_spreads for term in ladder.terms) and not ladder.spreads:
            ladder = ladder.changed(spreads=self._spreads)
        attack = ladder.family == "adversary"
        pool = self._attacked if attack else self._pool

        @cache
        def shares(strength: float) -> list[float]:
            """What each learner keeps, as a mean over its seeds."""
            found = defaultdict(list)
            for subject, clean in pool:
                changes = ladder.settings(strength, subject.deployed({})[0].spec.n_agents)
                found[subject.label].append(self._share(self._score(subject, changes), clean))
            return list(map(fmean, found.values()))

        # If the median learner withstands even the cap, the rungs are set by the one that does not.
        typical: Any = median if median(shares(ladder.cap)) <= HARMLESS else min
        labels = ", ".join(sorted({subject.label for subject, _ in pool}))
        return ladder.changed(
            strengths=find_rungs(
                ladder, lambda at: typical(shares(at)), refinements=1 if attack else 2
            ),
            calibrated_on=f"{len(pool)} polic{'ies' if len(pool) > 1 else 'y'} of {labels}",
        )

    @cached_property
    def _pool(self) -> list[tuple[Subject, float]]:
        """The subjects that have learned the task, with their clean scores."""
        scored = [(subject, self._score(subject, {})) for subject in self.subjects]
        floor, top = self.references.floor, self.references.top
        if floor is None:
            return []
        best = np.nanmax([floor, *(clean for _, clean in scored)]) if top is None else top
        return [pair for pair in scored if pair[1] > floor and self._learned(pair[1], best)]

    @property
    def _attacked(self) -> list[tuple[Subject, float]]:
        """A few of the pool, spread over its labels."""
        labels = len({subject.label for subject, _ in self._pool})
        reach = min(max(labels, MOST_ATTACKED), len(self._pool))
        places = np.linspace(0, reach - 1, min(reach, MOST_ATTACKED)).astype(int)
        return [self._pool[place] for place in places]

    def _learned(self, clean: float, best: float) -> bool:
        return self._share(clean, best) >= LEAST_TO_LOSE

    def _share(self, score: float, clean: float) -> float:
        """The normalised score over the clean one, in which the top of the scale cancels."""
        floor = self.references.floor or 0.0
        share = clean / score if self.references.by_ratio else (score - floor) / (clean - floor)
        return float(np.clip(np.nan_to_num(share), 0, 1))

    def _score(self, subject: Subject, changes: Settings) -> float:
        """The mean of the metric that ranks, or NaN if the policy diverges."""
        task, shifts = subject.deployed(changes)
        given, episodes = (Compiler(), subject.policy), quick_episodes(task)
        try:
            env, _ = attacked_environment(*given, task, shifts, subject.seed)
            scores, _ = score(*given, env, subject.seed, episodes, "validation")
        except DivergedError:
            return np.nan
        return float(scores[task.ranked_by].mean())

    @cached_property
    def _spreads(self) -> list[float]:
        """Each reading's standard deviation in clean episodes, as the median over the pool."""
        found = np.median([_deviations(subject) for subject, _ in self._pool], 0)
        return [float(f"{each:.3g}") if each > CONSTANT else 0.0 for each in found]


def _deviations(subject: Subject) -> np.ndarray:
    task, shifts = subject.deployed({})
    env, policy = Environment(task, shifts, task.spec.test_horizon), subject.policy
    alone = isinstance(policy, PythonPolicy) and not policy.side_by_side
    numbers = FIRST_EPISODE["validation"] + np.arange(quick_episodes(task), dtype=np.int32)
    parts = [
        EpisodeBatch(Compiler(), policy, env, subject.seed, some, len(some)).record(_readings)
        for some in (numbers[:, None] if alone else [numbers])
    ]
    return np.concatenate(parts, dtype=float).std((0, 1))


def _readings(env: Environment, step: Transition) -> Array:
    return by_agent(env.task.sense(step.before.state), env.spec.n_agents)[0]


def _combined(ladder: Ladder, earlier: list[Ladder]) -> Ladder:
    """The first ladder that hurts in each of four families, from neutral up to its middle rung."""
    terms, spreads = list[Term](), ladder.spreads
    for family in COMBINED:
        for part in [each for each in earlier if each.family == family and each.strengths][:1]:
            (term,), middle = part.terms, (part.strengths or [])[RUNGS // 2]
            base, slope = term.slope * part.neutral, term.slope * (middle - part.neutral)
            terms.append(term.model_copy(update={"base": base, "slope": slope}))
            spreads = part.spreads or spreads
    return ladder.changed(terms=terms, spreads=spreads)
