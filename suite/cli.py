"""The command line: a thin layer over the Python API.

Each command imports what it needs, so that `--help` and `list` wait for neither JAX nor pandas.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, cast

import typer

from shiftbench.suite.errors import InputError, unknown

app = typer.Typer(
    help="Does an RL agent still work when deployment differs from training, and at what cost?",
    epilog="Exit status: 0 done, 1 a run failed, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command("list")
def list_names() -> None:
    """List the agents, tasks, shifts and built-in scenarios."""
    from shiftbench.suite import catalogue
    from shiftbench.suite.shifts import Shifts

    shifts = {name: str(field.description) for name, field in Shifts.model_fields.items()}
    sections: dict[str, dict[str, str]] = {
        "Agents": catalogue.summaries("agent"),
        "Tasks": catalogue.summaries("task"),
        "Shifts": {
            "n_agents": "The size of a swarm: train with N, deploy with M.",
            "density": "Agents to a unit of area, as a multiple of the arena's own.",
            **shifts,
        },
        "Scenarios": {
            name: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
            for name, path in catalogue.builtin_scenarios().items()
        },
    }
    for title, names in sections.items():
        print(title, *(f"  {name:<19} {text}" for name, text in names.items()), "", sep="\n")


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(help="A built-in name or a .toml file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The result folder.")],
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change the scenario, as in steps=8000."),
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option("--task", metavar="NAME", help="Run only this task of the scenario."),
    ] = None,
    agents: Annotated[
        list[str] | None,
        typer.Option("--agent", metavar="NAME", help="Run this agent in place of its agents."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Worker processes. [default: one a core]")
    ] = None,
) -> None:
    """Train, deploy, print the leaderboard and write DIR/report/index.html."""
    with _as_command():
        from shiftbench.suite import runner
        from shiftbench.suite.folder import Folder
        from shiftbench.suite.overrides import parse_assignment

        overrides = dict(map(parse_assignment, assignments or []))
        results = runner.run(
            scenario, out, overrides=overrides, tasks=tasks or (), agents=agents or (), jobs=jobs
        )

        from shiftbench.suite.report.terminal import print_leaderboard

        print_leaderboard(results)
        print(f"Report: {Folder(out).page.absolute()}")
    raise typer.Exit(1 if (results.rows.status == "failed").any() else 0)


@app.command()
def export(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Result folders.")],
    format_name: Annotated[str, typer.Option("--format", metavar="csv")] = "csv",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here instead of to stdout.")
    ] = None,
) -> None:
    """Export one row for each task, agent, seed and deploy condition."""
    with _as_command():
        from shiftbench.suite.report.export import FORMATS
        from shiftbench.suite.report.results import load

        if format_name.lower() not in FORMATS:
            raise unknown("format", format_name, FORMATS)
        content = FORMATS[format_name.lower()](load(*folders))
        if out is None:
            sys.stdout.buffer.write(content)
            return
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_bytes(content)
        except OSError as error:
            raise InputError(f"cannot write to {out}: {error.strerror}") from None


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
    finally:
        log.removeHandler(handler)
