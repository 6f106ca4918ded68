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
from shiftbench.suite.report.spreadsheets import to_csv
from shiftbench.suite.report.terminal import print_leaderboard
from shiftbench.suite.scenario.reading import read_toml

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
        lambda text: resaved(text, above="Returns by task and seed, May\n"),
        lambda text: resaved(text, ";", above="task, seed, return: the baseline\n"),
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
        (lambda data: data.decode().encode("cp1252", "replace"), "save it as UTF-8"),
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


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_files_with_a_byte_order_mark_read_as_those_without(awkward, encoding, tmp_path):
    def saved(name, text):
        (tmp_path / name).write_bytes(f"\ufeff{text}".replace("\n", "\r\n").encode(encoding))
        return tmp_path / name

    rows = shiftbench.load(saved("base.csv", FORMATS["csv"](awkward).decode())).rows
    pd.testing.assert_frame_equal(rows[["label", "return"]], awkward.rows[["label", "return"]])
    assert read_toml(saved("study.toml", 'label = "né"\n')) == {"label": "né"}


@pytest.mark.parametrize(
    ("digest", "rewritten"),
    [
        ("1234567890123456", "1.23457E+15"),
        ("1234567890123456", "1234567890123450"),
        ("0034567890123456", "34567890123456"),
        ("12345678901234e5", "1,23457E+18"),
        ("1234567e89012345", "#NUM!"),
    ],
)
def test_a_digest_that_a_spreadsheet_made_a_number_is_restored(
    made_up, digest, rewritten, tmp_path
):
    """The run's name holds the digest too."""
    rows = made_up(("a", [1, 2], {"config": digest})).rows
    text = to_csv(rows.assign(run=[f"target-a-{digest}-seed{seed}" for seed in (0, 1)])).decode()
    assert text.count(f",'{digest},") == 2
    (tmp_path / "base.csv").write_text(text.replace(f"'{digest}", f'"{rewritten}"', 1))
    assert shiftbench.load(tmp_path / "base.csv").rows.config.tolist() == [digest] * 2


def test_a_digest_that_cannot_be_restored_is_refused(made_up, tmp_path):
    text = FORMATS["csv"](made_up(("a", [1, 2]))).decode()
    (tmp_path / "base.csv").write_text(text.replace("aaaaaa", "1.23457E+15", 1))
    with pytest.raises(InputError, match=r"line 2: config .* a spreadsheet made a number"):
        shiftbench.load(tmp_path / "base.csv")


def test_the_terminal_and_latex_give_the_same_intervals_in_any_order_of_rows(made_up, capsys):
    """`run` returns rows in the scenario's order, and `load` in alphabetical order."""
    random = np.random.default_rng(0)
    tasks = "target", "line", "move"
    lines = [(label, random.uniform(1, 9, 5), {"task": task}) for label in "ab" for task in tasks]
    print_leaderboard(made_up(*lines))
    latex = FORMATS["latex"](made_up(*lines[::-1])).decode().replace(r"$\pm$", "±")
    printed, typeset = (re.findall(r"[\d.]+ ± [\d.]+", t) for t in (capsys.readouterr().out, latex))
    assert len(printed) > len(lines)
    assert set(printed) == set(typeset)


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
