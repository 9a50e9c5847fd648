"""Odd rows block no file, and none goes silently."""

import json
from datetime import UTC
from pathlib import Path

import pytest

from forgery import forge
from ledger import InputError, Policy, Reading
from scenes import by_code, declare, finished_study, in_every_view, two_hundred
from studies import CASES, PREDICTIONS, Study, case, cli, cli_json, jsonl, write

SKIPPING = Reading(skip_invalid=True)


def ids(study):
    return [row["id"] for row in study.rows("cases")]


# Annulled outcomes


def test_an_annulled_outcome_leaves_its_case_unresolved():
    rows = [
        case("a", outcome="yes"),
        case("c", outcome="annulled"),
        case("d", outcome=" CANCEL"),
        case("e", options="x|y", outcome="Ambiguous"),
        case("f", options="Renew|Cancel", outcome="CANCEL"),
        case("g", kind="numeric", low=0, high=1, outcome="annulled"),
        case("h", outcome="NaN"),
        case("i", outcome="<NA>"),
    ]
    study = Study.init()
    result = study.declare(rows)
    assert result.counts == {"declared": 8, "skipped": 0, "sealed": 2, "annulled": 4}
    assert result.cases == {"annulled": ["c", "d", "e", "g"], "empty": ["h", "i"]}
    assert any('4 cases: "c", "d", "e", "g"' in note for note in result.notes)
    assert study.seal(rows).cases == result.cases
    assert study.reveal(rows, force=True).cases == result.cases | {"differing": []}
    assert [row["outcome"] for row in study.rows("cases")] == [1, None, None, None, "Cancel", None, None, None]


def test_a_custom_outcome_may_be_any_word():
    write("m.py", "def score(prediction, outcome):\n    return 0\n")
    study = Study.init(custom_metric="m.py:score", worst=1)
    study.declare([case("a", kind="custom", outcome="cancel"), case("b", kind="custom", outcome="NaN")])
    study.reveal(force=True)
    assert [row["outcome"] for row in study.rows("cases")] == ["cancel", None]


def test_a_sealed_outcome_that_is_annulled_stands_until_it_is_corrected(study):
    rows = [{"id": "A", "outcome": "annulled"}]
    assert any(note.startswith("Warning: the record stands") for note in study.seal(rows).notes)
    assert any("ledger correct" in note for note in study.reveal(rows, force=True).notes)
    assert study.show("A")["outcome"] == 1
    assert study.correct(rows, reason="annulled").cases["withdrawn"] == ["A"]


# Filters


@pytest.mark.slow
def test_where_not_on_every_command(study):
    study.declare([case("E", s="x"), case("F", s="y"), case("G", s="z")], reading=Reading(where_not={"s": ["x", "y"]}))
    assert ids(study) == [*"ABCDG"]
    leaving_out = "--where-not", "id=A", "--where-not", "id=B"
    corpus = jsonl("c.jsonl", [{"id": name, "text": "happen", "indexed_at": "2025-01-01"} for name in "ABC"])
    cli("fetch", "--source", f"corpus:{corpus}", *leaving_out)
    assert [document.id for document in study.brief("A").evidence] == ["C"]
    assert cli_json("predict", "r", jsonl("p.jsonl", PREDICTIONS), *leaving_out)["committed"] == 2
    outcomes = jsonl("o.jsonl", [{"id": name, "outcome": "maybe" if name < "C" else 0.5} for name in "ABG"])
    assert cli_json("seal", outcomes, *leaving_out)["sealed"] == 1
    assert cli_json("reveal", outcomes, "--close-runs", *leaving_out)["revealed"] == 5
    assert cli_json("correct", outcomes, "--reason", "r", *leaving_out)["skipped"] == 1


