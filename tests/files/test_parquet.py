"""Parquet files."""

import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from samples import EXPECTED, declared, frame, read
from studies import Study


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
