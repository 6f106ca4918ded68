"""Scores a policy that was trained elsewhere, and that is any Python function."""

import time
from collections.abc import Callable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from shiftbench.suite import catalogue, referencing
from shiftbench.suite.conditions import Training, trainings
from shiftbench.suite.environment import shifted_spec
from shiftbench.suite.errors import InputError, within
from shiftbench.suite.evaluation import deploy
from shiftbench.suite.finite import DivergedError
from shiftbench.suite.folder import Folder, write_record
from shiftbench.suite.interfaces import BaseTask, Obs, Policy, Spec
from shiftbench.suite.machine import this_machine
from shiftbench.suite.planning import first_entry, run_name
from shiftbench.suite.reading import for_policy
from shiftbench.suite.records import EXTERNAL, Deployment, Failure, Run, RunConfig, Split, digest
from shiftbench.suite.runner import conclude
from shiftbench.suite.scenario import Scenario, TopLevel
from shiftbench.suite.shifts import Shifts

if TYPE_CHECKING:
    from shiftbench.suite.report.results import Results

_PROBE_EPISODES = 2


class Caller:
    """Calls the user's function from a compiled program, which no exception may pass through."""

    def __init__(self, function: Callable[[Any], Any], spec: Spec, batched: bool) -> None:
        self._function, self.spec, self._batched = function, spec, batched
        self.error: BaseException | None = None
        self.seconds, self.decisions = 0.0, 0

    def __call__(self, obs: Obs) -> np.ndarray:
        """For a batch of episodes."""
        obs = jax.tree.map(np.array, obs)
        episodes, n, _ = obs.own.shape
        width = () if self.spec.discrete else (self.spec.action_count,)
        actions = np.zeros((episodes, n, *width), np.int32 if self.spec.discrete else np.float32)
        # A single agent's observation and action have no axis of agents.
        alone = n == 1 and not self.spec.neighbours
        seen, slots = (obs.own[:, 0], actions[:, 0]) if alone else (obs, actions)
        parts = [slice(None)] if self._batched else range(episodes)
        try:
            for part in parts if self.error is None else ():
                asked = jax.tree.map(itemgetter(part), seen)
                slots[part] = self._answer(asked, np.shape(slots[part]))
        except BaseException as error:
            self.error = error
        self.decisions += episodes * n
        return actions

    def _answer(self, seen: Any, shape: tuple[int, ...]) -> np.ndarray:
        began = time.perf_counter()
        answer = self._function(seen)
        if isinstance(answer, tuple) and not all(map(np.isscalar, answer)):
            raise InputError("the policy returned a tuple; return the action alone, as in [0]")
        action = np.asarray(answer)
        self.seconds += time.perf_counter() - began
        if action.squeeze().shape != tuple(size for size in shape if size != 1):
            raise InputError(f"the policy returned an action of shape {action.shape}, not {shape}")
        if not np.isfinite(action).all():
            raise DivergedError("an action is not finite")
        if self.spec.discrete and not np.isin(action, range(self.spec.action_count)).all():
            raise InputError(f"actions must be whole numbers below {self.spec.action_count}")
        return action.reshape(shape)


class HostPolicy(Policy):
    differentiable: ClassVar[bool] = False
    calls_python: ClassVar[bool] = True

    caller: Caller = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        shape = jax.eval_shape(lambda: self.caller.spec.actions.idle(len(obs.own)))
        return None, jax.pure_callback(self.caller, shape, obs, vmap_method="broadcast_all")


def evaluate(
    policy: Callable[[Any], Any],
    task: str,
    out: str | Path,
    *,
    label: str,
    scenario: str | Path | None = None,
    batched: bool = False,
    seed: int = 0,
    steps: int | None = None,
    trained_with: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> "Results":
    """Scores `policy` on `task` under a scenario's deploy conditions, into the folder `out`.

    `policy` takes one observation and returns its action: for a single agent a NumPy vector, and
    for a swarm an `Obs` of NumPy arrays. If it is `batched`, both have a leading axis of episodes.
    `seed` and `steps` say how it was trained, and `trained_with` gives the task options and shifts
    of that training, such as `n_agents`.
    """
    if not callable(policy):
        raise InputError("the policy must be a function from an observation to an action")
    with within(str(scenario or "evaluate")):
        study = for_policy(scenario, task, label, trained_with, overrides or {})
        declared = TopLevel.parse({"seeds": [seed], "steps": steps, "tasks": 0, "agents": 0})
        training = _only_training(study)
    folder, caller = (
        Folder(Path(out)),
        Caller(policy, shifted_spec(training.task, training.shifts), batched),
    )

    # Nothing else tells whether this is the policy that the folder's rows under the label are of.
    probe = _deploy(caller, training.task, training.shifts, _PROBE_EPISODES, "validation")
    config = RunConfig(
        **training.config(),
        agent=EXTERNAL,
        agent_options={},
        steps=declared.steps,
        source=EXTERNAL,
    )
    name = run_name(config, digest(config.id, probe.episodes))
    (table,) = study.agents.values()
    entry = first_entry(study, training, config, str(table.label)).model_copy(
        update={"seed": seed, "run": f"{name}-seed{seed}"}
    )
    folder.create()
    folder.set_aside_damage()
    run, names = folder.run(entry), list(caller.spec.names)
    record = Run(config=config, seed=seed, machine=this_machine(), observation_names=names)
    write_record(run.record, record)
    for condition in entry.conditions:
        deployed = catalogue.build_task(config.task, condition.task_options, study.home)
        shifts = Shifts.parse(condition.shifts)
        try:
            result = _deploy(caller, deployed, shifts, condition.episodes, condition.split)
            write_record(run.deployment(condition), result)
        except DivergedError as error:
            run.deployment(condition).unlink(missing_ok=True)
            run.fail([condition], Failure.of(error))
    referencing.provide(folder, entry, study.home)
    folder.publish(entry)
    return conclude(folder, [entry])


def _only_training(study: Scenario) -> Training:
    found = trainings(study)
    if len(found) > 1:
        raise InputError(
            f"the scenario trains on {found[0].name} in {len(found)} ways; say which the policy "
            f"had, as in trained_with={found[-1].variant or found[0].variant}"
        )
    return found[0]


def _deploy(
    caller: Caller, task: BaseTask, shifts: Shifts, episodes: int, split: Split
) -> Deployment:
    caller.error, caller.seconds, caller.decisions = None, 0.0, 0
    result = deploy(HostPolicy(caller), task, shifts, 0, episodes, split)
    if caller.error is not None:
        raise caller.error
    return result.model_copy(update={"act_seconds": caller.seconds / caller.decisions})