@pytest.mark.slow
def test_a_filter_that_does_nothing_or_too_much_says_so(study):
    write("c.csv", "id,question,cutoff,status\nE,Q?,2025-01-01,open\n")
    assert (
        'matches no row, so it left out nothing. The column has "open"'
        in cli("declare", "c.csv", "--where-not", "status=Open").stderr
    )
    assert "leaves no row" in cli("declare", "c.csv", "--where-not", "status=open", status=2).stderr
    assert "--where-not status=open" in cli("declare", "c.csv", "--where", "status!=open", status=2).stderr


@pytest.mark.slow
def test_rows_that_were_left_out_travel_with_the_score():
    rows = [row | {"hard": n % 4 == 0, "site": "ab"[n % 2]} for n, row in enumerate(two_hundred())]
    cli("init")
    declare(
        [*rows, case("bad", site="a", cutoff="soon")], "--where", "site=a", "--where-not", "hard=true", "--skip-invalid"
    )
    cli("run", "agent", "--agent", "uniform")
    cli("reveal")
    counted = '100 by --where on "site", 50 by --where-not on "hard", 1 by --skip-invalid'
    assert in_every_view("rows-left-out") == f'of 201 rows read for "test", 151 were left out: {counted}'
    (file,) = cli_json("audit")["files"]
    assert (file["seq"], file["splits"], file["rows"], file["invalid"], file["cases"]) == (1, ["test"], 201, 1, 50)
    assert f"201         50  {counted}" in cli("audit").stdout
    assert "rows of the file of cases were left out" in cli("attest", "agent", "-o", "a.json").stdout
    assert Study.open().verify(Policy(strict=True)).ok
    assert "rows-left-out" in by_code(Study.open().fork("fork.db").verify().to_dict())


def test_a_whole_file_is_counted_too_but_draws_no_caveat(finished):
    (file,) = finished.audit()["files"]
    assert file == {
        "seq": 1,
        "splits": ["test"],
        "rows": 4,
        "left_out": [],
        "invalid": 0,
        "invalid_outcomes": 0,
        "cases": 4,
    }
    finished.declare([case("E", keep=1), case("F", keep=0)], split="dev", reading=Reading(where={"keep": "1"}))
    assert "rows-left-out" not in by_code(finished.replay(split="test"))
    assert "rows-left-out" in by_code(finished.audit())


@pytest.mark.parametrize(
    "words",
    [
        ("--where", "outcome=0"),
        ("--where-not", "outcome=1"),
        ("--where-not", "result.won=1", "--map", "outcome=result.won"),
        ("--where-not", "outcome=1", "--map", "outcome="),
    ],
    ids=" ".join,
)
def test_a_filter_on_the_outcome_is_a_warning_for_good(words):
    study = Study.init()
    assert "Warning: --where" in declare([row | {"result": {"won": row["outcome"]}} for row in CASES], *words).stderr
    assert "filtered-by-outcome" in study.codes(severity="warning")
    (left_out,) = study.data("case.declared")[0]["file"]["left_out"]
    assert left_out == {"option": words[0][2:], "column": words[1][:-2], "rows": 2, "by_outcome": True}


@pytest.mark.slow
def test_a_filter_beside_the_outcome_is_no_warning():
    rows = [row | {"result": {"won": row["outcome"], "site": n % 2}} for n, row in enumerate(two_hundred())]
    finished_study(rows, "--where-not", "result.site=2", "--map", "outcome=result.won")
    assert "filtered-by-outcome" not in Study.open().codes(severity="warning")


def test_a_column_that_is_only_named_outcome_is_not_the_outcome(study):
    rows = [case(name, outcome=status, winner=1) for name, status in (("E", "played"), ("F", "off"))]
    study.declare(rows, reading=Reading(map={"outcome": "winner"}, where={"outcome": "played"}))
    write("c.csv", "id,question,cutoff,outcome,outcome,keep\nG,G?,2025-01-01,1,0,1\nH,H?,2025-01-01,1,0,0\n")
    study.declare("c.csv", reading=Reading(map={"outcome": ""}, where={"keep": "1"}))
    assert (ids(study), "filtered-by-outcome" in study.codes(severity="warning")) == ([*"ABCDEG"], False)


