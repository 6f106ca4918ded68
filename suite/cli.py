"""The command line: a thin layer over the Python API.

Each command imports what it needs, so that `--help` and `list` wait for neither JAX nor pandas.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

import shiftbench
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.scenario.overrides import parse_assignment
from shiftbench.suite.standard_streams import guarded_streams


class _Commands(TyperGroup):
    """Guards stdout and stderr around every command, and around `--help`."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with guarded_streams():
            return super().main(*args, **kwargs)


app = typer.Typer(
    cls=_Commands,
    help="Does an RL agent still work when deployment differs from training, and at what cost?",
    epilog="Exit status: 0 done, 1 a run failed or the gate tripped, 2 bad input or a full disk.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


Sources = Annotated[
    list[Path],
    typer.Argument(metavar="DIR...", help="Result folders, exported csv tables or `standard`."),
]
Texts = list[str] | None


@app.command("list")
def list_names() -> None:
    """List the agents, tasks, shifts and built-in scenarios."""
    from shiftbench.suite.plugins import catalogue

    sections: dict[str, dict[str, str]] = {
        "Agents": catalogue.summaries("agent"),
        "Tasks": catalogue.summaries("task"),
        "Shifts": {
            "n_agents": "The size of a swarm: train with N, deploy with M.",
            "density": "Agents to a unit of area, as a multiple of the arena's own.",
            **catalogue.summaries("shift"),
        },
        "Scenarios": {
            name: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
            for name, path in catalogue.builtin_scenarios().items()
        },
    }
    for title, names in sections.items():
        print(title, *(f"  {name:<24} {text}" for name, text in names.items()), "", sep="\n")


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(help="A built-in name or a .toml file.")],
    out: Annotated[Path | None, _option("--out", "DIR", "The result folder.")] = None,
    changes: Annotated[
        Texts, _option("--set", "KEY=VALUE", "Change the scenario, as in steps=8000.")
    ] = None,
    tasks: Annotated[Texts, _option("--task", "NAME", "Run only this task of it.")] = None,
    agents: Annotated[Texts, _option("--agent", "NAME", "Run this in place of its agents.")] = None,
    dry_run: Annotated[bool, _option("--dry-run", None, "List the runs and their cost.")] = False,
    jobs: Annotated[
        int | None, _option("--jobs", "N", "Worker processes. [default: one a core or GPU]")
    ] = None,
    shard: Annotated[str | None, _option("--shard", "I/N", "Run part I, from 1, of N.")] = None,
    slurm: Annotated[Path | None, _option("--slurm", "FILE", "Submit a Slurm job array.")] = None,
    checkpoint_every: Annotated[
        float, _option("--checkpoint-every", "SECONDS", "The least time between checkpoints.")
    ] = 60,
) -> None:
    """Train, deploy, print the leaderboard and write DIR/report/index.html."""
    with _as_command():
        chosen: dict[str, Any] = {"tasks": tasks or (), "agents": agents or (), "shard": shard}
        chosen["overrides"] = _assigned(changes)
        if dry_run:
            return _dry_run(scenario, out, chosen, jobs, slurm)
        if out is None:
            raise InputError("name the result folder with --out DIR")
        results = shiftbench.run(
            scenario, out, **chosen, jobs=jobs, slurm=slurm, checkpoint_every=checkpoint_every
        )
        if results.entries:
            _show(results, out / "report")
    raise typer.Exit(1 if (results.rows.status == "failed").any() else 0)


def _dry_run(
    scenario: str, out: Path | None, chosen: dict[str, Any], jobs: int | None, slurm: Path | None
) -> None:
    from shiftbench.suite.runs.devices import Devices
    from shiftbench.suite.runs.forecast_table import print_forecast
    from shiftbench.suite.runs.slurm import Cluster

    if slurm:
        Cluster.read(slurm, submitting=False)
    print_forecast(shiftbench.dry_run(scenario, out, **chosen), jobs or Devices.here().default_jobs)


