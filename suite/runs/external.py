"""`evaluate`: scores a policy that was trained elsewhere, and stores its rows."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from shiftbench.suite.core.errors import InputError, unknown, within
from shiftbench.suite.core.jax_settings import FLOAT32, JaxSettings
from shiftbench.suite.core.settings import digest
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.divergence import DivergedError
from shiftbench.suite.engine.functions import Function, FunctionPolicy
from shiftbench.suite.engine.machine import this_machine
from shiftbench.suite.runs import measure_references
from shiftbench.suite.runs.calibrating import stored_ladders
from shiftbench.suite.runs.external_ladders import with_ladders_ready
from shiftbench.suite.runs.file_reads import with_files_read
from shiftbench.suite.runs.runner import conclude
from shiftbench.suite.scenario.building import rebuild_task
from shiftbench.suite.scenario.conditions import TrainingSetting, training_settings
from shiftbench.suite.scenario.ladders import StoredLadders
from shiftbench.suite.scenario.planning import first_entry, run_name
from shiftbench.suite.scenario.reading import for_policy
from shiftbench.suite.scenario.schema import Scenario, TopLevel
from shiftbench.suite.store.folder import Folder, write_record
from shiftbench.suite.store.records import (
    EXTERNAL,
    Condition,
    Deployment,
    Entry,
    Failure,
    Run,
    RunConfig,
)

if TYPE_CHECKING:
    from shiftbench.suite.report.results import Results

log = logging.getLogger(__name__)

IfExists: TypeAlias = Literal["separate", "append", "replace"]
Outcomes: TypeAlias = dict[str, Deployment | Failure]
"""What each condition gave, under the condition's id."""


def evaluate(
    policy: Callable[[Any], Any],
    task: str,
    out: str | Path,
    *,
    label: str,
    ladders: bool | Sequence[str] = False,
    scenario: str | Path | None = None,
    batched: bool = False,
    stateless: bool = False,
    reset: Callable[[], Any] | None = None,
    seed: int = 0,
    steps: int | None = None,
    trained_with: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    if_exists: IfExists = "separate",
) -> "Results":
    """Scores `policy` on `task` under a scenario's deploy conditions, into the folder `out`.

    `policy` takes one observation and returns its action: for a single agent a NumPy vector, and
    for a swarm an `Obs` of NumPy arrays. It plays one episode after another, as in a plain loop,
    and `reset` is called before each. If it is `batched`, observations and actions have a leading
    axis of episodes. If it is `stateless`, it may be asked about any episode at any time.

    `ladders` adds the task's ladders, or those of some families, which give the policy's robustness
    and breaking points.

    `seed` and `steps` say how it was trained, and `trained_with` gives the task options and shifts
    of that training, such as `n_agents`. If the folder has the label and seed already, `if_exists`
    says whether this is a "separate" policy, the same one whose new conditions to "append", or
    one to "replace" it.
    """
    if not callable(policy):
        raise InputError("the policy must be a function from an observation to an action")
    if if_exists not in get_args(IfExists):
        raise unknown("if_exists", str(if_exists), get_args(IfExists))
    users_settings, folder = JaxSettings.current(), Folder(Path(out))
    overrides = {**(overrides or {}), **({"deploy.ladders": ladders} if ladders else {})}

    def planned() -> tuple[Scenario, TrainingSetting, Entry]:
        with within(str(scenario or "evaluate")):
            study = for_policy(scenario, task, label, trained_with, overrides)
            training = _only_training(study, stored_ladders(folder))
            return study, training, _entry(study, training, seed, steps)

    with FLOAT32.applied():
        folder.set_aside_damage()
        study, training, entry = planned()
        spec = training.shifts.change_spec(training.task.spec)
        function = Function(
            policy, spec, users_settings, batched=batched, stateless=stateless, reset=reset
        )
        entry = with_ladders_ready(function, entry, folder, study.home, lambda: planned()[2])
        earlier = [each for each in folder.rivals(entry) if each.config.id == entry.config.id]
        wanted, outcomes = entry.conditions, Outcomes()
        if appending := bool(earlier and if_exists == "append"):
            entry = entry.model_copy(update={"run": max(each.run for each in earlier)})
            wanted = folder.run(entry).missing(wanted)
        for condition, outcome in _deploy(function, entry.config.task, wanted, study.home):
            outcomes[condition.id] = outcome
            folder.create()
        if not appending:
            entry = _named(folder, entry, outcomes)
        _store(folder, entry, outcomes, list(spec.names))
        measure_references.store_missing(folder, entry.config, study.home)
    folder.publish(entry)
    if if_exists == "replace":
        for rival in folder.rivals(entry):
            if rival.config.agent == EXTERNAL and rival.run != entry.run:
                folder.withdraw(rival)
    elif earlier and not appending:
        log.warning(
            "%s is in %s already, so this call is listed beside it as another policy. If it is the "
            'same one, pass if_exists="append"; to take its place, if_exists="replace".',
            *(entry.title, out),
        )
    return conclude(folder, [entry])


