"""One small study as a file, and helpers that save and read it in other forms."""

import io
import re
import zipfile
from itertools import count
from pathlib import Path

import pandas as pd
from openpyxl import Workbook

from ledger import Reading
from studies import Study

PLAIN = """id,question,cutoff,resolves,outcome,probability
1,"Café, open?",2025-03-04,2025-03-14,yes,0.07
2,Snow?,2025-03-20,2025-04-01,no,0.5
"""
NUMBERS = count()


def read(source, **options):
    study, reading = Study.init(f"{next(NUMBERS)}.db"), Reading(**options)
    study.declare(source, reading=reading)
    study.predict("r", source, reading=reading)
    study.reveal(source, reading=reading)
    rows = zip(study.rows("cases"), study.rows("predictions"), strict=True)
    return [(c["id"], c["question"], c["cutoff"], c["resolves"], c["outcome"], p["probability"]) for c, p in rows]


EXPECTED = [
    ("1", "Café, open?", "2025-03-04", "2025-03-14", 1, 0.07),
    ("2", "Snow?", "2025-03-20", "2025-04-01", 0, 0.5),
]


def frame():
    return pd.read_csv(io.StringIO(PLAIN))


def declared(source, *fields, **options):
    study = Study.init(f"{len(list(Path().glob('*.db')))}.db")
    study.declare(source, reading=Reading(**options))
    return [tuple(row[field] for field in fields) for row in study.rows("cases")]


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
