import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench.suite.tasks.swarm.physics import Bodies


@pytest.mark.parametrize(("acceleration", "max_speed"), [(2.0, None), (5.0, 0.65)])
def test_a_trajectory_with_contacts_equals_jaxmarls(acceleration, max_speed):
    from jaxmarl.environments.mpe.simple import SimpleMPE

    n, random, key = 6, np.random.default_rng(0), jax.random.key(0)
    names = [f"agent_{i}" for i in range(n)]
    with jax.enable_x64():
        oracle = SimpleMPE(
            num_agents=n,
            agents=names,
            collide=jnp.arange(n + 1) < n,
            accel=jnp.full(n, acceleration),
            max_speed=jnp.full(n + 1, max_speed or -1.0),
        )
        _, world = jax.jit(oracle.reset)(key)
        world = world.replace(p_pos=0.4 * world.p_pos)
        bodies, contacts = jax.jit(Bodies.at_rest)(world.p_pos[:n]), 0
        step = jax.jit(lambda bodies, action: bodies.step(action, acceleration, max_speed))
        oracle_step = jax.jit(oracle.step_env)
        for _ in range(40):
            action = random.integers(5, size=n).astype(np.int32)
            _, world, *_ = oracle_step(key, world, dict(zip(names, action, strict=True)))
            bodies = step(bodies, action)
            contacts += bodies.surroundings.contacts.sum()
            np.testing.assert_allclose(bodies.position, world.p_pos[:n], atol=1e-5)
            np.testing.assert_allclose(bodies.velocity, world.p_vel[:n], atol=1e-5)
    assert contacts > 10
