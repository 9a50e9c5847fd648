"""The layouts of JSON, and rows inside rows."""

import json

import pandas as pd
import pytest

from ledger import Reading
from ledger.files import decode
from samples import EXPECTED, declared, frame, read
from studies import Study, case, cli, jsonl, write


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_every_layout_of_pandas(orient):
    frame().to_json("rows.json", orient=orient)
    assert read("rows.json") == EXPECTED


@pytest.mark.slow
def test_columns_as_lists_and_an_index_of_ids():
    assert read(write("lists.json", json.dumps(frame().to_dict("list")))) == EXPECTED
    assert read(write("grid.txt", json.dumps([list(frame()), *frame().to_dict("split")["data"]]))) == EXPECTED
    frame().set_index("id").to_json("indexed.json")
    assert read("indexed.json", map={"id": "index"}) == EXPECTED


def test_pandas_dates_are_unix_times_and_say_so(study):
    text = '{"id":{"0":"a","1":"b"},"question":{"0":"A?","1":"B?"},"cutoff":{"0":1740787200000,"1":1740787200000}}'
    result = study.declare(write("c.json", text))
    assert (result.counts["declared"], study.show("a")["cutoff"]) == (2, "2025-02-28")
    assert any("YYYY-MM-DD" in note for note in result.notes)


def test_one_row_of_objects_is_no_data_frame():
    row = {"game": {"id": "g", "question": "Q?"}, "times": {"cutoff": "2025-01-01"}}
    paths = {"id": "game.id", "question": "game.question", "cutoff": "times.cutoff"}
    assert declared(jsonl("one.json", [row]), "id", map=paths) == [("g",)]


def test_nan_is_empty_in_every_field():
    nan = float("nan")
    rows = [case("a", outcome=1, group="g", split="test"), case("b", resolves=nan, outcome=nan, group=nan, split=nan)]
    study = Study.init()
    result = study.declare(
        write("c.json", json.dumps([row | {"options": nan, "note": nan} for row in rows])), tag="note"
    )
    assert (result.counts["sealed"], result.cases) == (1, {"empty": ["b"]})
    assert study.data("case.declared")[1].keys() == {"case", "question", "cutoff", "split", "kind"}
    forecasts = [{"id": "a", "probability": 0.5, "rationale": nan}, {"id": "b", "probability": nan}]
    counts = study.predict("r", jsonl("p.jsonl", forecasts)).counts
    assert (counts["committed"], counts["empty"], "rationale" in study.answers()["a"]) == (1, 1, False)


EVENTS = [
    {"id": "e1", "start": "2025-01-01", "markets": [{"id": "m1", "question": "A?"}, {"id": "m2", "question": "B?"}]},
    {"id": "e2", "start": "2025-01-02", "markets": []},
    {"id": "e3", "start": "2025-01-03", "markets": [{"id": "m3", "question": "C?", "outcome": "yes"}]},
]
MARKETS = [("m1", "2025-01-01", "e1"), ("m2", "2025-01-01", "e1"), ("m3", "2025-01-03", "e3")]
OF_PARENTS = {"cutoff": "start", "cluster": "parent.id"}


@pytest.mark.slow
def test_rows_nested_in_each_item_of_any_container():
    pd.DataFrame(EVENTS).to_csv("events.csv")
    pd.DataFrame(EVENTS).to_parquet("events.parquet")
    pd.DataFrame(EVENTS).to_json("events.json")
    write("page.json", json.dumps({"events": EVENTS, "next": None}))
    for source in (EVENTS, jsonl("events.jsonl", EVENTS), "page.json", "events.csv", "events.parquet", "events.json"):
        assert declared(source, "id", "cutoff", "cluster", rows="markets", map=OF_PARENTS) == MARKETS
    write("two.json", json.dumps({"open": {"events": EVENTS}, "closed": {"events": []}}))
    assert declared("two.json", "id", "cutoff", "cluster", rows="open.events.markets", map=OF_PARENTS) == MARKETS


@pytest.mark.parametrize("cell", ['[{"id": "m4", "ques', "#REF!"])
def test_a_list_of_rows_that_was_cut_short_is_an_invalid_row(study, cell):
    events = [*EVENTS, EVENTS[0] | {"markets": cell}]
    with study.refuses("bad-input", 'row 4, column "markets".*cut short.*--skip-invalid'):
        study.declare(events, reading=Reading(rows="markets", map=OF_PARENTS))


def test_a_parents_list_is_not_offered_as_the_rows(study):
    with study.refuses("bad-input", 'no column "cutoff"') as caught:
        study.declare([EVENTS[0] | {"tags": [{"name": "x"}]}], reading=Reading(rows="markets"))
    assert "--rows" not in caught.value.message


@pytest.mark.slow
def test_the_first_error_names_the_path_and_the_same_maps_then_work(study):
    write("e.json", json.dumps({"id": "top", "data": {"events": EVENTS, "users": [{"id": "u"}]}}))
    words = "declare", "e.json", "--map", "id=markets.id", "--map", "cutoff=events.start"
    assert "--rows data.events or --rows data.events.markets" in cli(*words, status=2).stderr
    assert "--rows data.events.markets" in cli(*words, "--rows", "data.events", status=2).stderr
    assert 'no "data.event" for --rows' in cli(*words, "--rows", "data.event", status=2).stderr
    said = cli(*words, "--rows", "data.events.markets", "--tag", "parent.parent.parent.id").stderr
    assert 'no rows under "markets" in 1 item' in said
    assert study.show("m3")["tags"] == {"parent.parent.parent.id": "top"}


def test_a_nested_row_takes_no_gap_from_its_parent_and_hides_its_outcome(study):
    events = [{"id": "e", "cutoff": "2025-01-01", "markets": [{"id": "m", "question": "A?", "outcome": 1}] * 2}] * 2
    with study.refuses("bad-input", "belongs to the outcome"):
        study.declare(events, show="markets.outcome", reading=Reading(rows="markets"))
    with study.refuses("bad-input", 'no column "markets"'):
        study.declare(events, show="markets", reading=Reading(rows="markets"))
    events[1] = events[1] | {"markets": [{"id": "n", "question": "B?"}, {"question": "C?"}]}
    with study.refuses("bad-input", r'row 2\.2, column "id": this cell is empty'):
        study.declare(events, reading=Reading(rows="markets"))


def test_a_list_with_its_commas_on_lines_of_their_own_is_one_document():
    rows = [case(str(number)) for number in range(15)]
    write("c.json", "[\n" + "\n,\n".join(map(json.dumps, rows)) + "\n]")
    assert len(declared("c.json", "id")) == 15


def test_json_lines_may_hold_an_object_on_several_lines(monkeypatch):
    monkeypatch.setattr(decode, "CHUNK_SIZE", 40)
    lines = [json.dumps(case(str(number)), indent=2 if number > 35 else None) for number in range(40)]
    assert len(declared(write("c.jsonl", "\n".join(lines)), "id")) == 40