def test_a_filter_on_a_file_of_outcomes_is_warned_of():
    study = Study.init()
    study.declare(CASES, reading=Reading(map={"outcome": ""}))
    notes = study.seal(CASES, reading=Reading(where_not={"outcome": {0}})).notes
    assert "Warning: --where-not picks these rows by their outcome, which can flatter a score." in notes


@pytest.mark.parametrize("change", [{"invalid": 5}, {"invalid_outcomes": 1}, {"cases": 0}])
def test_counts_that_cannot_be_true_fail_verification(study, change):
    assert forge(study, lambda events: events[1]["data"]["file"].update(change)).codes() == ["invalid-value"]


def test_format_1_has_no_counts(study):
    assert forge(study, lambda events: events[0]["data"].update(format=1)).codes() == ["invalid-event"]


# Invalid rows

HEADER = "id,question,cutoff,resolves,options,outcome\n"
GOOD = "a,A?,2025-03-01,2025-03-20,,yes\n", "z,Z?,2025-03-01,2025-03-20,,no\n"
BAD = {
    "stale end date": "c,C?,2025-03-05,2025-03-02,,no\n",
    "no date": "c,C?,soon,2025-03-20,,no\n",
    "no question": "c,,2025-03-01,2025-03-20,,no\n",
    "no id": ",C?,2025-03-01,2025-03-20,,no\n",
    "one option": "c,C?,2025-03-01,2025-03-20,x,x\n",
    "odd outcome": "c,C?,2025-03-01,2025-03-20,,MKT\n",
    "error cell": "c,#REF!,2025-03-01,2025-03-20,,no\n",
    "too few cells": "c,C?\n",
    "changed": "A,Other?,2025-03-01,2025-04-01,,no\n",
    "two questions": "c,C?,2025-03-01,2025-03-20,,no\nc,D?,2025-03-01,2025-03-20,,no\n",
    "two outcomes": "c,C?,2025-03-01,2025-03-20,,no\nc,C?,2025-03-01,2025-03-20,,yes\n",
}


@pytest.mark.parametrize("name", BAD)
def test_an_invalid_case_names_the_option_that_skips_it(study, name):
    write("c.csv", HEADER + BAD[name].join(GOOD))
    rows = BAD[name].count("\n")
    with pytest.raises(Exception, match=f"c.csv, row {2 + rows}.*pass --skip-invalid"):
        study.declare("c.csv")
    assert ids(study) == [*"ABCD"]
    result = study.declare("c.csv", reading=SKIPPING)
    assert result.counts == {"declared": 2, "skipped": 0, "sealed": 2, "invalid": rows}
    assert any(note.startswith(f"  c.csv, row {2 + rows}") for note in result.notes)
    assert ids(study) == [*"ABCDaz"]
    is_for_the_outcome = "outcome" in name
    assert study.audit()["files"][1] | {"seq": 0} == {
        "seq": 0,
        "splits": ["test"],
        "rows": 2 + rows,
        "left_out": [],
        "invalid": rows,
        "invalid_outcomes": rows if is_for_the_outcome else 0,
        "cases": 2,
    }
    assert ("filtered-by-outcome" in study.codes(severity="warning")) == is_for_the_outcome
    assert any("can flatter a score" in note for note in result.notes) == is_for_the_outcome


def test_a_row_is_skipped_at_all_its_leads_or_at_none(study):
    rows = [{"id": name, "question": f"{name}?", "resolves": "2025-05-15"} for name in "EF"]
    study.declare([case("E@2025-05-01", cutoff="2025-05-01", resolves=None)])
    result = study.declare(rows, lead_days=[7, 14], reading=SKIPPING)
    assert (result.counts["invalid"], ids(study)[5:]) == (1, ["F@2025-05-08", "F@2025-05-01"])


