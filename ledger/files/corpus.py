"""Files of dated documents."""

from collections import defaultdict
from typing import NamedTuple

from ledger.files import cells
from ledger.files.dates import Dates
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.table import Table, load
from ledger.workflow.inputs import twice
from ledger.workflow.sources import Hit, content_id

FIELDS = ("text", "indexed_at", "id", "title", "url", "superseded_at")


class Version(NamedTuple):
    """`superseded_at` comes from the future, so it stays outside the hit."""

    hit: Hit
    indexed_at: str
    superseded_at: str | None


def read_corpus(source: Input, reading: Reading) -> tuple[list[Version], list[str]]:
    """The documents, oldest first, and notes. Versions may share an id if each ends before the next."""
    table = Table(load(source, reading, FIELDS), reading)
    dates = Dates(map(table.raw, ("indexed_at", "superseded_at")), reading.date_order, reading.timezone)
    texts = table.filled("text", table.parse("text", table.need("text"), cells.text))
    column = table.need("indexed_at", " (when it was captured, not when it was published)")
    times = table.filled("indexed_at", table.parse("indexed_at", column, dates.instant))
    rest = table.optional("id", cells.label), table.optional("title", cells.text), table.optional("url", cells.text)
    rows: dict[Version, int] = {}
    for row, (text, time, end, name, title, url) in enumerate(
        zip(texts, times, table.optional("superseded_at", dates.instant), *rest, strict=True)
    ):
        if end and end < time:
            raise table.fail(row, "superseded_at", f"{end} is before the document was indexed. Mend one of the two")
        rows.setdefault(
            Version(Hit(name or content_id(text, time, title, url), text, time, title, url), time, end), row
        )
    versions = sorted(rows, key=lambda version: (version.indexed_at, version.hit.id, version.superseded_at or "9"))
    last: dict[str, Version | None] = defaultdict(lambda: None)
    for version in versions:
        name = version.hit.id
        if (earlier := last[name]) and (earlier.superseded_at or "9") > version.indexed_at:
            raise twice(name, table.place(rows[earlier], "id"), "bad-input").at(table.place(rows[version], "id"))
        last[name] = version
    return versions, table.sheet.notes
