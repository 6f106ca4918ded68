"""What asv times. `test_workloads.py` gives the same classes to pytest-benchmark."""

import jax

from shiftbench import make_task


class SwarmSteps:
    """Ten steps of random actions, with observations and rewards, for about 10,000 agents."""

    params = (["target", "coverage"], [16, 1000])
    param_names = ("task", "n_agents")

    def setup(self, name, n_agents):
        task = make_task(name, n_agents=n_agents)

        def advance(state, key):
            state, outcome = task.step(key, state, jax.random.randint(key, (n_agents,), 0, 5))
            return state, (task.observe(state), outcome.reward)

        def episode(key):
            return jax.lax.scan(advance, task.reset(key), jax.random.split(key, 10))[1]

        self.keys = jax.random.split(jax.random.key(0, impl="philox4x32"), 10_000 // n_agents)
        self.program = jax.jit(jax.vmap(episode)).lower(self.keys).compile()

    def time_steps(self, name, n_agents):
        return jax.block_until_ready(self.program(self.keys))