def test_every_invalid_row_is_listed_once_whatever_the_leads(study):
    rows = [{"id": n, "question": f"{n}?", "resolves": "never" if n else "2025-05-01"} for n in range(24)]
    result = study.declare(rows, lead_days=[7, 14], reading=SKIPPING)
    assert (result.counts["declared"], result.counts["invalid"], result.details["file"]["rows"]) == (2, 23, 24)
    assert len([note for note in result.notes if "is not a date" in note]) == 20
    assert "  The other rows: 22, 23, 24." in result.notes


def test_a_broken_line_of_json_spoils_no_other(study):
    lines = [json.dumps(case("E")), '{"id": "cut", "question": "Wi', "[1]", json.dumps(case("F"))]
    write("c.jsonl", "\n".join(lines))
    with study.refuses("bad-input", "row 2.*--skip-invalid"):
        study.declare("c.jsonl")
    assert study.declare("c.jsonl", reading=SKIPPING).counts == {"declared": 2, "skipped": 0, "sealed": 0, "invalid": 2}


def test_json_lines_are_told_from_one_broken_document(study):
    write("c.json", f'{{"questions": [\n{json.dumps(case("E"))},\n{json.dumps(case("F"))}\n')
    with study.refuses("bad-input", "not JSON") as caught:
        study.declare("c.json")
    assert "--skip-invalid" not in caught.value.message

    lines = ["// exported", json.dumps(case("E")), '{"id": "cut", "question": "Wi', json.dumps(case("F"))]
    write("c.jsonl", "\n".join(lines))
    with study.refuses("bad-input", "row 1.*--skip-invalid"):
        study.declare("c.jsonl")
    assert study.declare("c.jsonl", reading=SKIPPING).counts == {"declared": 2, "skipped": 0, "sealed": 0, "invalid": 2}


@pytest.mark.parametrize(
    ("row", "code", "message"),
    [
        (case("F", cutoff="03/04/2024"), "bad-input", "--date-order"),
        (case("F", cutoff="25/02/2025", resolves="03/25/2025"), "bad-input", "not in the order dmy"),
        (case("F", cutoff="2025-03-01 10:00 CET"), "bad-input", "--timezone"),
        (case("F", cutoff="2025-03-01 10:00"), "bad-input", "--timezone"),
        (case("F", kind="numeric", low=0, high=5000, outcome="1,234"), "invalid-value", "--decimal-mark"),
        (case("F", split="dev", group="g"), "split-overlap", "one role"),
    ],
)
def test_a_fault_of_the_whole_file_is_not_skipped(study, row, code, message):
    with study.refuses(code, message) as caught:
        study.declare([case("E", group="g"), row], reading=SKIPPING)
    assert "--skip-invalid" not in caught.value.message


def test_a_file_with_no_valid_row_is_refused(study):
    with study.refuses("cutoff-not-before-event", "no row of rows can be used"):
        study.declare([case("E", resolves="2020-01-01")], reading=SKIPPING)
    with study.refuses("invalid-value", "no row.*high"):
        study.predict("r", [{"id": "A", "probability": "high"}], reading=SKIPPING)
    with study.refuses("bad-input", "1 row cannot be used"):
        study.predict("r", [{"id": "A", "probability": "high"}, {"id": "B"}], reading=SKIPPING)


def test_percentages_are_not_skipped_for_the_one_that_looks_like_a_probability(study):
    rows = [{"id": name, "probability": cell} for name, cell in zip("ABC", (75, 1, 60), strict=True)]
    with study.refuses("invalid-value", "most probabilities.*--percent.*--odds"):
        study.predict("r", rows, reading=SKIPPING)
    assert study.predict("r", rows[:2], reading=SKIPPING).counts["invalid"] == 1


def test_a_tie_that_is_skipped_leaves_the_forecast_before_it(study):
    write("p.csv", "id,probability,made_at\nA,0.4,2025-02-01\nA,0.5,2025-02-02\nA,0.6,2025-02-02\n")
    counts = cli_json("predict", "r", "p.csv", "--aggregate", "last", "--skip-invalid")
    assert (counts["invalid"], study.answers()["A"]["probability"]) == (2, 0.4)


