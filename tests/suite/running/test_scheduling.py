"""Which runs train together, and on which worker."""

import equinox as eqx
import jax

from shiftbench import make_task
from shiftbench.agents.ppo import Ppo
from shiftbench.suite.engine.divergence import DivergedError
from shiftbench.suite.engine.training import train_together
from shiftbench.suite.runs.devices import Devices
from shiftbench.suite.runs.pool import WorkQueue
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.shifts.selection import Shifts


class Fragile(Ppo):
    def update(self, key, state, rollout, progress):
        state, metrics = super().update(key, state, rollout, progress)
        return state, metrics | {"luck": jax.numpy.log(jax.random.uniform(key) - 0.5)}


def test_seeds_train_together_as_they_do_alone_and_diverge_alone():
    job = make_task("pendulum"), Shifts(), Fragile(envs=2, rollout=8, hidden=4, epochs=1)
    together = train_together(*job, range(6), 16)
    assert {isinstance(each, DivergedError) for each in together} == {True, False}
    for seed, found in enumerate(together):
        (alone,) = train_together(*job, [seed], 16)
        assert type(found) is type(alone)
        if not isinstance(alone, DivergedError):
            assert eqx.tree_equal(found.policy, alone.policy, atol=1e-3)
            assert found.cost.seeds_together == 6


def test_gpu_batches_fit_in_memory_and_each_gpu_gets_a_worker(scenario, tmp_path):
    text = 'seeds = 10\n[[tasks]]\nname = "pendulum"\n[[agents]]\nname = "sac"\nbuffer = 1e7'
    entries, devices = plan(scenario(text)), Devices(("2", "5"), gpu_bytes=2 * 10**9)
    # Its replay takes 10^7 x 24 bytes, so four fit in half of the memory, and two if it is shared.
    assert sorted(map(len, devices.batches(entries, tmp_path, jobs=2))) == [3, 3, 4]
    assert max(map(len, devices.batches(entries, tmp_path, jobs=4))) == 2
    assert [each["CUDA_VISIBLE_DEVICES"] for each in devices.environments(3)] == ["2", "5", "2"]
    assert len(Devices().batches(entries, tmp_path, jobs=2)) == 10


def test_workers_start_on_different_configurations_and_keep_to_them():
    agents = [{"name": name} for name in ("ppo", "sac", "zero")]
    backlog = WorkQueue([[entry] for entry in plan("single", {"seeds": 2, "agents": agents})])
    first, second = backlog.take(None), backlog.take(None)
    taken = [first, second, backlog.take(second), backlog.take(second), backlog.take(first)]
    assert [order.batch[0].label for order in taken] == ["ppo", "sac", "sac", "zero", "ppo"]
