"""xlsx workbooks."""

from datetime import date, datetime

import pytest
from openpyxl import Workbook

from ledger import Reading
from samples import EXPECTED, book, declared, edited, merging, read
from studies import Study, case


@pytest.mark.slow
def test_a_workbook(study):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in (["Forecasts"], [], ["Id", "Question", "Cutoff", "Resolves", "Outcome", "Probability"]):
        sheet.append(row)
    for name, question, cutoff, resolves, outcome, p in EXPECTED:
        sheet.append(
            [float(name), question, datetime.fromisoformat(cutoff), date.fromisoformat(resolves), bool(outcome), p]
        )
    book.save("book.xlsx")
    assert read("book.xlsx") == EXPECTED
    sheet["E5"] = "=1+0"
    book.save("book.xlsx")
    with study.refuses("invalid-value", 'row 5, column "outcome"'):
        study.declare("book.xlsx")


def test_a_workbooks_numbers_are_read_as_shown():
    study, book = Study.init(), Workbook()
    study.declare(map(case, ["007", "8", "9"]))
    for row in (["id", "probability"], [7, 0.07], [8, 20], [9, 0.5]):
        book.active.append(row)
    for cell, form in {"A2": "000", "B2": "0%", "B4": '0.0"%"'}.items():
        book.active[cell].number_format = form
    book.save("p.xlsx")
    study.predict("r", "p.xlsx", reading=Reading(percent=True))
    assert [data["probability"] for data in study.data("prediction.committed")] == [0.07, 0.2, 0.005]


def test_a_merged_cell_counts_for_each_row():
    book = Workbook()
    rows = [["Cases"], ["id", "question", "cutoff", "split"], [1, "A?", "2025-01-01", "train"], [2, "B?"]]
    for row in [*rows, [3, "C?", "2025-02-01", "test"]]:
        book.active.append(row)
    for block in ("A1:D1", "C3:C4", "D3:D4", "A5:A6", "B5:B6", "C5:C6", "D5:D6"):
        book.active.merge_cells(block)
    book.save("merged.xlsx")
    study = Study.init()
    assert study.declare("merged.xlsx").counts == {"declared": 3, "skipped": 0, "sealed": 0}
    found = [(row["cutoff"], row["split"]) for row in study.rows("cases")]
    assert found == [("2025-01-01", "train"), ("2025-01-01", "train"), ("2025-02-01", "test")]


def test_what_a_workbook_hides_or_leaves_empty():
    rows = [1, "A?_x000D_\nMore", "2025-01-01", "g"], [2, "B?", "2025-01-02", "hidden"], [3, "C?", "2025-01-03", "=1"]
    book(["id", "question", "cutoff", "group"], *rows).save("b.xlsx")
    edited("b.xlsx", rb'<c r="D4"[^>]*>', b'<c r="D4" t="str">')  # as Excel saves a formula that gave ""
    first, second, third = declared(edited("b.xlsx", *merging("D2:D3")), "question", "case_group")
    assert (first, second, third[1][:2]) == (("A?\nMore", "g"), ("B?", "g"), "q-")


def test_a_date_cell_matches_its_day():
    book(["id", "question", "cutoff"], ["E", "E?", date(2025, 1, 1)], ["F", "F?", date(2025, 1, 2)]).save("b.xlsx")
    assert declared("b.xlsx", "id", where={"cutoff": "2025-01-02"}) == [("F",)]


@pytest.mark.parametrize("claimed", [b"A1", b"A1:XFD1048576"])
def test_the_range_that_a_sheet_claims_is_ignored(claimed):
    book(["id", "question", "cutoff"], ["E", "E?", "2025-01-01"], ["F", "F?", "2025-01-02"]).save("b.xlsx")
    assert declared(edited("b.xlsx", b"A1:C3", claimed), "id") == [("E",), ("F",)]


def test_a_row_out_of_order_is_not_dropped(study):
    book(["id", "question", "cutoff"], ["E", "E?", "2025-01-01"], ["F", "F?", "2025-01-02"]).save("b.xlsx")
    with study.refuses("bad-input", "row 3 is out of order"):
        study.declare(edited("b.xlsx", b'<row r="2"', b'<row r="4"'))
