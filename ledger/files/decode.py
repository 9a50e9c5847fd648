"""From a file's bytes to its text."""

import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from gzip import BadGzipFile, GzipFile
from hashlib import sha256
from math import inf
from typing import Any, NamedTuple

from ledger.files import limits
from ledger.kernel.errors import InputError
from ledger.results import Notes

ENCODING_ADVICE = "Pass its --encoding. With --encoding latin-1, any bytes are read, each as one character."
_GZIP = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# Every row of CSV or JSON has one of these, so a long stretch with none lies within one row.
_IN_EVERY_ROW = re.compile(rb'[\n\r"\]]')
_FENCE = re.compile(r"\A\s*```\w*\n(.*\n)```\s*\Z", re.DOTALL)


class Decoded(NamedTuple):
    text: str
    encoding: str


def read_bytes(path: str) -> bytes:
    """With any gzip undone."""
    return b"".join(pieces_of(path))


def sha256_of(path: str) -> str:
    """Of the same bytes, without holding them."""
    digest = sha256()
    for piece in pieces_of(path):
        digest.update(piece)
    return digest.hexdigest()


def pieces_of(path: str) -> Iterator[bytes]:
    name = "stdin" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            pieces = _pieces(file, name)
            first = next(pieces, b"")
            if first.startswith(_GZIP):
                yield from _inflated(b"".join([first, *pieces]), name)
            else:
                yield first
                yield from pieces
    except (BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}. Get it again.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}. Check the path.") from None


def _inflated(raw: bytes, name: str) -> Iterator[bytes]:
    size = 0
    with GzipFile(fileobj=io.BytesIO(raw)) as file:
        for piece in _pieces(file, name):
            size += len(piece)
            limits.require_modest_inflation(name, len(raw), size)
            yield piece


def _pieces(file: Any, name: str) -> Iterator[bytes]:
    """It stops at a row that is surely too large, before the rest of that is in memory."""
    within_one_row = 0
    while piece := file.read(limits.MIB):
        within_one_row = 0 if _IN_EVERY_ROW.search(piece) else within_one_row + len(piece)
        if within_one_row > limits.MAX_ROW:
            raise limits.row_too_large(name)
        yield piece


def decoded(raw: bytes, name: str, encoding: str | None, notes: Notes) -> Decoded:
    text, encoding = _detected(raw, name, notes) if encoding is None else _as_told(raw, name, encoding)
    return Decoded(tidied(text), encoding)


def tidied(text: str) -> str:
    """With plain line ends and composed accents, so that the same words are the same text."""
    text = _with_plain_line_ends(text.removeprefix("\ufeff")).rstrip("\x1a")
    if "```" in text[:20] and (fenced := _FENCE.match(text)):  # pasted from a chat
        text = "\n" + fenced[1]  # the line end keeps the rows' numbers
    return unicodedata.normalize("NFC", text)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _detected(raw: bytes, name: str, notes: Notes) -> Decoded:
    from charset_normalizer import from_bytes  # it is slow to load

    # An encoding must decode the whole file, but is rated on the first bytes alone, which are column names.
    # Rated on the rows, sound UTF-8 can lose for a rare sign such as ₹, or for a page's own "charset=".
    match = from_bytes(
        raw, cp_isolation=_ENCODINGS, steps=1, chunk_size=12, threshold=inf, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. {ENCODING_ADVICE}")
    if match.encoding == "cp1252":
        notes.info(f"{name} is not UTF-8, so it was read as Windows-1252. Pass --encoding if that is wrong.")
    return Decoded(str(match), match.encoding)


def _as_told(raw: bytes, name: str, encoding: str) -> Decoded:
    try:
        return Decoded(raw.decode(encoding), encoding)
    except LookupError:
        raise InputError(f'there is no encoding "{encoding}". Try utf-8, cp1252 or the like.') from None
    except UnicodeError as error:
        before = raw[: getattr(error, "start", 0)].decode(encoding, "ignore")
        line = _with_plain_line_ends(before).count("\n") + 1
        raise InputError(f"{name}, line {line}: this is not {encoding} text. {ENCODING_ADVICE}") from None
