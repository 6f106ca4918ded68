"""Puts a Stable-Baselines3 model through the robustness conditions."""

from stable_baselines3 import SAC

import shiftbench

model = SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=100).learn(10_000)

results = shiftbench.evaluate(
    lambda obs: model.predict(obs, deterministic=True)[0],
    "pendulum",
    "results/robustness",
    label="SB3 SAC",
    scenario="robustness-control",
    batched=True,
    seed=100,
    steps=10_000,
)
print(results.rows[["shift", "return"]])
