import csv
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shiftbench
from shiftbench import InputError
from shiftbench.suite.report.export import FORMATS
from shiftbench.suite.report.terminal import print_leaderboard

FIXTURE = Path(__file__).parents[1] / "formats" / "1"
LABELS = ["=1+1", "'quoted", "né, <i>λ</i> 日本 ǭ", r"[x] 50% $_{^}# & \input~", "NA", "*a*|b", '"']


@pytest.fixture
def awkward(made_up):
    costs = {"train_flops": 1.25e12, "budget": 160_000}
    return made_up(*((label, [-1234.5, 0.125, 3], costs) for label in LABELS))


def resaved(text, delimiter=",", cell=str, above="", below=""):
    saved = io.StringIO()
    lines = [list(map(cell, line)) for line in csv.reader(io.StringIO(text))]
    csv.writer(saved, delimiter=delimiter).writerows(lines)
    return above + saved.getvalue() + below


EUROPEAN = {"-1234.5": "-1.234,50", "0.125": "0,125", "1250000000000.0": "1,25E+12"}
GROUPED = {"-1234.5": "-1,234.50", "160000": "160,000", "'=1+1": "=1+1", "ok": "OK "}


def european(cell):
    return EUROPEAN.get(cell, cell.replace(".", ","))


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: resaved(text, above="\ufeff", below=",,,\r\n\r\n"),
        lambda text: resaved(text, ";", european, above="sep=;\r\n"),
        lambda text: resaved(text, "\t", above="Baseline of May\n\n"),
        lambda text: resaved(text, cell=lambda cell: GROUPED.get(cell, cell)),
    ],
)
def test_a_csv_reads_back_however_a_spreadsheet_saved_it(awkward, save, tmp_path):
    path = tmp_path / "base.csv"
    path.write_bytes(save(FORMATS["csv"](awkward).decode()).encode())
    names = ["label", "seed", "status", "return", "train_flops", "budget", "shift", "config"]
    pd.testing.assert_frame_equal(shiftbench.load(path).rows[names], awkward.rows[names])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.decode().encode("utf-16"), "CSV UTF-8"),
        (lambda data: data.replace(b"0.125", b"12 Jan"), "line 3: return = '12 Jan'"),
        (lambda data: data.replace(b"budget", b"steps"), "one column 'budget'"),
        (lambda data: data[:-70], "line 22"),
        (lambda data: data.splitlines()[0], "no rows"),
        (lambda data: re.sub(rb"-?\d+\.\d+", b'"1,250"', data), "decimals or thousands"),
        (lambda data: b"", "is not a table"),
    ],
)
def test_a_spoilt_csv_is_refused_with_its_cause(awkward, spoil, message, tmp_path):
    (tmp_path / "base.csv").write_bytes(spoil(FORMATS["csv"](awkward)))
    with pytest.raises(InputError, match=message):
        shiftbench.load(tmp_path / "base.csv")


def test_a_folder_and_its_export_count_once(tmp_path):
    results = shiftbench.load(FIXTURE)
    (tmp_path / "table.csv").write_bytes(FORMATS["csv"](results))
    markdown = FORMATS["markdown"](results)
    assert FORMATS["markdown"](shiftbench.load(tmp_path / "table.csv")) == markdown
    assert FORMATS["markdown"](shiftbench.load(FIXTURE, tmp_path / "table.csv")) == markdown


def test_parquet_holds_a_column_of_numbers_and_ranges(made_up):
    results = made_up(("=a", [1], {"mass_scale": 2.0}), ("b", [2], {"mass_scale": "0.5..1.5"}))
    table = pd.read_parquet(io.BytesIO(FORMATS["parquet"](results)))
    assert table[["label", "return", "mass_scale"]].to_numpy().tolist() == [
        ["=a", 1, "2"],
        ["b", 2, "0.5..1.5"],
    ]


def test_markdown_renders_labels_as_text(awkward):
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().enable("table").parse(FORMATS["markdown"](awkward).decode())
    inline = [token.children for token in tokens if token.type == "inline"]
    texts = {children[0].content for children in inline if len(children) == 1}
    assert {f"{label} †" for label in LABELS} <= texts


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("main", ["table", "paper"])
def test_latex_compiles_alone_and_within_a_paper(awkward, main, tmp_path):
    (tmp_path / "table.tex").write_bytes(FORMATS["latex"](awkward))
    paper = r"\documentclass{article}\begin{document}\input{table}\typeout{AFTER}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", main]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "Output written" in log, log
    assert ("AFTER" in log) == (main == "paper")


def test_marl_eval_gets_the_same_runs_and_steps_for_every_algorithm():
    results = shiftbench.load(FIXTURE)
    exported = json.loads(FORMATS["marl-eval"](results))
    assert set(exported) == {"control", "swarm"}
    assert all("diverged" not in algorithms for algorithms in exported["control"].values())
    (algorithms,) = exported["swarm"].values()
    for runs in algorithms.values():
        assert list(runs["run_1"]) == [*(f"step_{n}" for n in range(1, 21)), "absolute_metrics"]
    final = results.rows.query("agent == 'vdn' and shift == ''")
    (vdn,) = (runs for name, runs in algorithms.items() if name.startswith("vdn"))
    assert vdn["run_1"]["absolute_metrics"] == {"return": final["return"].tolist()}


def test_marl_eval_names_stay_distinct(made_up):
    exported = json.loads(FORMATS["marl-eval"](made_up(("A, b", [1]), ("a b", [2]))))
    assert set(exported["swarm"]["target v1 n = 4"]) == {"a b", "a b 2"}


def test_matrices_have_runs_down_and_tasks_across(made_up):
    lines = [("a", [1, 2, 3]), ("a", [4, 5, 6], {"task": "line"})]
    scores, tasks = made_up(*lines).matrices()
    np.testing.assert_allclose(scores["a"], [[0.1, 0.4], [0.2, 0.5], [0.3, 0.6]])
    assert tasks == ["target v1, N = 4", "line v1, N = 4"]
    with pytest.raises(InputError, match="b lacks some tasks"):
        made_up(*lines, ("b", [1, 2, 3])).matrices()


def test_a_narrow_terminal_keeps_the_main_columns_whole(made_up, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    more = {"success": 0.5, "collisions": 1.0, "train_flops": 1e9, "act_flops": 9.0}
    print_leaderboard(made_up(("an agent", [1, 2, 3], more)))
    printed = capsys.readouterr().out
    assert all(text in printed for text in ["an agent", "0.500 ± 0.000", "Train FLOPs"])
    assert "Act" not in printed