@pytest.mark.parametrize(
    "options", [{"where": "a=b"}, {"set": {"low": 0}}, {"rows": ["a"]}, {"timezone": UTC}], ids=str
)
def test_an_option_of_the_wrong_type_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Reading(**options)


def test_invalid_predictions_count_against_their_run(study):
    write("p.csv", "id,probability\nA,0.5\nB,high\nC,0.1\nC,0.2\nD,\n")
    counts = cli_json("predict", "r", "p.csv", "--skip-invalid")
    assert (counts["committed"], counts["invalid"], counts["empty"], counts["closed"]) == (1, 3, 1, False)


def test_a_forecast_of_several_rows_is_skipped_whole():
    study = Study.init()
    study.declare([case(name, kind="numeric", low=0, high=9, levels="0.1|0.5|0.9") for name in "ABC"])
    rows = [{"id": name, "level": n / 10, "value": n} for name in "ABC" for n in (1, 3, 5, 9)]
    rows[2]["value"], rows[6]["confidence"] = "many", "sure"
    assert study.predict("r", rows, reading=SKIPPING).counts["invalid"] == 8
    assert list(study.answers()) == ["C"]

    dated = [
        row | {"made_at": "2025-02-01" if row["value"] != 3 or row["id"] == "C" else "once"}
        for row in rows[:2] + rows[3:4] + rows[8:]
    ]
    assert study.predict("s", dated, reading=Reading(skip_invalid=True, aggregate="last")).counts["invalid"] == 3
    write("p.csv", "id,level,value\nA,0.1,1\nA,0.3\nA,0.5,5\nA,0.9,9\n")
    for source in ("p.csv", [*rows[8:], {"level": 0.7, "value": 7}]):
        with study.refuses("bad-input", "not known which forecast"):
            study.predict("t", source, reading=SKIPPING)


def test_an_invalid_outcome_is_neither_recorded_nor_withdrawn(finished):
    rows = [{"id": "A", "outcome": "maybe"}, {"id": "B", "outcome": 1}]
    counts = finished.correct(rows, reason="r", reading=SKIPPING).counts
    assert (counts["corrected"], counts["withdrawn"], counts["invalid"], finished.show("A")["outcome"]) == (1, 0, 1, 1)


@pytest.mark.slow
def test_a_corpus_skips_rows_with_no_text_and_others_on_request(study):
    write("c.csv", "id,text,indexed_at\npaywall,,never\nbad,happen,never\ngood,happen,2025-02-01\n")
    assert 'row 3, column "indexed_at"' in cli("fetch", "--source", "corpus:c.csv", status=2).stderr
    said = cli("fetch", "--source", "corpus:c.csv", "--skip-invalid").stderr
    assert ("1 row of c.csv with no text, first row 2" in said, "c.csv, row 3" in said) == (True, True)
    assert [document.id for document in study.brief("A").evidence] == ["good"]
    Path("c.csv").write_text("text,indexed_at\n,2025-02-01\n")
    assert "has any text" in cli("fetch", "--source", "corpus:c.csv", "--name", "blank", status=2).stderr


def test_split_at_does_not_override_a_files_splits():
    study, rows = (
        Study.init(),
        [case("old", split="train"), case("new", cutoff="2025-06-01", resolves=None, split="dev")],
    )
    with study.refuses("bad-input", 'row 2, column "split": this row is in "dev", not "test".*--map split='):
        study.declare(rows, split_at="2025-05-01", reading=SKIPPING)
    assert study.declare(rows[:1], split_at="2025-05-01", dry_run=True).details["splits"] == {"train": 1}
    ignoring = Reading(map={"split": ""})
    assert study.declare(rows, split_at="2025-05-01", reading=ignoring).details["splits"] == {"train": 1, "test": 1}
