"""Files of dated documents."""

from typing import NamedTuple

from ledger import cells
from ledger.codes import Code
from ledger.errors import InputError
from ledger.files.dates import Dates
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.rows import twice
from ledger.files.sheet import has_content
from ledger.files.table import Table, load
from ledger.results import Notes
from ledger.running.sources import Hit, content_id
from ledger.text import count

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
    notes = table.sheet.notes
    column = table.need("text")
    textless = [row for row in table.invalid.others() if not has_content([column[row]])]
    if textless:
        if len(textless) == table.size:
            raise InputError(f"no row of {table.sheet.name} has any text. Pass --map text=COLUMN.")
        first = table.sheet.numbers[textless[0]]
        notes.info(f"Skipped {count(len(textless), 'row')} of {table.sheet.name} with no text, first row {first}.")
        table.drop(textless)
    texts = table.filled("text", table.parse("text", table.need("text"), cells.text))
    dates = Dates(map(table.raw, ("indexed_at", "superseded_at")), reading.date_order, reading.timezone)
    column = table.need("indexed_at", " (when it was captured, not when it was published)")
    times = table.filled("indexed_at", table.parse("indexed_at", column, dates.instant))
    ids = table.optional("id", cells.label)
    titles = table.optional("title", cells.text)
    urls = table.optional("url", cells.text)
    ends = table.optional("superseded_at", dates.instant)
    row_of: dict[Version, int] = {}  # a row that is repeated whole counts once
    for row in table.invalid.others():
        time, end = times[row], ends[row]
        if end is not None and end < time:
            table.reject(row, "superseded_at", f"{end} is before the document was indexed. Mend one of the two")
            continue
        name = ids[row] or content_id(texts[row], time, titles[row], urls[row])
        row_of.setdefault(Version(Hit(name, texts[row], time, titles[row], urls[row]), time, end), row)

    versions = []
    latest: dict[str, Version] = {}
    for version in sorted(row_of, key=_oldest_first):
        name = version.hit.id
        earlier = latest.get(name)
        if earlier and (earlier.superseded_at is None or earlier.superseded_at > version.indexed_at):
            error = twice(name, table.place(row_of[earlier], "id"), Code.BAD_INPUT)
            table.invalid.reject([row_of[version]], error.at(table.place(row_of[version], "id")))
        else:
            latest[name] = version
            versions.append(version)
    table.invalid.account({}, notes)
    return CorpusFile(versions, table.sheet.sha256, notes)


def _oldest_first(version: Version) -> tuple[str, str, bool, str]:
    """Of one id's versions that start together, the one that never ends comes last."""
    return version.indexed_at, version.hit.id, version.superseded_at is None, version.superseded_at or ""
