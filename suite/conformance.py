"""Checks that an agent, a task or a shift keeps the promises of its interface."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Agent, Learner, Policy
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.jax_settings import FLOAT32
from shiftbench.suite.core.shift import Shift
from shiftbench.suite.core.spaces import Spec
from shiftbench.suite.core.task import BaseTask, Outcome, Task
from shiftbench.suite.engine.actors import Actors, Decision
from shiftbench.suite.engine.applicability import refusal, taken_metrics
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.environment import Environment, Episode, RandomPolicy
from shiftbench.suite.engine.episodes import NumberedEpisodes
from shiftbench.suite.engine.iteration_cost import blank_iteration
from shiftbench.suite.engine.training import train
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.runs.policies import read_policy, save_policy
from shiftbench.suite.shifts.selection import Shifts, ShiftSetting, key_defaults
from shiftbench.suite.store.folder import RunFolder

_CHECKED_EPISODES = 8


@FLOAT32.applied()
def check_agent(agent: Agent, task: str | BaseTask, *, run: bool = True) -> None:
    """Raises an AssertionError that names the first promise that the agent breaks on the task.

    Shapes and types are checked by tracing. With `run`, it also trains for two iterations, twice,
    and saves, loads and deploys the policy.
    """
    task = catalogue.make_task(task) if isinstance(task, str) else task
    spec, key = task.spec, streams.key(0, streams.Role.AGENT_INIT)
    _require(not (reason := agent.misfit(spec)), f"it does not fit the task: {reason}")
    _require(type(agent).parse(agent.dump()) == agent, "its options must be plain TOML values")
    policy = eqx.filter_eval_shape(lambda: agent.policy(agent.init(key, spec)))
    _require(isinstance(policy, Policy), "`policy` must return a Policy")
    resizable = "n_agents" in type(task).model_fields
    for n in [spec.n_agents, *([1, spec.n_agents + 3] if resizable else [])]:
        memory = eqx.filter_eval_shape(lambda policy, n=n: policy.initial_memory(n), policy)
        after, action = eqx.filter_eval_shape(
            type(policy).act, policy, key, memory, replace(spec, n_agents=n).blank_obs()
        )
        _same(after, memory, "the memory that `act` returns")
        _check_action(action, spec, n, f"the action of `act` for {n} agents")

    steps = 0
    if isinstance(agent, Learner):
        state, actors, decision, rollout = blank_iteration(task, agent)
        first = jax.ShapeDtypeStruct(decision.action.shape[1:], decision.action.dtype)
        _check_action(first, spec, spec.n_agents, "the action of `explore`")
        _same(decision.memory, actors.memory, "the memory that `explore` returns")
        updated, metrics = eqx.filter_eval_shape(agent.update, key, state, rollout, jnp.zeros(()))
        _same(updated, state, "the state that `update` returns")
        _require(isinstance(metrics, dict), "`update` must return a state and a dict of metrics")
        steps = 2 * rollout.terminated.size
    if run:
        _check_training(agent, task, steps)


def _check_training(agent: Agent, task: BaseTask, steps: int) -> None:
    first, again = (train(task, Shifts(), agent, 0, steps).policy for _ in range(2))
    if jax.default_backend() == "cpu":
        _require(eqx.tree_equal(first, again), "the same seed must give the same policy")
    with TemporaryDirectory() as scratch:
        save_policy(RunFolder(Path(scratch)), first)
        loaded = read_policy(RunFolder(Path(scratch)), agent, task.spec)
    _require(eqx.tree_equal(loaded, first), "all that a policy learns must be in its arrays")
    deploy(loaded, task, Shifts(), 0, 1)


@FLOAT32.applied()
def check_task(task: str | BaseTask) -> None:
    """Raises an AssertionError that names the first promise that the task breaks."""
    task = catalogue.make_task(task) if isinstance(task, str) else task
    spec, key = task.spec, streams.key(0, streams.Role.TRAINING)
    n = spec.n_agents
    _require(min(spec.horizon, spec.test_horizon, n) >= 1, "its horizons and size must be positive")
    _require(len(spec.coordinates) == spec.own_width, "`names` must name each coordinate")
    state = task.blank_state()
    if backend_for(task).compiled:
        after, outcome = jax.eval_shape(cast(Task, task).step, key, state, spec.actions.idle(n))
        _same(after, state, "the state that `step` returns")
        _same(outcome.reward, jnp.zeros(n), "the reward")
        _same(outcome.terminated, jnp.array(False), "`terminated`")
    _same(jax.eval_shape(task.observe, state), spec.blank_obs(), "the observation, by its spec,")
    for reading in jax.tree.leaves(jax.eval_shape(task.sense, state)) if n > 1 else ():
        _require(reading.shape[:1] == (n,), "each reading must have one row for each agent")
    for name, metric in jax.eval_shape(task.metrics, state).items():
        _require(metric.shape == (), f"the metric {name!r} must be a scalar")
    for name in taken_metrics(task):
        raise AssertionError(f"the metric {name!r} must not be named like another column")
    if spec.scripted:
        _check_action(
            jax.eval_shape(spec.scripted, spec.blank_obs()), spec, n, "the script's action"
        )

    def play(shifts: Shifts) -> Any:
        return deploy(RandomPolicy(spec), task, shifts, 0, 2).episodes

    _require(play(Shifts()) == play(Shifts()), "episodes must depend on their keys alone")
    for shift in sorted(task.own_shifts - {"message_loss"}):
        weak, strong = (play(Shifts.parse({shift: strength})) for strength in (0.25, 0.75))
        _require(weak != strong, f"{shift} is in `own_shifts`, but changes nothing")


@FLOAT32.applied()
def check_shift(shift: Shift, task: str | BaseTask) -> None:
    """Raises an AssertionError that names the first promise that the shift breaks on the task.

    Give the shift with a strength that should have an effect, as in `Drift(strength=0.1)`.
    """
    task = catalogue.make_task(task) if isinstance(task, str) else task
    _require(isinstance(shift, Shift), "give a shift with its strength, as in Mine(strength=0.1)")
    try:
        default = key_defaults(type(shift).__name__, type(shift))[type(shift).__name__]
    except InputError as error:
        raise AssertionError(error) from None
    _require(type(shift).parse(shift.dump()) == shift, "its options must be plain TOML values")
    _require(not (reason := refusal(shift, task)), f"it does not apply to the task: {reason}")

    def environment(*shifts: Shift) -> Environment:
        settings = tuple(ShiftSetting("checked", each, each) for each in shifts)
        return Environment(task, Shifts(settings), task.spec.test_horizon)

    env, n = environment(shift), task.spec.n_agents
    first, control, after, outcome = env.blank_step()
    _same(after.memories, first.memories, "the memory that `apply` returns")
    _same(after.obs, env.spec.blank_obs(), "the observation, by the spec of `change_spec`,")
    _check_action(control.action, env.spec, n, "the action")
    _same(outcome.reward, jnp.zeros(n), "the reward")

    plain, shifted = _signals(environment()), _signals(env)
    _require(all(np.isfinite(each).all() for each in shifted), "its signal must stay finite")
    _require(_alike(shifted, _signals(environment(shift))), "it must draw from its key alone")
    _require(not _alike(shifted, plain), "it changes nothing at this strength")
    neutral = _signals(environment(shift.model_copy(update={"strength": default})))
    _require(_alike(neutral, plain), "at its default strength it must change nothing")


class _Recorder(NumberedEpisodes):
    def finish(
        self, actors: Actors, decision: Decision, moved: Episode, outcome: Outcome, truncated: Any
    ) -> tuple[Actors, PyTree]:
        after = super().finish(actors, decision, moved, outcome, truncated)
        seen = after.episodes.obs
        return after, (seen.own, seen.neighbours, seen.broadcast, after.episodes.score, outcome)


def _signals(env: Environment) -> list[np.ndarray]:
    """All that agents observe and earn at each step of a few episodes of random actions."""
    numbers, compiler = np.arange(_CHECKED_EPISODES, dtype=np.int32), Compiler()
    episodes, spec = _Recorder(env, RandomPolicy(env.spec), jnp.asarray(numbers)), env.spec
    keys = jax.random.split(streams.key(0, streams.Role.POLICY), (env.horizon, len(numbers)))
    actions = np.asarray(jax.vmap(jax.vmap(lambda k: spec.actions.sample(k, spec.n_agents)))(keys))
    with closing(backend_for(env.task, compiler)) as backend:
        starts = backend.start(episodes, numbers, len(numbers))
        actors, step = compiler.bind(_Recorder.begin, episodes)(starts), backend.stepper(episodes)
        history = []
        for time, action in enumerate(actions, 1):
            actors, signals = step(np.int32(time), actors, Decision(None, action))
            history.append(jax.tree.leaves(signals))
    return [np.stack(steps) for steps in zip(*history, strict=True)]


def _alike(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    """Whether the signals agree but for rounding."""
    pairs = zip(first, second, strict=True)
    return all(a.shape == b.shape and np.isclose(a, b, 1e-4, 1e-5).all() for a, b in pairs)


def _check_action(action: PyTree, spec: Spec, n: int, what: str) -> None:
    _same(action, spec.actions.idle(n), what)


def _same(found: PyTree, expected: PyTree, what: str) -> None:
    """The same structure, with arrays of the same shapes and types."""

    def described(tree: PyTree) -> dict[str, str]:
        return {
            jax.tree_util.keystr(path): f"{leaf.dtype}{list(leaf.shape)}"
            for path, leaf in jax.tree.leaves_with_path(tree)
            if isinstance(leaf, jax.Array | np.ndarray | jax.ShapeDtypeStruct)
        }

    has, needs = described(found), described(expected)
    for path in needs | has:
        got, wanted = has.get(path, "absent"), needs.get(path, "absent")
        _require(got == wanted, f"{what}{path and f' at {path}'} must be {wanted}, not {got}")


def _require(holds: Any, promise: str) -> None:
    if not holds:
        raise AssertionError(promise)
