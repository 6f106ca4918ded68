"""The examples in the docs run."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from shiftbench.suite.cli import app
from shiftbench.suite.plugins.catalogue import builtin_scenarios
from shiftbench.suite.scenario.planning import plan

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("reports/*.md")])
LONG_STUDIES = {"README.md", "leaderboard.md", "scenarios.md", "your-own.md"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def examples(language):
    return [pytest.param(code, id=page.name) for page in PAGES for code in blocks(page, language)]


def commands(page):
    lines = re.split(r"\n|&&", "".join(blocks(page, "sh")).replace("\\\n", ""))
    typed = (shlex.split(line, comments=True) for line in lines)
    return [words[1:] for words in typed if words[:1] == ["shiftbench"]]


@pytest.mark.parametrize("text", examples("toml"))
def test_scenarios_are_valid(text, scenario, tmp_path):
    (tmp_path / "my_shift.py").symlink_to(ROOT / "examples/my_shift.py")
    assert plan(scenario(text))


@pytest.mark.xdist_group("command line")
@pytest.mark.parametrize("code", examples("python"))
def test_python_runs(code, tmp_path, monkeypatch, without_workers):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.xdist_group("command line")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in LONG_STUDIES))
        for page in filter(commands, PAGES)
    ],
)
def test_commands_run_as_typed(page, tmp_path, monkeypatch, without_workers):
    """study.toml is the page's own scenario, if it has one."""
    monkeypatch.chdir(tmp_path)
    for name in ("examples", "examples/my_agent.py"):
        Path(Path(name).name).symlink_to(ROOT / name)
    studies = [*blocks(page, "toml"), builtin_scenarios()["smoke"].read_text("utf-8")]
    Path("study.toml").write_text(studies[0], "utf-8")
    for words in commands(page):
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, (words, result.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_of_options_is_current():
    """`make options` writes it again."""
    page = runpy.run_path(str(ROOT / "docs/options.py"))["page"]()
    assert page + "\n" == (ROOT / "docs/options.md").read_text("utf-8")
