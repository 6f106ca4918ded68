"""rejax's PPO and SAC, on gymnax's Pendulum."""

import equinox as eqx
import jax
import jax.numpy as jnp
import rejax

from shiftbench import Policy

from .finish import Stopwatch

# The quickest to the goal of 75 trials each, on validation episodes with seeds 0 to 2.
SETTINGS = {
    "ppo": {
        "learning_rate": 0.0037,
        "gamma": 0.9612,
        "gae_lambda": 0.797,
        "clip_eps": 0.21,
        "ent_coef": 0.15,
        "max_grad_norm": 0.23,
        "normalize_rewards": True,
        "num_envs": 16,
        "num_steps": 64,
        "num_minibatches": 4,
        "num_epochs": 10,
        "agent_kwargs": {"activation": "relu"},
        "normalize_observations": True,
    },
    "sac": {
        "learning_rate": 0.038,
        "gamma": 0.9809,
        "polyak": 0.8514,
        "normalize_rewards": False,
        "num_envs": 16,
        "num_epochs": 1,
        "batch_size": 128,
        "fill_buffer": 1000,
        "buffer_size": 8192,
    },
}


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


def learn(seed, goal, name):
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
