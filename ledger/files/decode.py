"""Reading a file's bytes and decoding them to text, a chunk at a time."""

import codecs
import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from gzip import BadGzipFile, GzipFile
from hashlib import sha256
from itertools import chain, pairwise
from math import inf
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from ledger.files import limits
from ledger.kernel.errors import InputError
from ledger.kernel.text import count, some
from ledger.results import Notes

CHUNK_SIZE = limits.MIB  # a multiple of four, as `_sample` needs
ENCODING_ADVICE = "Pass its --encoding. With --encoding latin-1, any bytes are read, each as one character."
ZIP_MAGIC = b"PK\x03\x04"
_OFFICE_MANIFEST = "[Content_Types].xml"  # by which an xlsx workbook is told from other zip archives
_GZIP_MAGIC = b"\x1f\x8b"
_ADDED_BY_MACOS = re.compile(r"^__MACOSX/|(^|/)\.DS_Store$")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # in order of preference. UTF-16 and UTF-32 need a byte order mark
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_UNMARKED_UTF_16 = ["utf_16_le", "utf_16_be"]
_ASCII_RUN = re.compile(rb"[\x00-\x7f]{8}")
# Every row of CSV or JSON has one of these, so a long stretch with none lies within one row.
_IN_EVERY_ROW = re.compile(rb'[\n\r"\]]')
_CODE_FENCE = re.compile(r"\A\s*```\w*\n(.*\n)```\s*\Z", re.DOTALL)


class UnknownEncoding(InputError):
    """The bytes are text in none of the encodings that are detected."""


# Bytes


def display_name(path: str) -> str:
    return "stdin" if path == "-" else path


def read_chunks(path: str) -> Iterator[bytes]:
    """Yield the bytes of a file, or of stdin for "-". A gzip file is decompressed, and so is a zip of one file."""
    name = display_name(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            chunks = _chunks(file, name)
            first = next(chunks, b"")
            if first.startswith(_GZIP_MAGIC):
                yield from _decompress(b"".join([first, *chunks]), name)
            elif first.startswith(ZIP_MAGIC):
                yield from _unzip(b"".join([first, *chunks]), name)
            else:
                yield first
                yield from chunks
    except (BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}. Get it again.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}. Check the path.") from None


def read_bytes(path: str) -> bytes:
    return b"".join(read_chunks(path))


def sha256_of(path: str) -> str:
    """Return the hash of what `read_bytes` would give, without holding the file in memory."""
    digest = sha256()
    for chunk in read_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


def _decompress(compressed: bytes, name: str) -> Iterator[bytes]:
    size = 0
    with GzipFile(fileobj=io.BytesIO(compressed)) as file:
        for chunk in _chunks(file, name):
            size += len(chunk)
            limits.check_inflation(name, len(compressed), size)
            yield chunk


def _unzip(compressed: bytes, name: str) -> Iterator[bytes]:
    """Yield the one file that an archive holds. A workbook is a zip archive too, and is yielded as it is."""
    try:
        with ZipFile(io.BytesIO(compressed)) as archive:
            if _OFFICE_MANIFEST in archive.namelist():
                yield compressed
                return
            files = [
                each for each in archive.infolist() if not (each.is_dir() or _ADDED_BY_MACOS.search(each.filename))
            ]
            if len(files) != 1:
                held = f"{count(len(files), 'file')}: {some(each.filename for each in files)}"
                raise InputError(
                    f"{name} is a zip archive of {held}. Unpack it, and give the one with the rows. "
                    "If it is a spreadsheet, save it as xlsx or CSV."
                )
            (member,) = files
            is_encrypted = member.flag_bits & 1
            # With other methods, `zipfile` inflates all that it is given at once, however much that comes to.
            if is_encrypted or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise InputError(f"{name} has a password, or an unusual kind of compression. Unpack it first.")
            limits.check_inflation(name, len(compressed), member.file_size)  # no more than that is ever read
            with archive.open(member) as file:
                yield from _chunks(file, name)
    except (BadZipFile, NotImplementedError, ValueError, EOFError, zlib.error):
        raise InputError(f"{name} is a damaged xlsx workbook or zip archive. Get it again.") from None


def _chunks(file: IO[bytes] | GzipFile, name: str) -> Iterator[bytes]:
    """Raise InputError at a row that is surely too large, before the rest of it is in memory."""
    within_one_row = 0
    while chunk := file.read(CHUNK_SIZE):
        within_one_row = 0 if _IN_EVERY_ROW.search(chunk) else within_one_row + len(chunk)
        if within_one_row > limits.MAX_ROW:
            raise limits.row_too_large(name)
        yield chunk


# Text


def decode(raw: bytes, name: str) -> str:
    """Return the normalized text of a whole file, in the encoding that is detected."""
    return "".join(decode_chunks([raw], name, None, Notes()))


