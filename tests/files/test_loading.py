"""A large file stops at an early error, and is never refused for one that the rest of it takes back."""

import gzip
import json
from pathlib import Path

import pytest

from ledger import LedgerError, Reading
from ledger.files import decode, loading, sheet
from oversize import gzipped, workbook
from samples import book, declared, edited, merging
from studies import Study, case, jsonl, write

HEADER = "id,question,cutoff,resolves,outcome\n"
ROW = "A,Ferry?,2025-01-01,2025-02-01,yes\n"


def with_an_open_quote(name):
    """A reader that comes to its end stops there, before any cell is judged."""
    Path(name).write_bytes(Path(name).read_bytes() + gzip.compress(b'"'))
    return name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "start", "repeated", "problem"),
    [
        ("declare", f"{HEADER}x\n", ROW, "row 2: 1 cell under 5"),
        ("declare", HEADER + ROW.replace("2025-01-01", "never"), ROW, 'row 2, column "cutoff"'),
        ("declare", HEADER + ROW * 3000 + "Z,Q?,2025-03-01,2025-02-01,\n", ROW, "row 3002.*--delay"),
        ("declare", f"{HEADER}Z,Q?,2025-01-01,,maybe\n", ROW, 'row 2, column "outcome"'),
        ("declare", "id,q,cutoff,resolves,outcome\n", ROW, 'no column "question"'),
        ("declare", f"{json.dumps(case('Z'))}\n" * 20, "x\n", "row 21, column 1: this is not JSON"),
        ("seal", "id,outcome\nA,maybe\n", "A,yes\n", 'row 2, column "outcome"'),
        ("seal", "id,outcome\nZ,yes\n", "A,yes\n", 'case "Z" is not declared'),
        ("predict", "id,probability\nA,often\n", "A,0.5\n", 'row 2, column "probability"'),
        ("predict", "id,probability\nA,0.1\n", "A,0.5\n", "row 3.*different content"),
        ("corpus", "text,indexed_at\nNews,never\n", "News,2025-01-01\n", 'row 2, column "indexed_at"'),
        ("series", "series,date,value,indexed_at\ns,2025-01-01,x,2025-01-01\n", "s,2025-01-01,1,2025-01-01\n", "row 2"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_early_error_stops_the_reading(command, start, repeated, problem):
    study = Study.init()
    study.declare([case("A", question="Ferry?", cutoff="2025-01-01", resolves="2025-02-01")])
    file = with_an_open_quote(gzipped("rows.gz", start, repeated, megabytes=12))
    commands = {
        "predict": lambda: study.predict("r", file),
        "declare": lambda: study.declare(file),
        "seal": lambda: study.seal(file),
        "corpus": lambda: study.fetch(f"corpus:{file}"),
        "series": lambda: study.fetch(f"series:{file}"),
    }
    with pytest.raises(LedgerError, match=problem):
        commands[command]()


@pytest.mark.slow
def test_an_early_error_stops_the_reading_of_a_workbook_and_of_a_json_list(study):
    workbook("b.xlsx", [["id", "question", "cutoff"], ["Z", "Q?", "never"]], ["Y", "Q?", "2025-01-01"], 50_000)
    with study.refuses("bad-input", 'row 2, column "cutoff"'):
        study.declare(edited("b.xlsx", b"</sheetData>", b"<not well formed"))
    rows = json.dumps([case("Z", cutoff="never"), *[case("Y")] * 40_000])
    with study.refuses("bad-input", 'row 1, column "cutoff"'):
        study.declare(write("c.json", f"{rows[:-1]}, not JSON"))


@pytest.fixture
def in_parts(monkeypatch):
    """Every row is checked, in parts of a few rows."""
    monkeypatch.setattr(loading, "_FIRST_CHECK_AT", 1)
    monkeypatch.setattr(loading, "_CHECKED_SHARE", 1)
    monkeypatch.setattr("ledger.files.delimited.BATCH_ROWS", 2)
    monkeypatch.setattr(sheet, "BATCH_ROWS", 2)


def rows_of(*lines):
    return "".join(f"{line.format(number)}\n" for line in lines for number in range(40))


def test_later_rows_still_settle_dates_decimal_marks_filters_and_options(in_parts):
    dates = "id,question,cutoff\n" + rows_of("a{},Q?,03/04/2025", "b{},Q?,13/04/2025")
    assert declared(write("c.csv", dates), "cutoff")[0] == ("2025-04-03",)
    assert declared("c.csv", "id", where={"id": "b39"}) == [("b39",)]
    ranges = "id\tquestion\tcutoff\tkind\tlow\thigh\n" + rows_of("a{}\tQ?\t2025-01-01\tnumeric\t900\t1.200")
    assert declared(write("c.tsv", f"{ranges}b\tQ?\t2025-01-01\tnumeric\t0,5\t2\n"), "high")[0] == (1200,)
    options = "id,question,cutoff,options,outcome\n" + rows_of("a{},Q?,2025-01-01,x,y", "a{},Q?,2025-01-01,y,y")
    assert declared(write("c.csv", options), "options")[0] == (["x", "y"],)


def test_a_column_may_first_come_in_a_later_line(in_parts, study):
    rows = [case(f"a{number}") for number in range(40)] + [case("b", note="late")]
    assert study.declare(jsonl("c.jsonl", rows), show="note").counts["declared"] == 41


def test_what_is_left_out_is_not_judged(in_parts, study):
    rows = "id,question,cutoff,resolves,outcome\n" + rows_of("a{},Q{{}}?,2025-01-01,2026-01-01,maybe")
    file = write("c.csv", f"{rows}b,Q?,2025-01-01,2025-02-01,yes\n")
    assert study.declare(file, due_by="2025-06-01").counts["declared"] == 1
    updates = "id,made_at,probability\n" + rows_of("A,2025-01-01T00:{:02}Z,superseded") + "A,2025-02-01,0.5\n"
    assert study.predict("r", write("p.csv", updates), reading=Reading(aggregate="last")).counts["committed"] == 1


def test_a_forecast_whose_rows_are_far_apart_is_whole_in_the_end(in_parts):
    study = Study.init()
    study.declare([case(f"a{number}", kind="numeric", low=0, high=9, levels="0.1|0.5|0.9") for number in range(40)])
    rows = "id,level,value\n" + rows_of("a{},0.1,1", "a{},0.5,2", "a{},0.9,3")
    assert study.predict("r", write("p.csv", rows)).counts["committed"] == 40


def test_blank_lines_keep_the_rows_numbers_and_stay_inside_quotes(study, monkeypatch):
    monkeypatch.setattr(decode, "CHUNK_SIZE", 64)
    blank = "\n , \n,,\n" * 50
    text = f'id,question,cutoff\n{blank}E,"One{blank}two",2025-01-01\n{blank}'
    assert declared(write("c.csv", text), "question") == [(f"One{blank}two",)]
    with study.refuses("bad-input", 'row 303, column "cutoff"'):
        study.declare(write("c.csv", f"{text}F,Q?,never\n"))


def test_rows_of_empty_quotes_are_blank_but_a_quoted_quote_is_not(study):
    with study.refuses("bad-input", 'row 5, column "question": this cell is empty'):
        study.declare(write("c.csv", 'id,question,cutoff\n"","",""\n"" ,"",\n""\n"""","",""\n'))


def test_a_merged_cell_holds_from_one_batch_to_the_next(monkeypatch):
    monkeypatch.setattr("ledger.files.workbook._BATCH_CELLS", 1)
    book(["id", "question", "cutoff"], ["E", "E?", "2025-01-01"], *([n, "Q?", "hidden"] for n in range(60))).save(
        "b.xlsx"
    )
    assert declared(edited("b.xlsx", *merging("C2:C62")), "cutoff") == [("2025-01-01",)] * 61


@pytest.mark.parametrize("end", [",]", "", " {}]", "] x", ", ]"])
def test_a_json_list_that_does_not_end_properly_is_refused(study, end):
    with study.refuses("bad-input", "this is not JSON"):
        study.declare(write("c.json", f"[{json.dumps(case('E'))}{end}"))
