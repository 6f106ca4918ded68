import jax
import jax.numpy as jnp
import numpy as np

from shiftbench import make_task
from shiftbench.agents.mfrl import mean_action
from tests.randomness import KEY


def test_mean_action_is_the_mean_of_the_neighbours_one_hots_however_far():
    task = make_task("target", n_agents=4)
    starts = jnp.array([[0.0, 0], [0.5, 0], [2, 0], [90, 0]])

    @jax.jit
    def after(actions):
        return mean_action(
            task.observe(task.step(KEY, task.arrange(starts, starts), actions)[0]), 5
        )

    np.testing.assert_allclose(
        after(jnp.array([4, 1, 1, 3]))[0], [0, 2 / 3, 0, 1 / 3, 0], atol=1e-6
    )
