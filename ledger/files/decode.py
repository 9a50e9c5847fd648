"""From a file's bytes to its text."""

import codecs
import re
import sys
import unicodedata
import zlib
from gzip import BadGzipFile, decompress
from pathlib import Path

from ledger.errors import InputError
from ledger.results import Notes

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_FENCE = re.compile(r"\A\s*```\w*\n(.*\n)```\s*\Z", re.DOTALL)


def read_bytes(path: str) -> bytes:
    try:
        raw = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return decompress(raw) if raw[:2] == b"\x1f\x8b" else raw
    except (BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}. Get it again.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def text_of(raw: bytes, name: str, encoding: str | None, notes: Notes) -> str:
    """With plain line ends and composed accents, so that the same words are the same text."""
    encoding = encoding or _guess(raw, name, notes)
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise InputError(f'there is no encoding "{encoding}". Try utf-8, cp1252 or the like.') from None
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{name}, row {line}: this is not {encoding} text. Pass its --encoding.") from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if "```" in text[:20] and (fenced := _FENCE.match(text)):  # pasted from a chat
        text = "\n" + fenced[1]  # the line end keeps the rows' numbers
    return unicodedata.normalize("NFC", text)


def _guess(raw: bytes, name: str, notes: Notes) -> str:
    for bom, encoding in _BOMS:
        if raw.startswith(bom):
            return encoding
    start = raw[:200]
    if start.count(0) * 4 > len(start):  # in UTF-16, every other byte of Western text is zero
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        raw.decode()
    except UnicodeDecodeError:
        # Western text has lone accents. Runs of high bytes mean another script, or damaged UTF-8.
        if re.search(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]", raw):
            return "utf-8"
        notes.info(f"{name} is not UTF-8, so it was read as Windows-1252. Pass --encoding if that is wrong.")
        return "cp1252"
    return "utf-8"
