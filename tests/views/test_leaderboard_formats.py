"""A leaderboard as Markdown, CSV and LaTeX."""

import csv
import io
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from studies import PREDICTIONS, cli, write

pytestmark = pytest.mark.slow

NAMES = ["=1+1", "[a](b) *c* _d_ `e` <b>|</b> ~~f~~ &amp; $g$ \\", "\\input{x} #1 % ^ {--}\n- h"]


@pytest.fixture
def board(study):
    for name in NAMES[:2]:
        study.predict(name, [row | {"cites": "never shown"} for row in PREDICTIONS])
    study.reveal()
    study.predict(NAMES[2], PREDICTIONS, unblinded=True)
    study.void("D", reason="it went badly")
    return study


@pytest.mark.parametrize("form", ["markdown", "csv", "latex"])
def test_every_form_has_the_figures_the_caveats_and_the_root(board, form):
    text = cli("compare", "--format", form).stdout
    for part in ("0.07", "0.3025", "late-void", "unblinded-run", "unseen-citation", board.checkpoint()["root"]):
        assert part in text
    cli("compare", "--format", form, "--json", status=2)


def test_markdown_keeps_names_as_text_and_unblinded_runs_apart(board):
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(cli("compare", "--format", "markdown").stdout)
    )
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text", "strong_open", "strong_close"}
    texts = ["".join(child.content for child in children) for children in inline]
    assert [name.replace("\n", "\\n") in texts for name in NAMES] == [True] * 3
    assert [token.type for token in tokens].count("table_open") == 2


def test_csv_has_the_exact_figures_and_no_formula(board):
    found = board.compare(*NAMES[:2])
    rows = list(csv.DictReader(io.StringIO(cli("compare", *NAMES[:2], "--format", "csv").stdout)))
    assert [row["run"] for row in rows] == ["'=1+1", NAMES[1]]
    for row, standing in zip(rows, found["leaderboard"], strict=True):
        assert [float(row[name]) for name in ("value", "ci_low", "ci_high")] == [standing["value"], *standing["ci"]]
        assert (row["voided"], float(row["paired_ci_high"]), "late-void" in row["caveats"]) == (
            "1",
            found["ci"][1],
            True,
        )


def test_latex_escapes_every_sign(board):
    text = cli("compare", "--format", "latex").stdout
    assert r"\textbackslash{}input\{x\} \#1 \% \textasciicircum{} \{-{}-\}\textbackslash{}n- h & unblinded" in text
    assert "\n{[}a{]}(b) {*}c{*} \\_d\\_ {`}e{`} \\textless{}b\\textgreater{}\\textbar{}" in text


@pytest.mark.peer
def test_pdflatex_sets_the_table(board):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    table = cli("compare", "--format", "latex").stdout
    write("paper.tex", f"\\documentclass{{article}}\\begin{{document}}\n{table}\\end{{document}}\n")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
