"""The manual's recipes for public exports, on made-up rows in their layouts."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pytest import approx

from ledger import Policy, Reading
from scenes import file_recipe, follow
from studies import Study, case, jsonl, write


def follow_recipe(title, max_missing=None):
    """The Brier score of each kind, and the study. A few made-up rows have more gaps than a verdict allows."""
    study = Study.init()
    follow(file_recipe(title))
    assert study.verify(Policy(max_missing=max_missing)).ok
    return {row["kind"]: row["value"] for row in study.replay()["scores"]}, study


def write_csv(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def at(month, day, hour=12):
    return datetime(2025, month, day, hour, 30, 15, 250_000, tzinfo=UTC)


@pytest.mark.slow
def test_a_metaculus_export():
    """Older exports have another name for the column of options.

    A forecast from before an option was added lacks that option, which is why the recipe has --skip-invalid.
    """
    write_csv(
        "question_data.csv",
        "Question ID,Question Title,Question Type,MC Options (All),Lower Bound,Scheduled Close Time,Resolution,"
        "Resolution Known Time",
        [
            [1, "Ferry?", "binary", None, None, at(3, 20), "yes", at(3, 21)],
            [2, "Cup?", "multiple_choice", ["Reds", "Draw", "Côte d'Ivoire"], None, at(3, 20), "Reds", at(3, 21)],
            [3, "Fair?", "binary", None, None, at(3, 20), "annulled", at(3, 21)],
            [4, "How many?", "numeric", None, 0.0, at(3, 20), "above_upper_bound", at(3, 21)],
            [5, "Pier?", "binary", None, None, at(9, 1), None, None],
        ],
    )
    write_csv(
        "forecast_data.csv",
        "Question ID,Forecaster Username,Start Time,Probability Yes,Probability Yes Per Category,Continuous CDF",
        [
            [1, "recency_weighted", at(3, 1), 0.4, None, None],
            [1, "recency_weighted", at(3, 13), 0.8, None, None],
            [1, "recency_weighted", at(3, 14), 0.99, None, None],
            [1, "unweighted", at(3, 13, 20), 0.1, None, None],
            [2, "recency_weighted", at(3, 3), None, [0.6, None, 0.4], None],
            [2, "recency_weighted", at(3, 2), None, [0.5, 0.3, 0.2], None],
            [4, "recency_weighted", at(3, 2), None, None, [0.1, 0.5, 0.9]],
        ],
    )
    scores, study = follow_recipe("Metaculus", max_missing=2 / 3)
    assert scores == approx({"binary": 0.04, "categorical": 0.38})
    assert [row["state"] for row in study.rows("cases")] == ["revealed", "revealed", "unresolved", "unresolved"]


@pytest.mark.slow
def test_a_manifold_dump():
    """A market that was cancelled (CANCEL) or resolved to a price (MKT) stays unresolved.

    Bets of one millisecond that leave different prices are skipped, and the bet before them counts.
    """

    def ms(*when):
        return int(at(*when).timestamp() * 1000)

    def market(name, resolution=None, **more):
        fields = {"id": name, "question": f"{name} \ud83d?", "outcomeType": "BINARY", "closeTime": ms(3, 20)}
        return fields | ({"resolution": resolution, "resolutionTime": ms(3, 21)} if resolution else {}) | more

    markets = [market("a", "YES"), market("b", "NO"), market("c", "CANCEL"), market("d", "MKT")]
    markets += [market("e", closeTime=4102444800000), market("f", outcomeType="POLL"), market("g", closeTime=None)]
    bets = [
        ("a", ms(3, 13), 0.7),
        ("a", ms(3, 13) + 1, 0.8),
        ("a", ms(3, 19), 1),
        ("b", ms(3, 1), 0.1),
        ("b", ms(3, 2), 0.2),
        ("b", ms(3, 2), 0.3),
        ("d", ms(3, 1), 0.5),
    ]
    write("markets.json", json.dumps(markets))
    write(
        "bets.json",
        json.dumps([dict(zip(("contractId", "createdTime", "probAfter"), bet, strict=True)) for bet in bets]),
    )
    scores, study = follow_recipe("Manifold", max_missing=2 / 4)
    assert scores == approx({"binary": 0.025})
    assert [row["id"] for row in study.rows("cases")] == [*"abcde"]
    assert (study.show("e")["resolves"], study.audit()["files"][0]["invalid"]) == ("2100-01-01", 1)
    assert "filtered-by-outcome" not in study.codes(severity="warning")


@pytest.mark.slow
def test_bookmakers_odds():
    write(
        "E0.csv",
        "\ufeffDiv,Date,Time,HomeTeam,AwayTeam,FTR,B365H,B365D,B365A,,\r\n"
        "E0,01/03/2025,15:00,Reds,Blues,H,1.9,3.8,3.8,,\r\nE0,02/03/2025,15:00,Greens,Whites,A,3.8,3.8,1.9,,\r\n"
        "E0,03/03/2025,15:00,Blues,Greens,D,,,,,\r\n,,,,,,,,,,\r\n",
    )
    scores, _ = follow_recipe("Bookmakers' odds")
    assert scores == approx({"categorical": (0.375 + 0.375 + 2 / 3) / 3})


@pytest.mark.parametrize("ids", [{}, {"id": "mine/{id}"}], ids=["as published", "other ids"])
def test_a_forecastbench_market_is_told_by_its_shape(ids):
    """The market's rows of outcomes and forecasts look just like the dataset's."""

    def file(kind, rows):
        return write(f"{kind}.json", json.dumps({"forecast_due_date": "2025-10-26", kind: rows}))

    market, dataset = {"id": "X", "source": "a-new-market"}, {"id": "X", "source": "a-new-dataset"}
    closes = {"market_info_close_datetime": "2025-12-12T15:00:00+00:00", "resolution_dates": "N/A"}
    questions = [
        market | closes | {"question": "Open?"},
        dataset | {"question": "Up?", "resolution_dates": ["2025-11-02"]},
    ]
    at_a_week = [row | {"resolution_date": "2025-11-02"} for row in (market, dataset)]
    study, reading = Study.init(), Reading(set=ids)
    study.declare(file("questions", questions), reading=reading)
    study.predict("r", file("forecasts", [row | {"forecast": 0.9} for row in at_a_week]), reading=reading)
    study.reveal(
        file("resolutions", [row | {"resolved": True, "resolved_to": 1} for row in at_a_week]), reading=reading
    )
    found = [(row["tags"]["family"], row["resolves"], row["outcome"]) for row in study.rows("cases")]
    assert found == [("market", "2025-12-12", 1), ("dataset", "2025-11-02", 1)]
    assert study.replay()["scores"][0]["value"] == approx(0.01)


def test_search_finds_chinese_and_japanese():
    documents = {
        "ferry": "港务局表示渡轮将在三月恢复运营",
        "rates": "央行今天宣布维持利率不变",
        "japanese": "フェリーは来月から運航を再開するとＮＨＫが伝えた",
        "english": "The ferry is back",
    }
    expected = {
        "渡轮会在三月恢复运营吗": "ferry",
        "ﾌｪﾘｰは再開しますか": "japanese",
        "NHK": "japanese",
        "营": "ferry",
        "率": "rates",
    }
    study = Study.init()
    study.declare([case(n, query=query) for n, query in enumerate(expected)])
    rows = [{"id": name, "text": text, "indexed_at": "2025-02-01"} for name, text in documents.items()]
    study.fetch(f"corpus:{jsonl('c.jsonl', rows)}")
    found = [[document.id for document in study.brief(n).evidence] for n in range(len(expected))]
    assert found == [[name] for name in expected.values()]
