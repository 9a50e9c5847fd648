"""Files as people really save them."""

import gzip
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from ledger import Reading
from ledger.files import decode
from samples import EXPECTED, PLAIN, read
from studies import Study, case, cli, cli_json, jsonl, write


def dated(form):
    text = PLAIN
    for day in ("2025-03-04", "2025-03-14", "2025-03-20", "2025-04-01"):
        text = text.replace(day, form(date.fromisoformat(day)))
    return text


SEMICOLONS = PLAIN.replace(",", ";").replace("é;", "é,")
VARIANTS = {
    "plain": PLAIN,
    "BOM": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.encode("utf-16"),
    "UTF-16 with no BOM": PLAIN.encode("utf-16-be"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "decomposed accents": PLAIN.replace("é", "e\u0301"),
    "gzip": gzip.compress(PLAIN.encode()),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "decimal commas": SEMICOLONS.replace("0.", "0,"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "percentages": PLAIN.replace("0.07", "7%").replace("0.5", "50 %"),
    "exponents": PLAIN.replace("0.07", "7.0E-02"),
    "TRUE": PLAIN.replace("yes", "TRUE").replace(",no,", ",False,"),
    "ones": PLAIN.replace("yes", "1").replace(",no,", ",0.0,"),
    "headers": PLAIN.replace("id,question,cutoff", " ID ,Question , CUTOFF"),
    "spaces": PLAIN.replace(",", " , ").replace("é ,", "é,").replace(",  open", ", open"),
    "spaces after quotes": PLAIN.replace('?",', '?"  ,').replace("0.5", '"0.5" '),
    "code fence": f"```csv\n{PLAIN}```\n",
    "end-of-file mark": PLAIN + "\x1a",
    "title": "Questions; as exported, today\n\n" + PLAIN,
    "empty rows": PLAIN.replace("\n2", "\n\n , ,\n2") + ",,,,,\n",
    "numeric ids": PLAIN.replace("\n1,", "\n1.0,"),
    "repeated header and row": PLAIN + PLAIN,
    "day first": dated(lambda day: f"{day:%d/%m/%Y}"),
    "month first": dated(lambda day: f"{day.month}/{day.day}/{day:%y}"),
    "dots": dated(lambda day: f"{day:%d.%m.%Y}"),
    "spelled out": dated(lambda day: f'"{day:%A, %B} {day.day}, 2025"'),
    "short months": dated(lambda day: f"{day:%d-%b-%y}"),
    "serial days": dated(lambda day: str((day - date(1899, 12, 30)).days)),
    "midnight": dated(lambda day: f"{day} 00:00:00"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_same_result_however_it_was_saved(name):
    content = VARIANTS[name]
    Path("file.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read("file.csv") == EXPECTED


@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "code fence"])
def test_the_same_result_wherever_the_chunks_end(name, monkeypatch):
    monkeypatch.setattr(decode, "CHUNK_SIZE", 28)
    test_the_same_result_however_it_was_saved(name)


def test_a_space_after_a_quote_inside_a_value_is_kept(study):
    study.declare(write("c.csv", 'id,question,cutoff\nE,"Is ""it"" , or not?" ,2025-01-01\n'))
    assert study.show("E")["question"] == 'Is "it" , or not?'


@pytest.mark.slow
def test_json_data_frames_and_stdin():
    frame = pd.read_csv(write("file.csv", PLAIN))
    frame.to_json("array.json", orient="records", indent=2)
    frame.to_json("lines.txt", orient="records", lines=True)
    assert read(frame) == read("array.json") == read("lines.txt") == EXPECTED
    cli("init")
    assert cli_json("declare", "-", input=PLAIN)["sealed"] == 2


@pytest.mark.slow
def test_no_result_depends_on_the_locale_or_the_time_zone():
    write("c.csv", "id,question,cutoff\nÅ,Café?,2025-03-04T23:30:00-05:00\n")
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TZ": "Pacific/Kiritimati"}
    cli("init", env=env)
    assert "last UTC day completed" in cli("declare", "c.csv", env=env).stderr
    assert "Å,test,held-out,binary,Café?,2025-03-04," in cli("export", "cases", env=env).stdout


@pytest.mark.parametrize(
    ("cutoff", "option", "settled"),
    [
        ("03/04/2026", {"date_order": "dmy"}, "2026-04-03"),
        ("03/04/2026", {"date_order": "mdy"}, "2026-03-04"),
        ("25-03-14", {"date_order": "ymd"}, "2025-03-14"),
        ("2026-03-04 21:00", {"timezone": "America/New_York"}, "2026-03-04"),
        ("2026-03-04 9:00 PM", {"timezone": "+01:00"}, "2026-03-03"),
    ],
)
def test_an_ambiguous_date_names_the_option_that_settles_it(study, cutoff, option, settled):
    rows = [case("E", cutoff=cutoff, resolves=None)]
    with study.refuses("bad-input", "--" + next(iter(option)).replace("_", "-")):
        study.declare(rows)
    study.declare(rows, reading=Reading(**option))
    assert study.show("E")["cutoff"] == settled


@pytest.mark.slow
def test_75_is_a_probability_only_with_percent(study):
    write("p.csv", "id,probability\nA,75\nB,1\n")
    assert "--percent" in cli("predict", "r", "p.csv", status=2).stderr
    cli("predict", "r", "p.csv", "--percent")
    assert [data["probability"] for data in study.data("prediction.committed")] == [0.75, 0.01]


@pytest.mark.parametrize(
    ("command", "text", "column"),
    [
        ("predict r", "id,probability\nA,0.5\nB,1.2\n", "probability"),
        ("predict r", "id,probability\nA,0.5\nB,NaN\n", "probability"),
        ("predict r", "id,probability\nA,0.5\nB,#DIV/0!\n", "probability"),
        ("predict r", '{"id":"A","probability":0.5}\n\n{"id":"B","probability":Infinity}\n', "probability"),
        ("predict r", '{"id":"A","probability":0.5}\n\n{"id":"B","probability":true}\n', "probability"),
        ("predict r", "id,probability\nA,0.5\nZ,0.5\n", "id"),
        ("predict r", "id,probability\nA,0.5\nA,0.6\n", "probability"),
        ("reveal --force", "id,outcome\nA,yes\nB,maybe\n", "outcome"),
        ("declare", "id,question,cutoff\nE,q,2025-01-01\nE,other,2025-01-01\n", "id"),
        ("declare", "id,question,cutoff\nE,q,2025-01-01\nF,r,2025-02-30\n", "cutoff"),
        ("declare", "id,question,cutoff\nE,q,2025-01-01\nF,,2025-01-01\n", "question"),
        ("declare", "id,question,cutoff\nE,q,2025-01-01\n1.23457E+15,r,2025-01-01\n", "id"),
        ("declare", "id,question,cutoff\nE,q,25/03/2025\nF,r,03/25/2025\n", "cutoff"),
        ("declare", "id,question,cutoff,split\nE,q,2025-01-01,test\nF,r,2025-01-01,Train\n", "split"),
    ],
)
def test_bad_input_names_file_row_and_column_and_changes_nothing(study, command, text, column):
    before = study.path.read_bytes()
    said = cli(*command.split(), write("input.txt", text), status=2).stderr
    assert f'input.txt, row 3, column "{column}"' in said
    is_of_the_whole_file = column == "split" or "in the order" in said
    assert ("--skip-invalid" in said or "--skip-unknown" in said) != is_of_the_whole_file
    assert study.path.read_bytes() == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"id,probability\n", "no rows"),
        (b"id,p\nA,0.5\n", "--map probability=COLUMN"),
        (b"id,probability\nA,0,5\n", "3 cells"),
        (b"id,probability,\nA,0,5\n", "3 cells"),
        (b"id,probability\nA,0.5\nB", "row 3: 1 cell"),
        (b"id,probability,Probability\nA,0.1,0.9\n", "Choose one"),
        (b'{"id":["A","B"],"probability":0.5}', "a list"),
        (b'id,probability,rationale\nA,0.5,"open\nB,0.5,x\n', "quote"),
        (b'id,probability,rationale\nA,0.5,"open\nB,0.5,"x"\n', "row 2: a quote"),
        (b'id,probability,rationale\nA,0.5,"said" so\n', "row 2: a quote"),
        (b"id,probability,probability\nA,0.5,0.6\n", "more than one"),
        (b'{"id":"A","probability":0.5,"probability":0.6}', "twice"),
        (b'[{"id":"A","probability":0.5},]', "not JSON"),
        (b'{"a":' * 100_000, "cannot be used"),
        ("id,probability,rationale\nA,0.5,こんにちは、世界\n".encode("shift_jis"), "--encoding"),
        (b"PK\x03\x04junk", "xlsx"),
        (b"\x1f\x8bjunk", "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused_whole(study, content, cause):
    Path("input").write_bytes(content)
    with study.refuses("bad-input", cause):
        study.predict("r", "input")


def test_map_set_where_and_dropped_columns():
    rows = [
        {"key": n, "game": {"home": "X", "day": "2025-05-01"}, "keep": n > 0, "spare": 1, "group": "F"}
        for n in range(3)
    ]
    study = Study.init()
    found = cli_json(
        *("declare", jsonl("games.jsonl", rows), "--map", "resolves=game.day", "--map", "group=", "--lead-days", 2),
        *("--set", "question=Will {game.home} win {{game}} {key}?", "--where", "keep=true", "--where", "key=2"),
    )
    (declared,) = study.data("case.declared")
    assert (declared["question"], declared["cutoff"], "group" in declared) == (
        "Will X win {game} 2?",
        "2025-04-29",
        False,
    )
    assert found["dropped"] == ["keep", "spare", "group"]


def test_skip_unknown_counts_what_it_skips(study):
    counts = study.predict(
        "r", write("p.csv", "id,probability\nA,0.5\nZ,0.5\nB,\n"), reading=Reading(skip_unknown=True)
    ).counts
    assert (counts["committed"], counts["unknown"], counts["empty"]) == (1, 1, 1)


@pytest.mark.slow
def test_a_corpus_goes_through_the_same_reader(study):
    Path("c.csv").write_bytes("Archive\r\nText;Indexed At\r\nIt may happen, café;28.02.2025 10:00\r\n".encode("utf-16"))
    assert "--timezone" in cli("fetch", "--source", "corpus:c.csv", status=2).stderr
    cli("fetch", "--source", "corpus:c.csv", "--timezone", "Europe/Paris")
    assert study.brief("A").to_dict()["evidence"][0]["indexed_at"] == "2025-02-28T09:00:00Z"


def test_probabilities_from_a_column_for_each_option():
    study = Study.init()
    study.declare([case("E", options="x|y")])
    cli("predict", "r", write("p.csv", "id,a,b\nE,0.25,0.75\n"), "--set", 'probabilities={{"x": {a}, "y": {b}}}')
    assert study.data("prediction.committed")[0]["probabilities"] == {"x": 0.25, "y": 0.75}


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ('1,"A?,2025-01-01,\n2,B?,2025-01-01,\n3,Over 3",2025-01-01,\n', "row 2: a quoted value spans lines"),
        ('1,"A?\nSee b, and c.",2025-01-01,\n', None),
        ("1,A?,2025-01-01,train\n2,B?,2025-01-01,\n", 'so "test", in 1 row, first at c.csv, row 3'),
    ],
)
def test_a_doubtful_reading_draws_a_warning(rows, warning):
    notes = Study.init().declare(write("c.csv", "id,question,cutoff,split\n" + rows), dry_run=True).notes
    found = [note for note in notes if note.startswith("Warning") and "`resolves`" not in note]
    assert len(found) == bool(warning)
    assert all(warning in note for note in found)


def test_pandas_objects_and_numeric_ids():
    study, frame = Study.init(), pd.DataFrame([case(n, probability=0.25) for n in range(3)])
    study.declare(frame.set_index("id"))
    study.void(frame.id[2:], reason="r")
    assert study.predict("p", frame.set_index("id").probability).counts["committed"] == 2
    assert (study.show(2)["state"], study.brief(frame.id[0]).id) == ("voided", "0")
    study.export("predictions", "rows.jsonl")
    assert list(pd.read_json("rows.jsonl", lines=True).probability) == [0.25, 0.25]


def test_two_spellings_of_a_split_are_refused(study):
    with study.refuses("bad-input", "row 2.*two splits"):
        study.declare([case("E", split="test"), case("F", split="Test")])
