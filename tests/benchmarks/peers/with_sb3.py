"""Stable-Baselines3's SAC and PPO, with the settings of RL Baselines3 Zoo or with borrowed ones."""

from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch.nn import ReLU

from shiftbench import make_task

from .finish import Stopwatch

ZOO = {
    ("pendulum", "sac"): {"learning_rate": 1e-3},
    ("pendulum", "ppo"): {
        "n_envs": 4,
        "n_steps": 1024,
        "gamma": 0.9,
        "learning_rate": 1e-3,
        "use_sde": True,
        "sde_sample_freq": 4,
    },
    ("walker", "ppo"): {
        "n_envs": 32,
        "n_steps": 2048,
        "gamma": 0.999,
        "clip_range": 0.18,
        "normalise": True,
    },
}


# From the tuning of rejax's PPO on Pendulum, and of ours on Walker.
BORROWED = {
    ("pendulum", "ppo"): {
        "n_envs": 16,
        "n_steps": 64,
        "batch_size": 256,
        "learning_rate": 0.0037,
        "gamma": 0.96,
        "gae_lambda": 0.8,
        "ent_coef": 0.01,
        "policy_kwargs": {"activation_fn": ReLU},
        "normalise": True,
    },
    ("walker", "ppo"): {
        "n_envs": 16,
        "n_steps": 125,
        "batch_size": 125,
        "learning_rate": 0.0007,
        "gamma": 0.985,
        "ent_coef": 0.008,
        "policy_kwargs": {"log_std_init": -0.5},
        "normalise": True,
    },
}


class Referee(BaseCallback):
    def __init__(self, watch):
        super().__init__()
        self.watch, self.done = watch, False

    def _on_rollout_start(self):
        self.done = self.watch.finished(self.model.num_timesteps, lambda: self.act)

    def _on_step(self):
        return not self.done

    def act(self, obs):
        if normaliser := self.model.get_vec_normalize_env():
            obs = normaliser.normalize_obs(obs)
        return self.model.predict(obs, deterministic=True)[0]


def learn(seed, goal, name, borrowed=False):
    settings = dict((BORROWED if borrowed else ZOO)[goal.task, name])
    identifier = "Pendulum-v1" if goal.task == "pendulum" else make_task(goal.task).gymnasium_id
    watch = Stopwatch(goal)
    envs = make_vec_env(identifier, settings.pop("n_envs", 1), seed)
    if settings.pop("normalise", False):
        envs = VecNormalize(envs, gamma=settings["gamma"])
    model = {"ppo": PPO, "sac": SAC}[name]("MlpPolicy", envs, seed=seed, device="cpu", **settings)
    starting = watch.elapsed()
    model.learn(10**9, Referee(watch))
    return watch.result(starting)
