"""What rows come in: JSON's layouts, Parquet, workbooks and encodings; and the limits on them."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import re
import resource
import sys
import tarfile
import zipfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from openpyxl import Workbook
from openpyxl.styles import Font
from pyarrow import parquet

from ledger import Reading
from ledger.files import limits
from studies import Study, case, cli, cli_json, jsonl, write
from test_files import EXPECTED, PLAIN, read


def frame():
    return pd.read_csv(io.StringIO(PLAIN))


def declared(source, *fields, **options):
    study = Study.init(f"{len(list(Path().glob('*.db')))}.db")
    study.declare(source, reading=Reading(**options))
    return [tuple(row[field] for field in fields) for row in study.rows("cases")]


# JSON


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_every_layout_of_pandas(orient):
    frame().to_json("rows.json", orient=orient)
    assert read("rows.json") == EXPECTED


def test_columns_as_lists_and_an_index_of_ids():
    assert read(write("lists.json", json.dumps(frame().to_dict("list")))) == EXPECTED
    assert read(write("grid.txt", json.dumps([list(frame()), *frame().to_dict("split")["data"]]))) == EXPECTED
    frame().set_index("id").to_json("indexed.json")
    assert read("indexed.json", map={"id": "index"}) == EXPECTED


def test_pandas_dates_are_unix_times_and_say_so(study):
    text = '{"id":{"0":"a","1":"b"},"question":{"0":"A?","1":"B?"},"cutoff":{"0":1740787200000,"1":1740787200000}}'
    result = study.declare(write("c.json", text))
    assert (result.counts["declared"], study.show("a")["cutoff"]) == (2, "2025-02-28")
    assert any("YYYY-MM-DD" in note for note in result.notes)


def test_one_row_of_objects_is_no_data_frame():
    row = {"game": {"id": "g", "question": "Q?"}, "times": {"cutoff": "2025-01-01"}}
    paths = {"id": "game.id", "question": "game.question", "cutoff": "times.cutoff"}
    assert declared(jsonl("one.json", [row]), "id", map=paths) == [("g",)]


def test_nan_is_empty_in_every_field():
    nan = float("nan")
    rows = [case("a", outcome=1, group="g", split="test"), case("b", resolves=nan, outcome=nan, group=nan, split=nan)]
    study = Study.init()
    result = study.declare(
        write("c.json", json.dumps([row | {"options": nan, "note": nan} for row in rows])), tag="note"
    )
    assert (result.counts["sealed"], result.cases) == (1, {"empty": ["b"]})
    assert study.data("case.declared")[1].keys() == {"case", "question", "cutoff", "split", "kind"}
    forecasts = [{"id": "a", "probability": 0.5, "rationale": nan}, {"id": "b", "probability": nan}]
    counts = study.predict("r", jsonl("p.jsonl", forecasts)).counts
    assert (counts["committed"], counts["empty"], "rationale" in study.answers()["a"]) == (1, 1, False)


EVENTS = [
    {"id": "e1", "start": "2025-01-01", "markets": [{"id": "m1", "question": "A?"}, {"id": "m2", "question": "B?"}]},
    {"id": "e2", "start": "2025-01-02", "markets": []},
    {"id": "e3", "start": "2025-01-03", "markets": [{"id": "m3", "question": "C?", "outcome": "yes"}]},
]
MARKETS = [("m1", "2025-01-01", "e1"), ("m2", "2025-01-01", "e1"), ("m3", "2025-01-03", "e3")]
OF_PARENTS = {"cutoff": "start", "cluster": "parent.id"}


def test_rows_nested_in_each_item_of_any_container():
    pd.DataFrame(EVENTS).to_csv("events.csv")
    pd.DataFrame(EVENTS).to_parquet("events.parquet")
    pd.DataFrame(EVENTS).to_json("events.json")
    write("page.json", json.dumps({"events": EVENTS, "next": None}))
    for source in (EVENTS, jsonl("events.jsonl", EVENTS), "page.json", "events.csv", "events.parquet", "events.json"):
        assert declared(source, "id", "cutoff", "cluster", rows="markets", map=OF_PARENTS) == MARKETS
    write("two.json", json.dumps({"open": {"events": EVENTS}, "closed": {"events": []}}))
    assert declared("two.json", "id", "cutoff", "cluster", rows="open.events.markets", map=OF_PARENTS) == MARKETS


@pytest.mark.parametrize("cell", ['[{"id": "m4", "ques', "#REF!"])
def test_a_list_of_rows_that_was_cut_short_is_an_invalid_row(study, cell):
    events = [*EVENTS, EVENTS[0] | {"markets": cell}]
    with study.refuses("bad-input", 'row 4, column "markets".*cut short.*--skip-invalid'):
        study.declare(events, reading=Reading(rows="markets", map=OF_PARENTS))


def test_a_parents_list_is_not_offered_as_the_rows(study):
    with study.refuses("bad-input", 'no column "cutoff"') as caught:
        study.declare([EVENTS[0] | {"tags": [{"name": "x"}]}], reading=Reading(rows="markets"))
    assert "--rows" not in caught.value.message


def test_the_first_error_names_the_path_and_the_same_maps_then_work(study):
    write("e.json", json.dumps({"id": "top", "data": {"events": EVENTS, "users": [{"id": "u"}]}}))
    words = "declare", "e.json", "--map", "id=markets.id", "--map", "cutoff=events.start"
    assert "--rows data.events or --rows data.events.markets" in cli(*words, status=2).stderr
    assert "--rows data.events.markets" in cli(*words, "--rows", "data.events", status=2).stderr
    assert 'no "data.event" for --rows' in cli(*words, "--rows", "data.event", status=2).stderr
    said = cli(*words, "--rows", "data.events.markets", "--tag", "parent.parent.parent.id").stderr
    assert 'no rows under "markets" in 1 item' in said
    assert study.show("m3")["tags"] == {"parent.parent.parent.id": "top"}


def test_a_nested_row_takes_no_gap_from_its_parent_and_hides_its_outcome(study):
    events = [{"id": "e", "cutoff": "2025-01-01", "markets": [{"id": "m", "question": "A?", "outcome": 1}] * 2}] * 2
    with study.refuses("bad-input", "belongs to the outcome"):
        study.declare(events, show="markets.outcome", reading=Reading(rows="markets"))
    with study.refuses("bad-input", 'no column "markets"'):
        study.declare(events, show="markets", reading=Reading(rows="markets"))
    events[1] = events[1] | {"markets": [{"id": "n", "question": "B?"}, {"question": "C?"}]}
    with study.refuses("bad-input", r'row 2\.2, column "id": this cell is empty'):
        study.declare(events, reading=Reading(rows="markets"))


# Parquet


def test_parquet_as_pandas_writes_it():
    rows = frame().astype({"probability": "float32", "outcome": "category", "cutoff": "datetime64[ns]"})
    rows.index = pd.RangeIndex(1, 3, name="id")
    rows.drop(columns="id").to_parquet("rows.bin")
    assert read("rows.bin") == EXPECTED


def test_parquets_own_types():
    table = {
        "id": [b"E"],
        "question": ["Q?"],
        "cutoff": pa.array([1740805200_000_000_123], pa.timestamp("ns", "America/New_York")),
        "resolves": [date(2025, 4, 1)],
        "options": [["x", "y"]],
        "price": [Decimal("0.10")],
        "probabilities": pa.array([[("x", 0.25), ("y", 0.75)]], pa.map_(pa.string(), pa.float32())),
    }
    parquet.write_table(pa.table(table), "t.parquet")
    study = Study.init()
    study.declare("t.parquet", show="price")
    study.predict("r", "t.parquet")
    shown = study.show("E")
    assert (shown["cutoff"], shown["resolves"], shown["context"]) == ("2025-02-28", "2025-04-01", {"price": 0.1})
    assert study.answers()["E"]["probabilities"] == {"x": 0.25, "y": 0.75}


def test_parquets_days_and_long_ids_are_as_in_csv():
    table = {"n": [Decimal(12345678901234567891)], "cutoff": pd.to_datetime(["2025-03-01"])}
    parquet.write_table(pa.table(table), "t.parquet")
    found = declared("t.parquet", "id", "question", map={"id": "n"}, set={"question": "Rain on {cutoff}?"})
    assert found == [("12345678901234567891", "Rain on 2025-03-01?")]


def test_parquet_without_its_extra_or_damaged(study, monkeypatch):
    frame().to_parquet("t.parquet")
    Path("cut.parquet").write_bytes(Path("t.parquet").read_bytes()[:-20])
    with study.refuses("bad-input", "not a readable Parquet"):
        study.declare("cut.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with study.refuses("bad-input", r"Parquet.*\[parquet\].*data frame"):
        study.declare("t.parquet")


# What cannot be read


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, PLAIN)
    return content.getvalue()


def arrow():
    content = io.BytesIO()
    frame().to_feather(content)
    return content.getvalue()


def test_what_cannot_be_read_is_named(study):
    foreign = {
        'a zip archive of "question_data.csv"': zipped("question_data.csv"),
        "OpenDocument": zipped("mimetype", "content.xml"),
        "Word": zipped("[Content_Types].xml", "word/document.xml"),
        "old Excel": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
        "SQLite": study.path.read_bytes(),
        "Feather": arrow(),
        "pickle": pickle.dumps([case("E")]),
        "bzip2": bz2.compress(b"id"),
        "xz": lzma.compress(b"id"),
        "tar": gzip.compress(tarfile.TarInfo("rows.csv").tobuf()),
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "web page": b"\n<!DOCTYPE html>\n<html>",
        "RSS": b'<?xml version="1.0"?><rss>',
    }
    for what, content in foreign.items():
        Path("rows.csv").write_bytes(content)
        with study.refuses("bad-input", f"rows.csv is .*{what}"):
            study.declare("rows.csv")


# Text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_no_rare_sign_sways_the_encoding(encoding):
    """Rated on these rows, each would lose to another encoding."""
    for text in ("₹1,700 crore", "<meta charset=windows-1252> é", "a\x1b[31mb", "𝐁𝐨𝐥𝐝", "a\u200bb", "½ × ¼"):  # noqa: RUF001
        Path("c.csv").write_bytes(f'id,question,cutoff\nE,"{text}",2025-01-01\n'.encode(encoding))
        assert declared("c.csv", "question") == [(text,)]


def test_another_code_page_draws_the_note_and_takes_the_option(study):
    Path("c.csv").write_bytes("id,question,cutoff\nE,Привет,2025-01-01\n".encode("cp1251"))
    note = "c.csv is not UTF-8, so it was read as Windows-1252. Pass --encoding if that is wrong."
    assert note in study.declare("c.csv", dry_run=True).notes
    assert declared("c.csv", "question", encoding="cp1251") == [("Привет",)]


@pytest.mark.parametrize("end", [b"", b"\r"], ids=["odd", "even"])
def test_a_stray_byte_blames_no_wrong_row(study, end):
    Path("c.csv").write_bytes(
        b"id,question,cutoff\ra,Ferry?,2025-03-01\rb,\x8c\xe6\x8c\xe6mill\x9d?,2025-03-01\r" + end
    )
    with study.refuses("bad-input", r"^bad-input: c.csv [^,]*(,| ).*--encoding latin-1"):
        study.declare("c.csv")
    with study.refuses("bad-input", "line 3: this is not cp1252"):
        study.declare("c.csv", reading=Reading(encoding="cp1252"))
    assert study.declare("c.csv", reading=Reading(encoding="latin-1")).counts["declared"] == 2


def test_half_an_emoji_and_excels_line_end():
    rows = [case("E", question="Cut \ud83d, whole \U0001f600?_x000D_\nNext_x000D_last", more={"a": ["\ude00"]})]
    for source in (rows, jsonl("c.jsonl", rows)):
        study = Study.init(f"{type(source).__name__}.db")
        study.declare(source, show="more")
        assert study.show("E")["question"] == "Cut \ufffd, whole \U0001f600?\nNext\nlast"
        assert study.show("E")["context"] == {"more": {"a": ["\ufffd"]}}


# Workbooks


def book(*rows):
    made = Workbook()
    for row in rows:
        made.active.append(row)
    return made


def edited(path, old, new):
    """For what openpyxl does not write."""
    with zipfile.ZipFile(path) as source:
        members = {name: source.read(name) for name in source.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    members[sheet], changes = re.subn(old, new, members[sheet])
    assert changes == 1
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name, content in members.items():
            target.writestr(name, content)
    return path


def merging(*blocks):
    cells = "".join(f'<mergeCell ref="{block}"/>' for block in blocks)
    return b"</sheetData>", f"</sheetData><mergeCells>{cells}</mergeCells>".encode()


def test_what_a_workbook_hides_or_leaves_empty():
    rows = [1, "A?_x000D_\nMore", "2025-01-01", "g"], [2, "B?", "2025-01-02", "hidden"], [3, "C?", "2025-01-03", "=1"]
    book(["id", "question", "cutoff", "group"], *rows).save("b.xlsx")
    edited("b.xlsx", rb'<c r="D4"[^>]*>', b'<c r="D4" t="str">')  # as Excel saves a formula that gave ""
    first, second, third = declared(edited("b.xlsx", *merging("D2:D3")), "question", "case_group")
    assert (first, second, third[1][:2]) == (("A?\nMore", "g"), ("B?", "g"), "q-")


def test_a_date_cell_matches_its_day():
    book(["id", "question", "cutoff"], ["E", "E?", date(2025, 1, 1)], ["F", "F?", date(2025, 1, 2)]).save("b.xlsx")
    assert declared("b.xlsx", "id", where={"cutoff": "2025-01-02"}) == [("F",)]


# Limits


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
