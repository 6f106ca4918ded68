"""rejax's PPO and SAC, on gymnax's Pendulum."""

import equinox as eqx
import jax
import jax.numpy as jnp
import rejax

from shiftbench import Policy

from .finish import Stopwatch

SETTINGS = {"ppo": {}, "sac": {}}


class Mode(Policy):
    """rejax's own `act` samples, but every policy is scored by its most likely action."""

    actor: object = eqx.field(static=True)
    parameters: dict
    moments: object

    def act(self, key, memory, obs):
        seen = obs.own
        if self.moments is not None:
            seen = (seen - self.moments.mean) / jnp.sqrt(self.moments.var + 1e-8)
        mode = self.actor.apply(self.parameters, seen, method="_action_dist").mode()
        squashed = isinstance(self.actor, rejax.networks.SquashedGaussianPolicy)
        return None, self.actor.action_scale * jnp.tanh(mode) if squashed else mode


def learn(goal, seed, name):
    watch = Stopwatch(goal)
    algorithm = rejax.get_algo(name).create(env="Pendulum-v1", **SETTINGS[name])
    state = jax.jit(lambda key: begin(algorithm, key))(jax.random.PRNGKey(seed))
    program = (
        jax.jit(advance, static_argnums=2, donate_argnums=1)
        .lower(algorithm, state, goal.every)
        .compile()
    )
    return train(watch, lambda state: program(algorithm, state), algorithm, state)


def begin(algorithm, key):
    """The reward's moments start as integers, and a compiled program needs one type for them."""
    state = algorithm.init_state(key)
    return state.replace(rew_rms_state=jax.tree.map(jnp.float32, state.rew_rms_state))


def advance(algorithm, state, steps):
    size = algorithm.num_envs * getattr(algorithm, "num_steps", 1)
    return jax.lax.fori_loop(
        0, -(-steps // size), lambda _, at: algorithm.train_iteration(at), state
    )


def train(watch, program, algorithm, state):
    def policy():
        moments = state.obs_rms_state if algorithm.normalize_observations else None
        return Mode(algorithm.actor, state.actor_ts.params, moments)

    starting = watch.elapsed()
    while not watch.finished(int(state.global_step), policy):
        state = jax.block_until_ready(program(state))
    return watch.result(starting)
