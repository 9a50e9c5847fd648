"""Encodings, and what other programs leave in text."""

from pathlib import Path

import pytest

from ledger import Reading
from ledger.files import decode
from ledger.results import Notes
from samples import declared
from studies import Study, case, jsonl


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_no_rare_sign_sways_the_encoding(encoding):
    """Rated on these rows, each would lose to another encoding."""
    for text in ("₹1,700 crore", "<meta charset=windows-1252> é", "a\x1b[31mb", "𝐁𝐨𝐥𝐝", "a\u200bb", "½ × ¼"):  # noqa: RUF001
        Path("c.csv").write_bytes(f'id,question,cutoff\nE,"{text}",2025-01-01\n'.encode(encoding))
        assert declared("c.csv", "question") == [(text,)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("header", ["€,£", "ÅÄÖ,é"])
@pytest.mark.parametrize("end", ["", "\n"], ids=["one length", "the other"])
def test_no_column_name_sways_the_encoding(encoding, header, end):
    Path("c.csv").write_bytes(f"{header},question,cutoff\n1,2,Café?,2025-01-01{end}".encode(encoding))
    assert declared("c.csv", "question") == [("Café?",)]


def test_another_code_page_draws_the_note_and_takes_the_option(study):
    Path("c.csv").write_bytes("id,question,cutoff\nE,Привет,2025-01-01\n".encode("cp1251"))
    note = "c.csv is not UTF-8, so it was read as Windows-1252. Pass --encoding if that is wrong."
    assert note in study.declare("c.csv", dry_run=True).notes
    assert declared("c.csv", "question", encoding="cp1251") == [("Привет",)]


@pytest.mark.parametrize("end", [b"", b"\r"], ids=["odd", "even"])
def test_a_stray_byte_blames_no_wrong_row(study, end):
    Path("c.csv").write_bytes(
        b"id,question,cutoff\ra,Ferry?,2025-03-01\rb,\x8c\xe6\x8c\xe6mill\x9d?,2025-03-01\r" + end
    )
    with study.refuses("bad-input", r"^bad-input: c.csv [^,]*(,| ).*--encoding latin-1"):
        study.declare("c.csv")
    with study.refuses("bad-input", "line 3: this is not cp1252"):
        study.declare("c.csv", reading=Reading(encoding="cp1252"))
    assert study.declare("c.csv", reading=Reading(encoding="latin-1")).counts["declared"] == 2


def test_half_an_emoji_and_excels_line_end():
    rows = [case("E", question="Cut \ud83d, whole \U0001f600?_x000D_\nNext_x000D_last", more={"a": ["\ude00"]})]
    for source in (rows, jsonl("c.jsonl", rows)):
        study = Study.init(f"{type(source).__name__}.db")
        study.declare(source, show="more")
        assert study.show("E")["question"] == "Cut \ufffd, whole \U0001f600?\nNext\nlast"
        assert study.show("E")["context"] == {"more": {"a": ["\ufffd"]}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_chunk_that_ends_inside_a_character_sways_nothing(encoding, monkeypatch):
    text = "id,question,cutoff\nE,é明日は\U0001f600\U0001f600雨?,2025-01-01\nF,Rain?,2025-01-01\n"
    Path("c.csv").write_bytes(text.encode(encoding))
    for size in range(32, 140, 4):
        monkeypatch.setattr(decode, "CHUNK_SIZE", size)
        assert "".join(decode.decode_chunks(decode.read_chunks("c.csv"), "c.csv", None, Notes())) == text


def test_a_damaged_byte_far_into_utf_8_is_refused_with_its_line(study, monkeypatch):
    monkeypatch.setattr(decode, "CHUNK_SIZE", 100)
    rows = "".join(f"{number},Café?,2025-01-01\n" for number in range(50))
    Path("c.csv").write_bytes(f"id,question,cutoff\n{rows}".encode() + b"E,Caf\xe9?,2025-01-01\n")
    with study.refuses("bad-input", "line 52: this is not utf-8"):
        study.declare("c.csv")


@pytest.mark.parametrize(("saved", "named"), [("utf-16-le", "utf-16"), ("utf-16", "UTF16"), ("utf-32-le", "utf-32")])
def test_a_named_encoding_needs_no_byte_order_mark(saved, named):
    Path("c.csv").write_bytes("id,question,cutoff\nE,Café?,2025-01-01\n".encode(saved))
    study = Study.init()
    study.declare("c.csv", reading=Reading(encoding=named))
    assert study.show("E")["question"] == "Café?"
