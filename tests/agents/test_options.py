"""No option is accepted and then ignored."""

import hashlib
import re
from functools import cache
from typing import Literal, get_args, get_origin

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from jax.interpreters.partial_eval import dce_jaxpr

from shiftbench import make_task
from shiftbench.suite.core.agent import Learner
from shiftbench.suite.engine.iteration_cost import blank_iteration
from shiftbench.suite.plugins.catalogue import agent_class, installed
from tests.randomness import KEY

LEARNERS = [name for name in installed("agent") if issubclass(agent_class(name), Learner)]

# Settings under which an option comes into play.
CONTEXT = {("skarl", "mixer_hidden"): {"mixer": "qmix"}}
# Settings that make a learner quicker to trace.
SMALL = {"skarl": {"kernels": "gaussian"}}
OTHER_VALUE = {"kernels": "laplacian", "nodes": 1, "restart_after": 7, "updates_per_step": 0.5}


def own_options():
    """Each option once, on the first learner that has it from the same class."""
    found = {}
    for name in LEARNERS:
        kind = agent_class(name)
        for option in kind.model_fields:
            home = next(c for c in kind.__mro__ if option in vars(c).get("__annotations__", ()))
            found.setdefault((home, option), (name, option))
    return list(found.values())


def other_value(option, field):
    if option in OTHER_VALUE:
        return OTHER_VALUE[option]
    if get_origin(field.annotation) is Literal:
        return get_args(field.annotation)[
            1 if field.default == get_args(field.annotation)[0] else 0
        ]
    if isinstance(field.default, bool):
        return not field.default
    return field.default * 2 if isinstance(field.default, int) else (field.default or 1) / 2


TASKS = make_task("target", n_agents=2), make_task("walker")
BLANKS = {}


def blank_inputs(agent, task):
    """The shapes of an observation and a rollout, traced once for each class and rollout shape."""
    key = type(agent), agent.rollout_shape(task.spec)
    if key not in BLANKS:
        _, actors, _, rollout = blank_iteration(task, agent)
        BLANKS[key] = actors.episodes.obs, rollout
    return BLANKS[key]


@cache
def program(agent):
    """A digest of all that the agent computes and uses. Tracing it is far quicker than running."""
    task = next(task for task in TASKS if agent.misfit(task.spec) is None)

    def iteration(key, obs, rollout, progress):
        state = agent.init(key, task.spec)
        first = jax.tree.map(lambda field: field[0], obs)
        acting = (
            agent.explore(key, state, None, first),
            agent.gives_up(progress, rollout.reward[0, 0]),
        )
        return acting, agent.update(key, state, rollout, progress)

    traced = eqx.filter_make_jaxpr(iteration)(KEY, *blank_inputs(agent, task), jnp.zeros(()))[0]
    live, _ = dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))
    text = re.sub(r"0x[0-9a-f]+", "", str(live))
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(("name", "option"), own_options())
def test_every_option_changes_the_computation(name, option):
    kind, context = agent_class(name), SMALL.get(name, {}) | CONTEXT.get((name, option), {})
    changed = kind.parse(context | {option: other_value(option, kind.model_fields[option])})
    assert program(changed) != program(kind.parse(context))


@pytest.mark.parametrize("name", ["skarl", "rsa2c-cme", "sac", "mappo"])
def test_the_same_options_give_the_same_digest(name):
    agent = agent_class(name).parse(SMALL.get(name, {}))
    assert program.__wrapped__(agent) == program(agent)