def _only_training(study: Scenario, stored: StoredLadders) -> TrainingSetting:
    found = training_settings(study, stored)
    if len(found) > 1:
        raise InputError(
            f"the scenario trains on {found[0].name} in {len(found)} ways; say which the policy "
            f"had, as in trained_with={found[-1].variant or found[0].variant}"
        )
    return found[0]


def _entry(study: Scenario, training: TrainingSetting, seed: int, steps: int | None) -> Entry:
    declared = TopLevel.parse({"seeds": [seed], "steps": steps, "tasks": 0, "agents": 0})
    settings = training.config()
    config = RunConfig(
        **settings,
        agent=EXTERNAL,
        agent_options={},
        steps=declared.steps,
        source=EXTERNAL + settings["task_source"],
    )
    (table,) = study.agents.values()
    entry = first_entry(study, training, config, str(table.label))
    return with_files_read([entry.model_copy(update={"seed": declared.seeds[0]})], study.home)[0]


def _deploy(
    function: Function, task: str, conditions: list[Condition], home: Path
) -> Iterator[tuple[Condition, Deployment | Failure]]:
    """An attack's probes would corrupt a function that keeps state, so such a one is refused.

    It is tested after the first condition, to refuse it early, and again after each attack.
    """
    built = {each.id: rebuild_task(task, each, home) for each in conditions}
    attacked = [c for c in conditions if any(k.needs_policy for k in built[c.id].shifts.kinds)]
    tested = [*conditions[:1], *attacked] if attacked else []
    for condition in conditions:
        function.start_condition(remember=condition in tested)
        given = *built[condition.id], 0, condition.episodes, condition.split
        try:
            result = deploy(FunctionPolicy(function), *given)
            function.raise_any_error()
            seconds = function.seconds / function.decisions
            function.require_stateless()
        except DivergedError as error:
            yield condition, Failure.of(error)
        else:
            yield condition, result.model_copy(update={"act_seconds": seconds})


def _named(folder: Folder, entry: Entry, outcomes: Outcomes) -> Entry:
    """The entry with a run of its own, whose name sorts after those of earlier calls."""
    scores = [each.episodes for each in outcomes.values() if isinstance(each, Deployment)]
    stem = f"{run_name(entry.config, digest(entry.config.id, entry.label))}-seed{entry.seed}"
    calls = len(list(folder.path.glob(f"runs/{stem}-*")))
    return entry.model_copy(update={"run": f"{stem}-call{calls + 1:04}-{digest(scores)[:8]}"})


def _store(folder: Folder, entry: Entry, outcomes: Outcomes, names: list[str]) -> None:
    run = folder.run(entry)
    if not run.record.exists():
        about = {"config": entry.config, "seed": entry.seed, "observation_names": names}
        write_record(run.record, Run(**about, machine=this_machine()))
    for condition in entry.conditions:
        if outcome := outcomes.get(condition.id):
            run.store(condition, outcome)
