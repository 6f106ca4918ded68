"""Compile time, peak memory and the start of the command."""

import subprocess
import sys

import equinox as eqx
import jax
from jax.experimental.compilation_cache import compilation_cache

from shiftbench import make_task
from shiftbench.suite.engine import compilation
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.training import train
from shiftbench.suite.shifts.selection import Shifts

from .agents import learner
from .programs import key


class ColdCompile:
    """A first iteration of training, with every cache empty or off."""

    params = (["skarl", "rsa2c-kme"],)
    param_names = ("agent",)
    number, repeat, rounds, warmup_time, timeout = 1, 4, 1, 0, 300

    def setup(self, name):
        _use_the_cache(False)
        jax.clear_caches()
        compilation._programs.clear()

    def time_training(self, name):
        task, agent = learner(name)
        return train(task, Shifts(), agent, 0, 1).cost.compile_seconds

    def teardown(self, name):
        _use_the_cache(True)


def _use_the_cache(enabled):
    jax.config.update("jax_enable_compilation_cache", enabled)
    compilation_cache.reset_cache()


class Memory:
    timeout = 300

    def peakmem_training_sac(self):
        task, agent = learner("sac")
        return train(task, Shifts(), agent, 0, 1).curve["critic_loss"]

    def peakmem_deploying_skarl_on_4096(self):
        task, agent = learner("skarl")
        policy = eqx.filter_jit(lambda: agent.policy(agent.init(key(), task.spec)))()
        return deploy(policy, make_task("target", n_agents=4096), Shifts(), 0, 1).episodes["return"]


class Command:
    params = (["--help", "list"],)
    param_names = ("argument",)

    def time_start(self, argument):
        command = [sys.executable, "-c", "from shiftbench.suite.cli import app; app()", argument]
        return len(subprocess.run(command, capture_output=True, check=True).stdout)
