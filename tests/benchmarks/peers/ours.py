"""shiftbench's entries, with its defaults unless a setting is named."""

from shiftbench import make_task
from shiftbench.suite.engine.training import TrainingLoop
from shiftbench.suite.plugins.catalogue import agent_class
from shiftbench.suite.scenario.planning import configure
from shiftbench.suite.shifts.selection import Shifts

from .finish import Stopwatch

# Tuned as rejax's settings were: for the time to the goal, and not for the final score.
SPRINT = {
    "ppo": {
        "learning_rate": 0.0091,
        "gamma": 0.9964,
        "gae_lambda": 0.6724,
        "clip": 0.44,
        "entropy": 0.023,
        "restart_after": 29,
        "activation": "relu",
        "first_deviation": 0.8,
        "envs": 32,
        "rollout": 32,
        "minibatches": 8,
        "epochs": 8,
    },
    "sac": {
        "learning_rate": 0.032,
        "gamma": 0.9993,
        "tau": 0.071,
        "entropy_target": -2.3,
        "lookahead": 3,
        "envs": 16,
        "updates_per_step": 0.0625,
        "batch": 128,
    },
}


def learn(seed, goal, name, setting=None):
    task = make_task(goal.task, **({"train_in": "envpool"} if setting == "envpool" else {}))
    options = SPRINT[name] if setting == "sprint" else {}
    agent = configure(agent_class(name), goal.task, None, options)
    watch = Stopwatch(goal)
    training = TrainingLoop(task, Shifts(), agent, [seed], task.default_steps)
    for taken in training.chunks():
        if watch.finished(taken, lambda: training.policies()[0]):
            break
    return watch.result(watch.seconds - training.compiler.run_seconds)
