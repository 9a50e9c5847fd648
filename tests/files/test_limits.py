"""The limits on what a file may hold."""

import gzip
import resource
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.styles import Font
from pyarrow import parquet

from ledger import Reading
from ledger.files import decode, limits
from samples import book, edited, merging
from studies import case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow


def under_a_gigabyte(*words, status):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))

    return cli(*words, status=status, preexec_fn=cap, env={"OPENBLAS_NUM_THREADS": "1"})


def test_the_empty_cells_of_a_workbook_cost_nothing(study):
    made = book(["Cases"], ["id", "question", "cutoff"], ["E", "Q?", "2025-01-01"])
    made.active["XFD1048576"].font = Font(bold=True)
    for row in range(4, 1000):
        made.active[f"XFD{row}"] = " "
    made.save("b.xlsx")
    edited("b.xlsx", *merging("A1:C1", "E1:XFC1048576"))
    assert "1 declared" in under_a_gigabyte("declare", "b.xlsx", status=0).stdout


def test_a_gigabyte_in_one_row_is_refused_before_it_is_inflated(study):
    Path("c.gz").write_bytes(gzip.compress(b"id,question,cutoff\nE,") + gzip.compress(b"a" * 2**20) * 1024)
    assert "limit of 64 MiB" in under_a_gigabyte("declare", "c.gz", status=2).stderr


def test_inflation_is_limited_in_every_container(study, monkeypatch):
    monkeypatch.setattr(limits, "_ANY_INFLATION_UP_TO", limits.MIB)
    Path("c.gz").write_bytes(gzip.compress(b"id,question,cutoff" + b"\n" * 2 * limits.MIB))
    parquet.write_table(pa.table({"id": pa.repeat(1, 10**6)}), "c.parquet")
    book(["id"]).save("c.xlsx")
    edited("c.xlsx", b"</sheetData>", b" " * 4 * limits.MIB + b"</sheetData>")
    for name in ("c.gz", "c.parquet", "c.xlsx"):
        with study.refuses("bad-input", f"{name} inflates to more than 1 MiB"):
            study.declare(name)


def test_what_repeats_counts_each_time(study):
    long = pa.DictionaryArray.from_arrays(pa.repeat(0, 3000), ["é" * limits.MIB])
    parquet.write_table(pa.table({"question": long}), "c.parquet", compression="zstd", dictionary_pagesize_limit=10**7)
    with study.refuses("bad-input", '"question" has over 2,048 MiB'):
        study.declare("c.parquet")
    parent = {f"key {n}": 1 for n in range(4000)} | {"markets": [{"id": 1}] * 4000}
    with study.refuses("bad-input", "stray columns"):
        study.declare([parent], reading=Reading(rows="markets"))


def test_a_row_past_the_limit_is_named_with_its_column(study, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW", 1000)
    rows = [case("E"), case("F", notes="line\n" * 300)]
    pd.DataFrame(rows).to_csv("c.csv")
    for name, row in (("c.csv", 3), (jsonl("c.jsonl", rows), 2)):
        with study.refuses("bad-input", f'row {row}, column "notes": a row takes more'):
            study.declare(name)


def test_a_table_that_is_nearly_all_gaps_is_refused(study):
    with study.refuses("bad-input", "stray columns"):
        study.declare([{f"key {n}": 1} for n in range(4000)])
    made = book(*([n] for n in range(1000)))
    made.active["XFD1"] = "far"
    made.save("b.xlsx")
    with study.refuses("bad-input", "stray columns"):
        study.declare("b.xlsx")


def test_a_workbook_that_goes_past_the_last_row_is_refused(study):
    book(["id", "question", "cutoff"], ["E", "Q?", "2025-01-01"]).save("tall.xlsx")
    with study.refuses("bad-input", "past row 1,048,576"):
        study.declare(edited("tall.xlsx", b'<row r="2"', b'<row r="99999999999"'))


def test_columns_are_limited_in_every_type_of_file(study, monkeypatch):
    monkeypatch.setattr(limits, "MAX_COLUMNS", 50)
    wide = case("E") | {f"c{n}": 1 for n in range(50)}
    book(list(wide), list(wide.values())).save("c.xlsx")
    pd.DataFrame([wide]).to_parquet("c.parquet")
    files = [
        "c.xlsx",
        "c.parquet",
        jsonl("c.jsonl", [wide]),
        write("empty.csv", "id,question,cutoff\nE,Q?,2025-01-01" + "," * 50),
        write("lines.csv", "id,question,cutoff\nE,Q?,2025-01-01" + ',"\n"' * 50),
    ]
    for name in files:
        with study.refuses("bad-input", "more than the limit of 50 columns"):
            study.declare(name, reading=Reading(skip_invalid=True))
    commas = "a, " * 60
    write("c.csv", f'id,question,cutoff\nE,"{commas}\n\n{commas}""{commas}""",2025-01-01\n')
    study.declare("c.csv")
    assert study.show("E")["question"] == f'{commas}\n\n{commas}"{commas}"'


def test_gaps_are_counted_over_all_the_batches(study, monkeypatch):
    monkeypatch.setattr(decode, "CHUNK_SIZE", 2000)
    with study.refuses("bad-input", "stray columns"):
        study.declare(jsonl("c.jsonl", [{f"key {n}": 1} for n in range(4000)]))


LONG = "x" * 300_000


@pytest.mark.parametrize(
    ("fields", "column"),
    [
        ({"question": LONG}, "question"),
        ({"notes": LONG}, "notes"),
        ({"query": LONG}, "query"),
        ({"group": LONG[:2000]}, "group"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_size_error_names_the_column(study, fields, column):
    rows = [case("E", notes="short"), case("F", **{"notes": "short"} | fields)]
    with study.refuses("bad-input", f'row 2, column "{column}".*--skip-invalid'):
        study.declare(rows, show="notes")
    assert study.declare(rows, show="notes", reading=Reading(skip_invalid=True)).details["file"]["invalid"] == 1


def test_a_size_error_names_the_column_of_a_prediction(study):
    rows = [{"id": "A", "probability": 0.5, "why": LONG}, {"id": "B", "probability": 0.5}]
    with study.refuses("bad-input", 'row 1, column "why".*256 KiB'):
        study.predict("r", rows, reading=Reading(map={"cites": "why"}))
    counts = study.predict("r", rows, reading=Reading(map={"cites": "why"}, skip_invalid=True)).counts
    assert (counts["committed"], counts["invalid"]) == (1, 1)


def test_an_export_to_json_says_that_it_is_json_lines(study):
    assert "JSON Lines" in cli("export", "cases", "-o", "x.json").stderr
    assert "JSON Lines" not in cli("export", "cases", "-o", "x.jsonl").stderr
    assert cli_json("export", "cases", "-o", "x.json") == {"output": "x.json"}
