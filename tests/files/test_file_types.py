"""Files of a type that cannot be read are refused, and never misread."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile
from pathlib import Path

import pytest

from ledger import Reading
from samples import EXPECTED, PLAIN, book, declared, frame, read
from studies import Study, case, write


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


def tarred():
    """Past its own header, the archive is a valid CSV file."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        archive.add(write("inside.csv", PLAIN))
    return content.getvalue()


OTHER_TYPES = {
    "old Excel": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "SQLite": lambda: Study.init("other.db").path.read_bytes(),
    "Feather": arrow,
    "pickle": lambda: pickle.dumps([case("E")]),
    "pickle of a CSV file": lambda: pickle.dumps(PLAIN),
    "bzip2": lambda: bz2.compress(b"id"),
    "xz": lambda: lzma.compress(b"id"),
    "empty tar": lambda: gzip.compress(tarfile.TarInfo("rows.csv").tobuf()),
    "tar": tarred,
    "web page": lambda: b"\n<!DOCTYPE html>\n<html>",
    "RSS": lambda: b'<?xml version="1.0"?><rss>',
}


@pytest.mark.parametrize("options", [{}, {"skip_invalid": True, "encoding": "latin-1"}], ids=["plain", "lenient"])
@pytest.mark.parametrize("name", OTHER_TYPES)
def test_another_type_is_refused_with_the_list_of_types(study, name, options):
    Path("rows.csv").write_bytes(OTHER_TYPES[name]())
    with study.refuses("bad-input", "rows.csv is not a type of file.*CSV, TSV, JSON, JSON Lines, xlsx or Parquet"):
        study.declare("rows.csv", reading=Reading(**options))


@pytest.mark.parametrize(
    "others", [(), ("data/", "__MACOSX/data/._rows.csv", "data/.DS_Store")], ids=["alone", "macOS"]
)
def test_a_zip_that_holds_one_file_is_that_file(others):
    Path("rows.zip").write_bytes(zipped("data/rows.csv", *others))
    assert read("rows.zip") == EXPECTED


def test_a_zipped_workbook_is_read():
    book(["id", "question", "cutoff"], ["E", "E?", "2025-01-01"]).save("b.xlsx")
    with zipfile.ZipFile("b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("b.xlsx")
    assert declared("b.zip", "id") == [("E",)]


def test_a_zip_of_several_files_names_them(study):
    Path("rows.ods").write_bytes(zipped("mimetype", "content.xml"))
    with study.refuses("bad-input", 'zip archive of 2 files: "mimetype", "content.xml". Unpack it.*xlsx or CSV'):
        study.declare("rows.ods")


def test_a_zip_whose_inflation_cannot_be_limited_is_refused(study):
    with zipfile.ZipFile("rows.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("rows.csv", PLAIN)
    with study.refuses("bad-input", "unusual kind of compression. Unpack it first"):
        study.declare("rows.zip")


def test_a_zip_with_a_changed_byte_is_called_damaged(study):
    Path("rows.zip").write_bytes(zipped("rows.csv").replace(b"Snow", b"Rain"))
    with study.refuses("bad-input", "damaged xlsx workbook or zip archive"):
        study.declare("rows.zip")


def test_a_word_document_is_no_workbook(study):
    Path("rows.csv").write_bytes(zipped("[Content_Types].xml", "word/document.xml"))
    with study.refuses("bad-input", "rows.csv is not a readable xlsx workbook"):
        study.declare("rows.csv")


def test_a_git_lfs_pointer_is_refused_with_its_first_line(study):
    write("rows.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with study.refuses("bad-input", 'rows.csv has no column "question". It has "version https://git-lfs'):
        study.declare("rows.csv")


def test_column_names_in_angle_brackets_are_no_markup():
    write("c.csv", "<TICKER>,<DATE>\nX,20250301\n")
    assert declared("c.csv", "cutoff", map={"question": "<TICKER>", "cutoff": "<DATE>"}) == [("2025-03-01",)]


def test_a_workbook_that_was_cut_short_is_called_damaged(study):
    Path("rows.xlsx").write_bytes(zipped("[Content_Types].xml", "xl/workbook.xml")[:-30])
    with study.refuses("bad-input", "damaged xlsx workbook"):
        study.declare("rows.xlsx")