@app.command()
def report(
    sources: Sources,
    out: Annotated[Path, _option("--out", "FOLDER", "For the page, Markdown and PDF figures.")],
) -> None:
    """Make one leaderboard from any number of result folders."""
    with _as_command():
        results = shiftbench.load(*sources)
        shiftbench.write_report(results, out)
        _show(results, out)


@app.command()
def export(
    sources: Sources,
    kind: Annotated[
        str, _option("--format", "NAME", "csv, parquet, marl-eval, latex or markdown.")
    ] = "csv",
    out: Annotated[Path | None, _option("--out", "FILE", "Write here, not to stdout.")] = None,
) -> None:
    """Export the table of all rows, or the leaderboard."""
    with _as_command():
        from shiftbench.suite.report.export import exporter, save

        convert = exporter(kind, to_file=out is not None)
        content = convert(shiftbench.load(*sources))
        if out is not None:
            save(out, content)
        elif sys.__stdout__ is None:
            raise InputError("stdout is closed; name a file with --out")
        else:
            sys.stdout.buffer.write(content)


@app.command()
def check(
    sources: Sources,
    baseline: Annotated[
        Path, _option("--baseline", "BASE", "A result folder, an exported csv or `standard`.")
    ],
    tolerance: Annotated[
        float, _option("--tolerance", "SHARE", "Smaller changes than this share pass.")
    ] = 0.02,
    runtime: Annotated[bool, _option("--runtime", None, "Also gate on training time.")] = False,
    partial: Annotated[bool, _option("--partial", None, "Let baseline rows be missing.")] = False,
    allow_new: Annotated[
        bool, _option("--allow-new", None, "Let rows that the baseline lacks go uncompared.")
    ] = False,
    out: Annotated[
        Path | None, _option("--out", "FOLDER", "For check.md and check.xml. [default: DIR/report]")
    ] = None,
) -> None:
    """Exit with 1 if the results are worse than a baseline's, or cannot be compared with it."""
    with _as_command():
        from shiftbench.suite.report.gate.output import summary, write_verdict

        results, base = shiftbench.load(*sources), shiftbench.load(baseline)
        verdict = shiftbench.check(
            results, base, tolerance, runtime=runtime, partial=partial, allow_new=allow_new
        )
        print(summary(verdict))
        write_verdict(verdict, out or (sources[0] / "report" if sources[0].is_dir() else Path()))
    raise typer.Exit(0 if verdict.passed else 1)


@app.command()
def render(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.")],
    out: Annotated[Path, _option("--out", "FILE", "The GIF.")] = Path("episode.gif"),
    where: Annotated[
        Texts, _option("--where", "COLUMN=VALUE", "Choose the run, as in label=skarl.")
    ] = None,
    changes: Annotated[
        Texts, _option("--set", "KEY=VALUE", "The condition, as in n_agents=256.")
    ] = None,
    episode: Annotated[int, _option("--episode", "I", "The test episode.")] = 0,
    code: Annotated[
        list[Path] | None, _option("--code", "FILE", "Your copy of an agent's or task's file.")
    ] = None,
) -> None:
    """Draw one episode of a saved policy as a GIF."""
    with _as_command():
        settings, columns = _assigned(changes), _assigned(where)
        shiftbench.render(folder, out, settings, episode=episode, code=code or (), **columns)
        print(out.absolute())


def _assigned(assignments: Texts) -> dict[str, Any]:
    return dict(map(parse_assignment, assignments or []))


def _show(results: "shiftbench.Results", report: Path) -> None:
    from shiftbench.suite.report.terminal import print_leaderboard

    print_leaderboard(results)
    print(f"Report: {(report / 'index.html').absolute()}")


class _StderrHandler(logging.Handler):
    """Looks stderr up for each line, because progress bars replace it while they are shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def _as_command() -> Iterator[None]:
    """Logs to stderr, and ends on bad input with one line and status 2."""
    log, handler = logging.getLogger("shiftbench"), _StderrHandler()
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="replace")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    except InputError as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        print("Interrupted. The same command carries on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    finally:
        log.removeHandler(handler)
