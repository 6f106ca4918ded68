"""The checks that need a GPU. It exits with 1 if any fails, and with 2 if there is no GPU."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import shiftbench
from shiftbench.suite.report.gate.output import summary
from shiftbench.suite.runs.devices import Devices

from .peers import referee
from .peers.races import stepping

TESTS = Path(__file__).parents[1]


def tests_pass(rehearsal):
    chosen = TESTS / "suite/tasks/test_pendulum.py" if rehearsal else TESTS
    options = ["-q", "--numprocesses", "auto", "--maxprocesses", "8", "--dist", "loadgroup"]
    return not subprocess.run([sys.executable, "-m", "pytest", *options, chosen]).returncode


def scores_agree_with_a_cpus(rehearsal):
    """The gate is one-sided, so each side takes a turn as the baseline."""
    with TemporaryDirectory() as folder:
        tasks = ["pendulum"] * rehearsal
        here = shiftbench.run(TESTS / "gate/scenario.toml", folder, tasks=tasks)
        cpu = shiftbench.load(TESTS / "gate/baseline.csv")
        verdicts = [shiftbench.check(*pair, partial=True) for pair in ((here, cpu), (cpu, here))]
    print(*map(summary, verdicts), sep="\n")
    return all(verdict.passed for verdict in verdicts)


def stepping_is_three_times_jaxmarls(rehearsal):
    sizes = [(16, 8)] if rehearsal else [(64, 1024), (256, 256)]
    return referee.run([stepping(n_agents, envs, 3) for n_agents, envs in sizes])


def skarl_trains_at_the_papers_scale(rehearsal):
    task = {"name": "target", "n_agents": 64, "steps": 1600 if rehearsal else 2_000_000}
    return _trains_within(180, task, "skarl", 2 if rehearsal else 5)


def rsa2c_trains_256_seeds(rehearsal):
    return _trains_within(30, {"name": "pendulum"}, "rsa2c-kme", 2 if rehearsal else 256)


def _trains_within(limit, task, agent, seeds):
    """Training and its compilation, summed over the seeds, which share both."""
    changes = {"tasks": task, "agents": {"name": agent}, "deploy": {"episodes": 1}}
    with TemporaryDirectory() as folder:
        began = time.perf_counter()
        overrides = changes | {"seeds": list(range(100, 100 + seeds))}
        rows = shiftbench.run("single", folder, overrides=overrides, jobs=1).rows
    training, compiling = rows.train_seconds.sum(), rows.compile_seconds.sum()
    print(
        f"{agent}: {training:.1f} s of training and {compiling:.1f} s of compiling, of {limit} s "
        f"allowed. The whole command took {time.perf_counter() - began:.1f} s."
    )
    return (rows.status == "ok").all() and training + compiling < limit


CHECKS = {
    "tests": tests_pass,
    "scores": scores_agree_with_a_cpus,
    "stepping": stepping_is_three_times_jaxmarls,
    "skarl": skarl_trains_at_the_papers_scale,
    "rsa2c": rsa2c_trains_256_seeds,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CHECKS)
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, on any device")
    arguments = parser.parse_args()
    if not (arguments.rehearse or Devices.here().gpus):
        parser.error("JAX finds no GPU")
    passed = {name: CHECKS[name](arguments.rehearse) for name in arguments.only or CHECKS}
    print(*(f"{name}: {'passed' if ok else 'FAILED'}" for name, ok in passed.items()), sep="\n")
    raise SystemExit(not all(passed.values()))
