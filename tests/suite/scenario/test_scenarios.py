"""Scenario files, through to the entries that they plan. Nothing here trains."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftbench import InputError
from shiftbench.suite.plugins.catalogue import builtin_scenarios
from shiftbench.suite.scenario.overrides import parse_assignment
from shiftbench.suite.scenario.planning import plan

TASK = '[[tasks]]\nname = "target"\n'
AGENT = '[[agents]]\nname = "skarl"\n'
BASE = TASK + AGENT


def deployed(entry):
    return [(each.n_agents, each.shifts.get("obs_noise_var", 0)) for each in entry.conditions]


@pytest.mark.parametrize("name", builtin_scenarios())
def test_builtin_scenarios_are_valid_and_use_published_seeds(name):
    seeds = {entry.seed for entry in plan(name)}
    assert seeds == {0, 1, 2, 3, 4} if name == "calibration" else min(seeds) >= 100


def test_sweeps_multiply_and_name_the_labels(scenario):
    entries = plan(
        scenario(f"""
        seeds = 2
        {TASK}sweep.n_agents = [4, 16]
        {AGENT}hidden = 32
        sweep.anchors = [8, 32]
        [[agents]]
        name = "vdn"
        label = "Wide"
        hidden = 128
        """)
    )
    labels = ["skarl anchors=8 hidden=32", "skarl anchors=32 hidden=32", "Wide"]
    expected = {(label, n, seed) for label in labels for n in (4, 16) for seed in (0, 1)}
    assert {(entry.label, entry.train_n, entry.seed) for entry in entries} == expected
    assert len({entry.run for entry in entries}) == len(entries) == 12


def test_one_deploy_table_is_a_product_and_several_are_a_union(scenario):
    sizes, noise = "sweep.n_agents = [16, 64]\n", "sweep.obs_noise_var = [0, 0.01]\n"
    product = plan(scenario(f"{BASE}[deploy]\n{sizes}{noise}"))[0]
    union = plan(scenario(f"{BASE}[[deploy]]\n{sizes}[[deploy]]\n{noise}"))[0]
    assert deployed(product) == [(16, 0), (16, 0.01), (64, 0), (64, 0.01)]
    assert deployed(union) == [(16, 0), (64, 0), (16, 0.01)]


def test_a_training_shift_stays_in_deployment_unless_that_sets_it(scenario):
    text = (
        f"{TASK}obs_noise_var = 0.5\n{AGENT}[[deploy]]\nn_agents = 4\n[[deploy]]\nobs_noise_var = 0"
    )
    assert deployed(plan(scenario(text))[0]) == [(16, 0.5), (4, 0.5), (16, 0)]


def test_the_nearest_budget_wins_and_references_have_none(scenario):
    entries = plan(
        scenario(f"""
        seeds = 1
        steps = 1000
        {TASK}steps = 2000
        [[tasks]]
        name = "move"
        {AGENT}
        [[agents]]
        name = "vdn"
        steps = 3000
        [[agents]]
        name = "zero"
        """)
    )
    assert [entry.config.steps for entry in entries] == [2000, 1000, 3000, 3000, None, None]


def test_agents_and_deploy_keys_go_to_the_tasks_that_they_fit(scenario):
    both = f'{BASE}[[tasks]]\nname = "pendulum"\n[[agents]]\nname = "rsa2c-kme"\n'
    entries = plan(scenario(f"seeds = 1\n{both}[deploy]\nn_agents = 4"))
    assert [(e.label, e.config.task, deployed(e)) for e in entries] == [
        ("skarl", "target", [(16, 0), (4, 0)]),
        ("rsa2c-kme", "pendulum", [(1, 0)]),
    ]


def test_a_run_is_named_by_what_it_does_not_by_how_it_was_written(scenario):
    plain = plan(scenario(f"seeds = [5]\n{BASE}"))[0]
    other = f'[[agents]]\nname = "vdn"\n{AGENT}label = "Mine"\ngradient = "rkhs"\n'
    crowded = plan(scenario(f"seeds = [4, 5]\nsteps = 160000\n{TASK}n_agents = 16\n{other}"))
    assert crowded[-1].run == plain.run


def test_options_go_over_the_preset(scenario):
    options = plan(scenario(f'{BASE}preset = "paper"\nanchors = 5'))[0].config.agent_options
    assert (options["tikhonov"], options["kernel_rate"], options["anchors"]) == (0.5, 7e-5, 5)


def test_a_file_as_people_save_and_type_it_plans_the_same(scenario, tmp_path):
    clean = plan(scenario(f"steps = 2_000_000\n{BASE}anchors = 8"))
    typed = f"steps = 2e6\n{BASE}anchors = 8.0".replace("skarl", "SKARL").replace("tar", "Tar")
    path = tmp_path / "études" / "study.toml"
    path.parent.mkdir()
    path.write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    assert plan(path) == clean


def test_false_turns_off_a_tuned_option(scenario):
    text = '[[tasks]]\nname = "pendulum"\n[[agents]]\nname = "ppo"\n'
    tuned, off = (plan(scenario(text + more))[0] for more in ("", "restart_after = false"))
    assert tuned.config.agent_options["restart_after"] == 80
    assert off.config.agent_options["restart_after"] is None


def test_overrides(scenario):
    path = scenario(f'{BASE}sweep.anchors = [1, 2]\n[[agents]]\nname = "vdn"')
    assignments = [
        "seeds=[7]",
        "steps=1e3",
        "agents.skarl.anchors=4",
        "agents.skarl.landmarks=herding",
        "deploy.sweep.n_agents=[2, 3]",
    ]
    skarl, vdn = plan(path, dict(map(parse_assignment, assignments)))
    assert (skarl.label, vdn.label) == ("skarl anchors=4 landmarks=herding", "vdn")
    assert (vdn.seed, vdn.config.steps, deployed(vdn)) == (7, 1000, [(16, 0), (2, 0), (3, 0)])


@pytest.mark.parametrize(
    ("text", "fragments"),
    [
        (f"seed = 3\n{BASE}", ["'seed'", "did you mean 'seeds'"]),
        (BASE.replace("skarl", "skral"), ["[[agents]] 1", "'skral'", "did you mean 'skarl'"]),
        (BASE.replace("target", "traget"), ["'traget'", "did you mean 'target'"]),
        (BASE.replace("[[agents]]", "[[agent]]"), ["'agent'", "did you mean 'agents'"]),
        (f'{TASK}[[agents]]\nnmae = "skarl"', ["'nmae'", "did you mean 'name'"]),
        (f"{BASE}anchor = 3", ["'anchor'", "did you mean 'anchors'"]),
        (f"{BASE}sweep.anchor = [3]", ["'anchor'", "did you mean 'anchors'"]),
        (f"{BASE}swep.anchors = [3]", ["'swep'", "did you mean 'sweep'"]),
        (f'{BASE}lable = "A"', ["'lable'", "did you mean 'label'"]),
        (f"{TASK}n_agent = 3\n{AGENT}", ["'n_agent'", "did you mean 'n_agents'"]),
        (f"{BASE}[deploy]\nepisode = 3", ["'episode'", "did you mean 'episodes'"]),
        (f"{BASE}[deploy]\nobs_noise = 1", ["'obs_noise'", "did you mean 'obs_noise_var'"]),
        (f'{BASE}[deploy]\nsplit = "valid"', ["'valid'", "did you mean 'validation'"]),
        (f'{BASE}landmarks = "k-means"', ["'k-means'", "did you mean 'kmeans'"]),
        (f'{BASE}kernels = "gausian"', ["'gausian'", "did you mean 'gaussian'"]),
        (f'{BASE}preset = "papers"', ["'papers'", "did you mean 'paper'"]),
        (f'{BASE}tasks = "traget"', ["'traget'", "did you mean 'target'"]),
        (f'{BASE}kernels = "polynomial:1.5"', ["positive whole number"]),
        (f'{BASE}kernels = "sigmoid"', ["not positive definite", 'gradient = "euclidean"']),
        (f"{BASE}anchors = 0", ["anchors = 0", "greater than or equal to 1"]),
        (f"{BASE}anchors = true", ["anchors = True", "integer"]),
        (f"{BASE}anchors = [1, 2]", ["anchors = ", "sweep.anchors"]),
        (f"{BASE}learning_rate = nan", ["learning_rate", "finite"]),
        (f"{BASE}sweep.anchors = []", ["sweep.anchors", "one or more"]),
        (f"{BASE}anchors = 1\nsweep.anchors = [2]", ["both set and swept"]),
        (f"{BASE}[deploy]\nobs_noise_var = -1", ["obs_noise_var = -1"]),
        (f"{BASE}[deploy]\nn_agents = 1e7", ["n_agents", "100000"]),
        (f"seeds = 1e6\n{BASE}sweep.anchors = [1, 2]", ["2,000,000", "more than 1,000,000 runs"]),
        (
            f"{BASE}[deploy]\nsweep = {{obs_delay = {[*range(101)]}, obs_bias = {[*range(100)]}}}",
            ["more than 10,000 conditions"],
        ),
        (f"seeds = [1, 1]\n{BASE}", ["seed 1 is repeated"]),
        (f"steps = 0\n{BASE}", ["steps = 0"]),
        (BASE + AGENT, ["[[agents]] 2", "'skarl' is repeated"]),
        (BASE.replace("target", "pendulum"), ["skarl cannot run on pendulum", "discrete"]),
        (f'{BASE}[[tasks]]\nname = "pendulum"', ["none of the agents", "pendulum"]),
        (TASK, ["'agents' is missing"]),
        (f'agents = ["skarl"]\n{TASK}', ["must be a table"]),
        ("seeds = [1", ["not valid TOML"]),
        (f"{BASE}anchors =\u00a08", ["line 5", r"'anchors =\xa08'"]),
    ],
)
def test_bad_input_is_named_on_one_line(scenario, text, fragments):
    with pytest.raises(InputError) as raised:
        plan(scenario(text))
    message = str(raised.value)
    assert "\n" not in message
    assert all(fragment in message for fragment in ["study.toml", *fragments]), message


ANYTHING = st.recursive(
    st.booleans() | st.integers(-2, 5) | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
    max_leaves=3,
)
KEYS = """seeds steps tasks agents deploy tasks.name tasks.n_agents tasks.sweep tasks.arena
tasks.sweep.steps agents.label agents.tasks agents.preset agents.kernels agents.sweep.anchors
agents.sweep.name deploy.episodes deploy.split deploy.obs_noise_var deploy.sweep.n_agents
tasks.mass_scale tasks.distractors tasks.density deploy.attack deploy.attack_eps deploy.obs_delay
deploy.sweep.mass_scale deploy.tasks agents.name"""


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(KEYS.split()), ANYTHING, min_size=1, max_size=2))
def test_any_value_either_plans_or_is_refused_cleanly(overrides):
    try:
        assert plan("smoke", overrides)
    except InputError as error:
        assert str(error).startswith("smoke: ")


@settings(max_examples=300)
@given(
    at=st.integers(0, 400),
    removed=st.integers(0, 12),
    typed=st.binary(max_size=3) | st.sampled_from([b"[", b"=", b'"', b"\n", b".py:", b"-", b"0"]),
)
def test_any_edit_to_a_file_either_plans_or_is_refused_cleanly(
    tmp_path_factory, at, removed, typed
):
    text, path = (
        builtin_scenarios()["smoke"].read_bytes(),
        tmp_path_factory.getbasetemp() / "edited.toml",
    )
    path.write_bytes(text[:at] + typed + text[at + removed :])
    try:
        assert plan(path)
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
