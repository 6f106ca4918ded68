"""`shiftbench check` and `export` as commands. The exit statuses are those of docs/ci.md."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import shiftbench
from shiftbench import InputError
from shiftbench.suite.cli import app
from shiftbench.suite.report.spreadsheets import to_csv

TESTS = Path(__file__).parents[3]
FOLDER = TESTS / "suite/formats/1"
BASELINE = TESTS / "gate/baseline.csv"


@pytest.fixture(autouse=True)
def copy_of_the_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(BASELINE, "copy.csv")


def check(results, baseline, *options):
    arguments = ["check", str(results), "--baseline", str(baseline), *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def in_a_shell(arguments, redirection="", **streams):
    program = [sys.executable, "-c", "from shiftbench.suite.cli import app; app()"]
    line = f"{shlex.join([*program, *map(str, arguments)])} {redirection}"
    return subprocess.run(line, shell=True, stderr=subprocess.PIPE, text=True, **streams)


def test_the_committed_baseline_can_pass_and_fail():
    assert check("copy.csv", BASELINE).exit_code == 0
    rows = shiftbench.load(BASELINE).rows
    fallen = rows["return"].mask(rows.seed == 100, rows.random_return)
    Path("fallen.csv").write_bytes(to_csv(rows.assign(**{"return": fallen})))
    result = check("fallen.csv", BASELINE)
    assert result.exit_code == 1
    assert "2 of 2 agent-task groups have a fault" in result.stdout


def test_new_rows_trip_it_unless_they_are_allowed():
    Path("part.csv").write_bytes(to_csv(shiftbench.load(BASELINE).rows.query("label == 'skarl'")))
    assert check(BASELINE, "part.csv").exit_code == 1
    result = check(BASELINE, "part.csv", "--allow-new")
    assert result.exit_code == 0
    assert "NOT COMPARED rsa2c-kme" in result.stdout


@pytest.mark.parametrize(
    ("results", "baseline"),
    [("standard", "standard"), ("standard", "link"), ("copy.csv", "standard/../copy.csv")],
)
def test_results_are_not_checked_against_themselves(results, baseline):
    shutil.copytree(FOLDER, "standard")
    Path("link").symlink_to("standard")
    result = check(results, baseline)
    assert result.exit_code == 2
    assert "is both the results and the baseline" in result.stderr
    with pytest.raises(InputError, match="is both the results and the baseline"):
        shiftbench.check(shiftbench.load(results), shiftbench.load(baseline))


def test_a_closed_stdout_changes_neither_the_status_nor_the_files():
    result = in_a_shell(["check", "copy.csv", "--baseline", BASELINE], ">&-")
    assert (result.returncode, result.stderr) == (0, "")
    assert 'failures="0"' in Path("check.xml").read_text()


def test_a_pipe_that_nobody_reads_changes_neither_the_status_nor_the_files():
    reader, writer = os.pipe()
    os.close(reader)
    result = in_a_shell(["check", "copy.csv", "--baseline", BASELINE], stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")
    assert 'failures="0"' in Path("check.xml").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("arguments", "redirection", "message"),
    [
        (["export", BASELINE], "> /dev/full", "cannot write to stdout: No space left"),
        (["--help"], "> /dev/full", "cannot write to stdout: No space left"),
        (["export", BASELINE], ">&-", "stdout is closed"),
    ],
)
def test_output_that_is_lost_gets_one_line_and_status_2(arguments, redirection, message):
    result = in_a_shell(arguments, redirection)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
