"""The accounting table gives the recorded scores, by the manual's own lines of pandas."""

from pathlib import Path

import pytest
from pytest import approx

import manual
from studies import ROOT, Study, case, jsonl, write

(BY_SPLIT,) = [code for language, code in manual.examples(ROOT / "docs/comparing.md") if language == "python"]
POOLED = (ROOT / "docs/examples/pooled_scores.py").read_text()


def scores_by(code):
    names = {}
    exec(code, names)
    return names["scores"].to_dict()


def uneven_study(tag):
    """Two splits and two kinds, with strata of several sizes, and a case each that is imputed, voided, unresolved."""
    study = Study.init(average_over=tag)
    far = {"topic": "far", "resolves": "2025-05-01"}
    first = [case("A", outcome=1, **far), *(case(name, outcome=0, topic="near") for name in ("B", "C", "imputed"))]
    first += [case("voided", outcome=1, **far), case("open", **far), case("K", options="x|y", outcome="x", **far)]
    study.declare(first, split="one", tag="topic")
    study.declare([case("D", outcome=1, **far), case("E", outcome=1, **far)], split="two", tag="topic")
    forecasts = [{"id": name, "probability": p} for name, p in zip("ABCDE", (0.9, 0.2, 0.4, 0.3, 0.6), strict=True)]
    study.predict("r", [*forecasts, {"id": "K", "probabilities": [0.7, 0.3]}], split="*")
    study.void("voided", reason="moot")
    study.reveal(split="*", close_runs=True, force=True)
    return study


@pytest.mark.slow
@pytest.mark.parametrize(("tag", "on_one"), [(None, 0.115), ("topic", 0.08), ("horizon", 0.08)])
def test_the_manuals_lines_give_the_scores(tag, on_one):
    study = uneven_study(tag)
    recorded = {(row["run"], row["split"], row["kind"]): row["value"] for row in study.score().details["scores"]}
    assert recorded["r", "one", "binary"] == approx(on_one)
    assert scores_by(BY_SPLIT) == approx(recorded)
    assert scores_by(POOLED) == approx({("r", row["kind"]): row["value"] for row in study.replay(split="*")["scores"]})


def test_only_a_case_with_a_score_has_a_weight():
    rows = {row["case_id"]: row for row in uneven_study("horizon").rows("accounting", split="one")}
    weights = {name: row["weight"] for name, row in rows.items()}
    assert weights == approx({"A": 0.5, "B": 1 / 6, "C": 1 / 6, "imputed": 1 / 6, "voided": None, "open": None, "K": 1})
    assert rows["K"]["kind"] == "categorical"
    assert rows["A"]["tags"] == {"topic": "far", "horizon": "61"}


def first_columns(rows, how_many):
    return [dict(list(row.items())[:how_many]) for row in rows]


def test_an_export_of_a_release_that_had_fewer_columns_is_replaced(finished):
    rows = finished.rows("accounting")
    write("old.csv", "run,split,mode,run_state,case_id,ended_as,seq,cause,counted_as,score\r\n")
    for name in ("old.csv", jsonl("old.jsonl", first_columns(rows, 10))):
        finished.export("accounting", name)
        assert "weight" in Path(name).read_text()


def test_somebodys_own_choice_of_columns_is_not_replaced(finished):
    rows = finished.rows("accounting")
    theirs = [
        ("accounting", first_columns(rows, 5)),
        ("accounting", [row | {"remark": "mine"} for row in first_columns(rows, 10)]),
        ("accounting", [{name: row[name] for name in row if name != "cause"} for row in rows]),
        ("briefs", first_columns(finished.rows("briefs"), 5)),  # a file of cases begins alike
    ]
    for what, kept in theirs:
        with finished.refuses("exists", "--force"):
            finished.export(what, jsonl("theirs.jsonl", kept))
