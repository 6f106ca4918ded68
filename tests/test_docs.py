"""The examples in the docs run."""

import re
import runpy
from pathlib import Path

import pytest

from shiftbench.suite.planning import plan

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("reports/*.md")])


def examples(language):
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]


@pytest.mark.parametrize("text", examples("toml"))
def test_scenarios_are_valid(text, scenario):
    assert plan(scenario(text))


@pytest.mark.xdist_group("command line")
@pytest.mark.parametrize("code", examples("python"))
def test_python_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_of_options_is_current():
    """`make options` writes it again."""
    page = runpy.run_path(str(ROOT / "docs/options.py"))["page"]()
    assert page + "\n" == (ROOT / "docs/options.md").read_text("utf-8")
