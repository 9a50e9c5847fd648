"""Files of dated documents."""

from typing import NamedTuple

from ledger import cells
from ledger.codes import Code
from ledger.files.dates import Dates
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.rows import twice
from ledger.files.table import Table, load
from ledger.results import Notes
from ledger.running.sources import Hit, content_id

FIELDS = ("text", "indexed_at", "id", "title", "url", "superseded_at")


class Version(NamedTuple):
    """`superseded_at` comes from the future, so it stays outside the hit."""

    hit: Hit
    indexed_at: str
    superseded_at: str | None


class CorpusFile(NamedTuple):
    versions: list[Version]  # oldest first
    sha256: str | None
    notes: Notes


def read_corpus(source: Input, reading: Reading) -> CorpusFile:
    """Versions may share an id if each ends before the next."""
    table = Table(load(source, reading, FIELDS), reading)
    dates = Dates(map(table.raw, ("indexed_at", "superseded_at")), reading.date_order, reading.timezone)
    texts = table.filled("text", table.parse("text", table.need("text"), cells.text))
    column = table.need("indexed_at", " (when it was captured, not when it was published)")
    times = table.filled("indexed_at", table.parse("indexed_at", column, dates.instant))
    ids = table.optional("id", cells.label)
    titles = table.optional("title", cells.text)
    urls = table.optional("url", cells.text)
    ends = table.optional("superseded_at", dates.instant)
    row_of: dict[Version, int] = {}  # a row that is repeated whole counts once
    for row, (name, text, time, title, url, end) in enumerate(zip(ids, texts, times, titles, urls, ends, strict=True)):
        if end is not None and end < time:
            raise table.fail(row, "superseded_at", f"{end} is before the document was indexed. Mend one of the two")
        hit = Hit(name or content_id(text, time, title, url), text, time, title, url)
        row_of.setdefault(Version(hit, time, end), row)

    versions = sorted(row_of, key=_oldest_first)
    latest: dict[str, Version] = {}
    for version in versions:
        name = version.hit.id
        earlier = latest.get(name)
        if earlier and (earlier.superseded_at is None or earlier.superseded_at > version.indexed_at):
            raise twice(name, table.place(row_of[earlier], "id"), Code.BAD_INPUT).at(table.place(row_of[version], "id"))
        latest[name] = version
    return CorpusFile(versions, table.sheet.sha256, table.sheet.notes)


def _oldest_first(version: Version) -> tuple[str, str, bool, str]:
    """Of one id's versions that start together, the one that never ends comes last."""
    return version.indexed_at, version.hit.id, version.superseded_at is None, version.superseded_at or ""