def read_small_text(path: Path, limit: int, *, if_unreadable: str, if_too_large: str) -> str:
    """Return the text of a file of up to `limit` bytes. The last two arguments are the advice in each refusal."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. {if_unreadable}") from None
    if len(content) > limit:
        raise InputError(f"{path.name} is over the limit of {limit >> 20} MiB. {if_too_large}")
    return decode(content, path.name)


def decode_chunks(chunks: Iterable[bytes], name: str, encoding: str | None, notes: Notes) -> Iterator[str]:
    """Yield a file's normalized text in blocks of whole lines. The encoding is detected, unless it is given.

    The first chunk that has more than ASCII decides. So a UTF-8 file with a damaged byte in that chunk is read as
    Windows-1252, with the note, and one with a damaged byte further on is refused.
    """
    decoder = None
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished: list[str] = []  # the line that the chunks so far end in
    lines = 0  # that were yielded

    for index, (chunk, following) in enumerate(pairwise(chain(chunks, [b""]))):
        is_last = not following
        if decoder is None and encoding is not None:
            decoder = _decoder(encoding, chunk)
        if decoder is None and chunk.isascii() and (index > 0 or b"\0" not in chunk):
            # ASCII with no NUL is the same text in UTF-8 and Windows-1252, so it leaves the choice to a later chunk.
            text = chunk.decode("ascii")
        else:
            if decoder is None:
                encoding = _detect_encoding(_sample(chunk, following), name, notes, is_start=index == 0)
                decoder = _decoder(encoding, chunk)
            try:
                text = decoder.decode(chunk, is_last)
            except UnicodeError as error:
                before = chunk[: getattr(error, "start", 0)].decode(str(encoding), "ignore")
                line = lines + line_ends.decode(before, True).count("\n") + 1
                raise InputError(f"{name}, line {line}: this is not {encoding} text. {ENCODING_ADVICE}") from None

        text = line_ends.decode(text, is_last)
        if is_last or "\n" in text:
            end = len(text) if is_last else text.rindex("\n") + 1
            block = "".join([*unfinished, text[:end]])
            unfinished = [text[end:]]
            yield normalize_text(block, is_start=lines == 0, is_end=is_last)
            lines += block.count("\n")
        else:
            unfinished.append(text)


def normalize_text(text: str, *, is_start: bool = True, is_end: bool = True) -> str:
    """Return the text with plain line ends and composed accents, so that the same words are the same string.

    What may surround a whole text is removed: a byte order mark, DOS's end-of-file mark, and a chat's code fence.
    """
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if is_start:
        text = text.removeprefix("\ufeff")
    if is_end:
        text = text.rstrip("\x1a")
    if is_start and is_end and "```" in text[:20] and (fenced := _CODE_FENCE.match(text)):
        text = "\n" + fenced[1]  # the line end keeps the rows' numbers
    return unicodedata.normalize("NFC", text)


def _decoder(encoding: str, start: bytes) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # which also refuses codecs that are not for text, such as base64
    except LookupError:
        raise InputError(f'there is no encoding "{encoding}". Try utf-8, cp1252 or the like.') from None
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32") and not start.startswith(_BYTE_ORDER_MARKS):
        name += "-le"  # as Windows writes it. Python's own decoder insists on a mark
    return codecs.getincrementaldecoder(name)()


def _sample(chunk: bytes, following: bytes) -> bytes:
    """Return the chunk, extended so that it does not end inside a character, which would rule its encoding out."""
    run = _ASCII_RUN.search(following)
    if run is None:
        return chunk + following
    return chunk + following[: run.end() // 4 * 4]


def _detect_encoding(sample: bytes, name: str, notes: Notes, *, is_start: bool) -> str:
    from charset_normalizer import from_bytes  # it is slow to load

    # Nearly any bytes decode as UTF-16, but real text in it has a NUL in each comma, space and line end.
    may_be_utf_16 = is_start and b"\0" in sample
    # An encoding must decode the whole sample, but is rated on the first bytes alone, which are column names.
    # Rated on the rows, sound UTF-8 can lose for a page's own "charset=".
    matches = from_bytes(
        sample,
        cp_isolation=_ENCODINGS + _UNMARKED_UTF_16 if may_be_utf_16 else _ENCODINGS,
        steps=1,
        chunk_size=12,
        threshold=inf,
        preemptive_behaviour=False,
    )
    if may_be_utf_16:
        match = matches.best()
    else:  # even in a column name, a rare sign such as ₹ can make sound UTF-8 lose by its rating
        match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise UnknownEncoding(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. {ENCODING_ADVICE}")
    if match.encoding == "cp1252":
        notes.info(f"{name} is not UTF-8, so it was read as Windows-1252. Pass --encoding if that is wrong.")
    return codecs.lookup(match.encoding).name
