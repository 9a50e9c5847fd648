"""A large corpus is read in batches, with the result that it would have in one."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest

from ledger import InputError, Reading, Search
from ledger.files import corpus, decode, delimited
from studies import CORPUS, Study, case, cli, jsonl, write

ROWS = 400


def documents(**changes):
    """`changes` maps a field to a function of the row's number. None leaves the field as it is."""
    rows = []
    for n in range(ROWS):
        row = {"id": f"d{n}", "text": f'Rain, "{n}"\nand more rain', "indexed_at": f"2025-02-{1 + n % 28:02}"}
        rows.append(row | {field: change(n) for field, change in changes.items() if change(n) is not None})
    return rows


def as_csv(rows, end="\r\n", columns=("id", "text", "indexed_at")):
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator=end)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def late(value):
    return lambda n: value if n == ROWS - 20 else None


def renamed(rows, old, new):
    return [{new if name == old else name: cell for name, cell in row.items()} for row in rows]


PLAIN = documents()
ONE_LINE_EACH = documents(text=lambda n: f"Rain {n}" if n != ROWS - 20 else "Snow", indexed_at=late("never"))
SKIPPING = Reading(skip_invalid=True)
FILES = {
    "csv": ("c.csv", as_csv(PLAIN), Reading()),
    "a byte order mark": ("c.csv", b"\xef\xbb\xbf" + as_csv(documents(text=late("café"))), Reading()),
    "json lines": ("c.jsonl", as_lines(PLAIN), Reading()),
    "gzip": ("c.jsonl.gz", gzip.compress(as_lines(PLAIN)), Reading()),
    "a late cp1252 byte": ("c.csv", as_csv(documents(text=late("café"))).replace(b"\xc3\xa9", b"\xe9"), Reading()),
    "a late column": ("c.jsonl", as_lines(documents(title=late("Rain"))), Reading()),
    "a late filter": ("c.jsonl", as_lines(documents(kind=late("ad"))), Reading(where_not={"kind": "ad"})),
    "a missing column": ("c.jsonl", as_lines(PLAIN), Reading(map={"title": "headline"})),
    "a late day-first date": (
        "c.csv",
        as_csv(documents(indexed_at=lambda n: "13/02/2025" if n == ROWS - 1 else "01/02/2025")),
        Reading(),
    ),
    "a bad date": ("c.csv", as_csv(documents(indexed_at=late("never"))), Reading()),
    "a skipped date": ("c.jsonl", as_lines(documents(indexed_at=late("never"))), SKIPPING),
    "an id in two parts": ("c.csv", as_csv(documents(id=late("d3"))), SKIPPING),
    "no text": ("c.csv", as_csv(documents(text=late(""))), Reading()),
    "two encodings": (
        "c.csv",
        as_csv(documents(text=lambda n: "café" if n in (0, ROWS - 1) else None)).replace(b"\xc3\xa9", b"\xe9", 1),
        Reading(),
    ),
    "an id by two names": ("c.jsonl", as_lines(renamed(PLAIN[:300], "id", "case_id") + PLAIN[300:]), Reading()),
    "doubled line ends": ("c.csv", as_csv(ONE_LINE_EACH, end="\r\r\n"), Reading()),
    "a title row": ("c.csv", b"News of the month\n" + as_csv(PLAIN), Reading()),
    "utf-16": ("c.csv", as_csv(PLAIN).decode().encode("utf-16"), Reading()),
}


def outcome_of_reading(name, reading):
    try:
        db, digest, notes = corpus.read_corpus(name, reading)
    except InputError as error:
        return str(error)
    query = (
        "SELECT versions.id, indexed_at, superseded_at, title, url, text FROM versions JOIN documents USING (position)"
    )
    rows = db.execute(f"{query} ORDER BY age_rank").fetchall()
    db.close()
    return rows, digest, notes.texts()


@pytest.mark.parametrize("title", FILES)
def test_batches_give_what_the_whole_file_gives(title, monkeypatch):
    name, content, reading = FILES[title]
    Path(name).write_bytes(content)
    expected = outcome_of_reading(name, reading)

    monkeypatch.setattr(decode, "CHUNK_SIZE", 500)
    monkeypatch.setattr(delimited, "BATCH_SIZE", 2000)
    sizes = [len(batch.numbers) for batch in corpus.read_batches(name, reading, {"id", "text", "indexed_at"})]
    assert max(sizes) < ROWS / 4
    assert outcome_of_reading(name, reading) == expected


def test_a_mapped_column_that_changes_its_spelling_is_refused(monkeypatch):
    monkeypatch.setattr(decode, "CHUNK_SIZE", 500)
    Path("c.jsonl").write_bytes(as_lines(renamed(PLAIN[:300], "text", "Body") + renamed(PLAIN[300:], "text", "body")))
    assert 'has the columns "Body", "body"' in outcome_of_reading("c.jsonl", Reading(map={"text": "body"}))


@pytest.mark.slow
def test_later_documents_in_a_large_corpus_cannot_sway_a_ranking():
    """Were they counted, "rain" would be the commoner word, and the other document would come first."""
    early = [
        {"id": name, "text": text, "indexed_at": "2025-02-01"} for name, text in enumerate(["rain", *["snow"] * 3])
    ]
    early += [{"id": f"e{n}", "text": "sun", "indexed_at": "2025-02-01"} for n in range(20)]
    later = [{"id": f"l{n}", "text": "rain " * 200, "indexed_at": "2025-03-02"} for n in range(5000)]
    study = Study.init()
    study.declare([case("A", query="rain snow")])
    study.fetch(Search(f"corpus:{jsonl('c.jsonl', later + early)}", k=1))
    assert Path("c.jsonl").stat().st_size > 4 * decode.CHUNK_SIZE
    assert [document.text for document in study.brief("A").evidence] == ["rain"]


@pytest.mark.slow
def test_with_nothing_to_fetch_the_corpus_is_not_parsed(study):
    study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}")
    write("c.jsonl", "{not JSON")
    assert study.fetch("corpus:c.jsonl").counts["skipped"] == 4
    assert "no field" in cli("fetch", "--source", "corpus:c.jsonl", "--map", "bogus=x", status=2).stderr
    assert "Check the path" in cli("fetch", "--source", "corpus:absent.jsonl", status=2).stderr
    study.declare([case("E")])
    with study.refuses("bad-input", "c.jsonl"):
        study.fetch("corpus:c.jsonl")


def test_a_corpus_that_changes_after_it_was_hashed_is_refused(study, monkeypatch):
    read_batches = corpus.read_batches

    def after_a_change(*arguments):
        jsonl("c.jsonl", CORPUS[:1])
        return read_batches(*arguments)

    monkeypatch.setattr(corpus, "read_batches", after_a_change)
    with study.refuses("bad-input", "changed while it was being read"):
        study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}")
