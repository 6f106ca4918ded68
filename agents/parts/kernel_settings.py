"""The kernel actor-critics' settings for each task: those that were tuned, and the paper's."""

from typing import Any

TUNED: dict[str, dict[str, Any]] = {
    "pendulum": {
        "envs": 12,
        "rollout": 80,
        "restart_after": 80,
        "capacity": 256,
        "refresh_every": 1,
        "gamma": 0.983,
        "gae_lambda": 0.944,
        "kernel_variance": 0.92,
        "actor_stretch": 0.59,
        "ald_tolerance": 0.0051,
        "first_variance": 0.16,
        "last_variance": 0.07,
        "first_kl": 0.042,
        "last_kl": 0.00082,
        "actor_ridge": 0.0023,
        "critic_ridge": 3e-05,
    },
    "lqr": {
        "envs": 16,
        "rollout": 100,
        "restart_below": -16.0,
        "reward_knee": 1.4,
        "capacity": 192,
        "gamma": 0.988,
        "gae_lambda": 0.89,
        "width": 1.5,
        "actor_stretch": 4.8,
        "variance_floor": 0.012,
        "moments_rate": 0.017,
        "ald_tolerance": 0.0021,
        "first_variance": 0.079,
        "last_variance": 0.026,
        "first_kl": 0.018,
        "last_kl": 0.00014,
        "actor_ridge": 0.00025,
        "critic_ridge": 3.9e-05,
        "weight_floor": 0.52,
    },
    "walker": {
        "capacity": 1024,
        "refresh_every": 5,
        "candidates": 512,
        "first_variance": 0.25,
        "last_variance": 0.05,
        "last_kl": 0.03,
        "width": 0.35,
        "actor_stretch": 1.5,
        "reward_knee": 10.0,
        "actor_ridge": 0.0005,
    },
    "ant": {
        "capacity": 1024,
        "refresh_every": 5,
        "candidates": 512,
        "width": 1.0,
        "first_variance": 0.1,
        "last_variance": 0.03,
        "last_kl": 0.05,
        "explained": 16,
    },
}

TUNED_MONTE_CARLO: dict[str, dict[str, Any]] = {
    "pendulum": {
        "envs": 25,
        "actor_stretch": 1.0,
        "gamma": 0.974,
        "kernel_variance": 1.0,
        "ald_tolerance": 0.0069,
        "first_variance": 0.37,
        "last_variance": 0.053,
        "first_kl": 0.058,
        "last_kl": 0.017,
        "actor_ridge": 0.028,
    }
}
"""Where `rkhs-ac` differs from those."""

# Tables 6 to 8, with one episode's steps to an update. Pendulum's variances and step are
# divided by 4, because its actions are bounded by 2.
PAPER: dict[str, Any] = {
    "envs": 1,
    "rollout": 200,
    "gamma": 0.99,
    "refresh_every": 1,
    "gae_lambda": 0.0,
    "critic_sweeps": 1,
    "weight_rate": 1.0,
    "actor_stretch": 1.0,
    "restart_after": None,
    "restart_below": None,
    "reward_knee": None,
    "capacity": 384,
    "kernel_variance": 0.8,
    "first_variance": 0.0875,
    "last_variance": 0.0625,
    "critic_rate": 0.01,
    "actor_rate": 0.25,
}
PAPER_BY_TASK: dict[str, dict[str, Any]] = {
    "walker": {
        "capacity": 1024,
        "kernel_variance": 3.0,
        "first_variance": 0.9,
        "last_variance": 0.4,
        "critic_rate": 0.005,
        "actor_rate": 0.08,
    },
    "ant": {
        "capacity": 4096,
        "kernel_variance": 10.0,
        "first_variance": 1.0,
        "last_variance": 0.3,
        "critic_rate": 0.05,
        "actor_rate": 0.25,
    },
}
