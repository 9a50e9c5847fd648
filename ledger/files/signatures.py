"""Telling by its first bytes that a file is no text, and naming what it is if it cannot be read."""

import io
import re
from zipfile import BadZipFile, ZipFile

from ledger.kernel.errors import InputError
from ledger.kernel.text import some

ZIP = b"PK\x03\x04"  # which an xlsx workbook is
PARQUET = b"PAR1"

_SAVE = "Save its rows as CSV, JSON, xlsx or Parquet."
_UNPACK = "Unpack it first. Only gzip is undone here."
_UNREADABLE = (
    (rb"\xd0\xcf\x11\xe0", "an old Excel workbook (xls), or one with a password", "Save it as xlsx with none, or CSV."),
    (rb"SQLite format 3\x00", "a SQLite database", _SAVE),
    (rb"%PDF", "a PDF document", _SAVE),
    (rb"ARROW1\x00\x00|FEA1\x00|\xff\xff\xff\xff", "an Arrow or Feather file", _SAVE),
    (rb"\x80[\x02-\x05]", "a Python pickle", _SAVE),
    (rb"\x93NUMPY", "a NumPy array", _SAVE),
    (rb"\x89HDF\r\n", "an HDF5 file", _SAVE),
    (rb"Obj\x01", "an Avro file", _SAVE),
    (rb"(RD[XA][23]\n)?X\n\x00\x00\x00", "an R data file", _SAVE),
    (rb"<stata_dta>", "a Stata file", _SAVE),
    (rb"\$FL[23]@", "an SPSS file", _SAVE),
    (rb"\x89PNG\r\n|\xff\xd8\xff", "an image", _SAVE),
    (rb"BZh[1-9]1AY&SY", "compressed with bzip2", _UNPACK),
    (rb"\xfd7zXZ\x00", "compressed with xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb"(?s).{257}ustar(\x00|  \x00)", "a tar archive", _UNPACK),
    (rb"version https://git-lfs\.", "a Git LFS pointer, and not the file itself", "Get that with `git lfs pull`."),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|table)\b", "a web page (HTML)", f"Check the download. {_SAVE}"),
    (rb"(\xef\xbb\xbf)?\s*<(\?xml|rss|feed)\b", "XML, as an RSS feed is", _SAVE),
)
_BY_MEMBER = {
    "content.xml": "an OpenDocument file (ods)",
    "xl/workbook.bin": "a binary Excel workbook (xlsb)",
    "word/document.xml": "a Word document",
    "Index/Document.iwa": "a Numbers or Pages document",
}


def require_no_other_format(raw: bytes, name: str) -> None:
    """For what would otherwise be taken for text."""
    start = raw[:512]
    for signature, what, advice in _UNREADABLE:
        if re.match(signature, start):
            raise InputError(f"{name} is {what}. {advice}")


def require_a_workbook(raw: bytes, name: str) -> None:
    """For a zip archive."""
    try:
        with ZipFile(io.BytesIO(raw)) as archive:
            members = archive.namelist()
    except (BadZipFile, NotImplementedError, ValueError):
        raise InputError(f"{name} is a damaged xlsx workbook or zip archive. Get it again.") from None
    for member, what in _BY_MEMBER.items():
        if member in members:
            raise InputError(f"{name} is {what}. {_SAVE}")
    if "[Content_Types].xml" not in members:
        raise InputError(f"{name} is a zip archive of {some(members)}. {_UNPACK}")
