"""Looking into a ledger file without the product."""

import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path


def contents(path):
    """A file's bytes, then those of every zlib stream in it, whether or not a table has it."""
    raw = Path(path).read_bytes()
    found = [raw]
    at = raw.find(b"\x78\x9c")
    while at >= 0:
        with suppress(zlib.error):
            found.append(zlib.decompressobj().decompress(raw[at : at + 4096]))
        at = raw.find(b"\x78\x9c", at + 1)
    for (body,) in select(path, "SELECT body FROM blobs"):
        with suppress(zlib.error):
            found.append(zlib.decompress(body))
    return b"\n".join(found)


def select(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()
