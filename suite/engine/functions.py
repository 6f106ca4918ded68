"""A user's Python function as a policy."""

import time
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.jax_settings import JaxSettings
from shiftbench.suite.core.spaces import Obs, Spec
from shiftbench.suite.engine.divergence import InvalidActionError
from shiftbench.suite.engine.episodes import PythonPolicy

MOST_REPEATED = 1000
"""The most calls that are repeated to see whether the function keeps state."""


class Function:
    """Calls the user's function under the user's own JAX settings, and checks its answers."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        spec: Spec,
        settings: JaxSettings,
        *,
        batched: bool,
        stateless: bool,
        reset: Callable[[], Any] | None,
    ) -> None:
        self._function, self.spec, self._settings = function, spec, settings
        self.batched, self.stateless, self._reset = batched, stateless, reset
        self.start_condition(remember=False)

    def start_condition(self, remember: bool) -> None:
        """Clears the clock. With `remember`, calls are kept for `require_stateless`."""
        self.seconds, self.decisions = 0.0, 0
        self._error: BaseException | None = None
        self._calls: list[tuple[Obs, np.ndarray]] = []
        self._room = MOST_REPEATED if remember and not self.stateless else 0

    def start_episodes(self) -> None:
        if self._reset:
            with self._settings.applied():
                self._reset()

    def play(self, obs: Obs) -> np.ndarray:
        """The actions to carry out in a batch of episodes."""
        self.raise_any_error()
        actions = self._ask(obs)
        if len(self._calls) < self._room:
            self._calls.append((obs, actions))
        return actions

    def probe(self, obs: Obs) -> np.ndarray:
        """Answers an attack. No exception may pass through its compiled program."""
        try:
            if self._error is None:
                return self._ask(obs)
        except BaseException as error:
            self._error = error
        return self._blank_actions(obs)

    def raise_any_error(self) -> None:
        """Raises what the function raised while an attack probed it."""
        if self._error is not None:
            raise self._error

    def keeps_state(self) -> bool:
        """Whether its answers change when it is asked again, in reverse order."""
        again = ((self._ask(obs), actions) for obs, actions in reversed(self._calls))
        return not all(np.allclose(*pair, rtol=1e-4, atol=1e-6) for pair in again)

    def require_stateless(self) -> None:
        if self.keeps_state():
            raise InputError(
                "an attack asks the policy about observations that it never acts on, which "
                "would corrupt its state, and this one gave two answers to one observation. "
                "If it is random and keeps no state, pass stateless=True. Otherwise leave the "
                "attack out, or write it as a shiftbench.Policy with a memory"
            )

    def _blank_actions(self, obs: Obs) -> np.ndarray:
        width = () if self.spec.discrete else (self.spec.action_count,)
        kind = np.int32 if self.spec.discrete else np.float32
        return np.zeros((*obs.own.shape[:2], *width), kind)

    def _ask(self, obs: Obs) -> np.ndarray:
        actions = self._blank_actions(obs)
        episodes, n = actions.shape[:2]
        # A single agent's observation and action have no axis of agents.
        alone = n == 1 and not self.spec.neighbours
        seen = np.array(obs.own)[:, 0] if alone else jax.tree.map(np.array, obs)
        slots = actions[:, 0] if alone else actions
        if self.batched:
            asked, shape = [seen], slots.shape
        else:
            each = (jax.tree.map(itemgetter(index), seen) for index in range(episodes))
            asked, shape = list(seen if alone else each), slots.shape[1:]
        with self._settings.applied():
            answers = np.array([self._answer(one, shape) for one in asked])
        if not np.isfinite(answers).all():
            raise InvalidActionError("finite", "in deployment")
        if not self.spec.actions.accepts(answers):
            raise InputError(f"the policy returned an action that is not {self.spec.actions.rule}")
        slots[:] = answers.reshape(slots.shape)
        self.decisions += episodes * n
        return actions

    def _answer(self, seen: Any, shape: tuple[int, ...]) -> np.ndarray:
        began = time.perf_counter()
        answer = self._function(seen)
        if isinstance(answer, tuple) and not all(map(np.isscalar, answer)):
            raise InputError("the policy returned a tuple; return the action alone, as in [0]")
        action = np.array(answer)  # a copy, since the function may use its array again
        self.seconds += time.perf_counter() - began
        if action.dtype.kind not in "biuf":
            raise InputError(f"the policy returned {answer!r:.60}, which is not an action")
        if action.shape == shape:
            return action
        if action.squeeze().shape != tuple(size for size in shape if size != 1):
            raise InputError(f"the policy returned an action of shape {action.shape}, not {shape}")
        return action.reshape(shape)


class FunctionPolicy(PythonPolicy):
    function: Function = eqx.field(static=True)

    @property
    def side_by_side(self) -> bool:
        return self.function.batched or self.function.stateless

    def start_episodes(self) -> None:
        self.function.start_episodes()

    def play(self, obs: Obs) -> np.ndarray:
        return self.function.play(obs)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        shape = jax.eval_shape(lambda: self.function.spec.actions.idle(len(obs.own)))
        return None, jax.pure_callback(self.function.probe, shape, obs, vmap_method="broadcast_all")
