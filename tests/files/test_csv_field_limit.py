"""The `csv` module's limit on a cell belongs to the host program."""

import csv

import pytest

from ledger import InputError
from studies import Study, write


def test_a_long_cell_is_read_and_the_csv_limit_is_put_back():
    before = csv.field_size_limit(1000)
    try:
        study = Study.init()
        study.declare(write("long.csv", f"id,question,cutoff\nA,{'x' * 200_000},2025-03-01\n"))
        assert (len(study.show("A")["question"]), csv.field_size_limit()) == (200_000, 1000)
        with pytest.raises(InputError, match="quote is not closed"):
            study.declare(write("open.csv", 'id,question,cutoff\nB,"x,2025-03-01\n'))
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(before)
