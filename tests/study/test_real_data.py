"""Published figures, reproduced through the commands alone.

ForecastBench's data is the Forecasting Research Institute's (CC BY-SA 4.0), and its paper gives the superforecasters
0.096. The NFL, World Cup and midterm forecasts are FiveThirtyEight's (CC BY 4.0).
"""

import csv
import gzip
import json
import os
import re
from pathlib import Path

import pytest
from pytest import approx

import independent_verifier
import raw
import statements
from ledger import Reading, Search
from ledger.scoring.intervals import unpadded
from scenes import by_code
from servers import chat
from studies import Study, cli, cli_json, jsonl

pytestmark = pytest.mark.slow


def six(value):
    return approx(value, abs=5e-7)


def scores(*words):
    return {row["run"]: row for row in cli_json(*words)["scores"]}


def named_due_by():
    """The waiver that a plain `verify` names, for a round that is revealed long after its outcomes were collected."""
    (reason,) = cli_json("verify", status=1)["verdict"]["reasons"]
    assert reason["code"] == "missing-cases"
    assert reason["waiver"].startswith("--due-by ")
    return reason["waiver"].split()


def test_forecastbench_superforecasters(data):
    flat = data / "forecastbench/flat"
    cli("init", "--average-over", "family")
    cli("declare", flat / "cases.csv", "--tag", "family", "--tag", "source")
    cli("seal", flat / "outcomes.csv")
    cli("predict", "supers", flat / "superforecasters.csv")
    cli("run", "uniform", "--agent", "uniform")
    cli("reveal", "--close-runs")
    recorded = scores("score")
    assert (recorded["supers"]["value"], recorded["supers"]["stderr"]) == (six(0.095656), six(0.010992))
    assert [recorded["supers"]["counts"][name] for name in ("declared", "scored", "unresolved")] == [968, 498, 470]
    assert recorded["uniform"]["value"] == six(0.228716)
    pooled = scores("replay", "--average-over", "none")["supers"]
    assert (pooled["value"], pooled["stderr"], pooled["exploratory"]) == (six(0.110890), six(0.009592), True)
    parts = [row for row in cli_json("replay", "--by", "family")["scores"] if row["run"] == "supers"]
    assert [(row["tag"], row["value"], row["counts"]["scored"]) for row in parts] == [
        ("dataset", six(0.117582), 422),
        ("market", six(0.073731), 76),
    ]
    assert cli_json("verify", "--require", "order,accounting,scores", *named_due_by())["ok"]
    assert independent_verifier.verify("ledger.db")["brier"]["supers test binary"] == approx(
        recorded["supers"]["value"]
    )


def test_tuning_on_one_forecastbench_round_and_testing_on_the_next(data):
    first, second = (data / f"forecastbench/2026-03-{day}-llm.json" for day in ("01", "15"))
    whole = Study.init("whole.db")
    whole.declare(first, split="dev")
    result = whole.declare(second, skip_overlap=True, dry_run=True)
    assert result.counts == {"declared": 2120, "skipped": 0, "sealed": 0, "overlapping": 128}
    assert len(result.cases["late_training"]) == 1971

    study = Study.init()
    assert study.declare(first, split="dev", due_by="2026-03-15").counts["due_later"] == 1971
    assert "late_training" not in study.declare(second, skip_overlap=True, due_by="2026-03-22").cases
    revealed = study.reveal(data / "forecastbench/2026-03-01_resolution_set.json", split="dev")
    assert revealed.counts["revealed"] == 265
    assert len(revealed.cases["late_training"]) == 4  # markets that resolved after they closed
    study.void(revealed.cases["late_training"], reason="resolved after the test's cutoff")
    assert "late-training-outcome" not in study.codes(severity="warning")


def test_a_stranger_confirms_the_superforecasters_score_in_one_command(data, monkeypatch):
    flat = data / "forecastbench/flat"
    study = Study.init(average_over="family")
    study.declare(flat / "cases.csv", tag="family")
    study.seal(flat / "outcomes.csv")
    study.predict("supers", flat / "superforecasters.csv")
    study.run("uniform", "uniform")
    study.reveal(close_runs=True)
    Path("empty").mkdir()
    due_by = named_due_by()
    sentence = cli("attest", "supers", "--against", "uniform", "-o", "empty/score.json", *due_by).stdout
    cli("publish", "-o", "empty/public.db")

    monkeypatch.chdir("empty")
    monkeypatch.setenv("LEDGER_HOME", "no-key")
    assert sentence in cli("verify", "public.db", "--attestation", "score.json", "--details", *due_by).stdout
    assert sorted(os.listdir()) == ["public.db", "score.json"]
    assert 'better than "uniform" (agent "uniform") at 0.2287' in sentence
    for part in ("score of 0.09566", "on 498 held-out cases", "470 unresolved"):
        assert part in sentence
    statement = statements.validate(Path("score.json").read_text("utf-8"))
    (score,) = statement["predicate"]["scores"]
    assert (score["value"], score["stderr"], score["against"]["value"]) == six((0.095656, 0.010992, 0.228716))
    for name, changed in statements.with_each_field_changed(statements.stated()):
        if name.startswith("predicate.scores") and "counts" not in name:  # test_attestation.py changes every field
            assert name in statements.messages(statements.checked(Study.open("public.db"), changed))[0]


def test_no_news_is_left_in_a_published_copy_or_its_report(data, serve):
    corpus = data / "current-events/events.jsonl.gz"
    with gzip.open(corpus, "rt", encoding="utf-8") as file:
        texts = [json.loads(line)["text"] for line in file]
    topics = ["election results", "ceasefire talks", "earthquake", "central bank", "protests", "prime minister resigns"]
    study = Study.init()
    days = {"cutoff": "2026-03-01", "resolves": "2026-04-01"}
    study.declare(
        [{"id": topic, "question": f"More {topic}?", "outcome": n % 2, **days} for n, topic in enumerate(topics)]
    )
    study.fetch(Search(f"corpus:{corpus}", k=20))

    def model(request):
        """It searches once, and then thinks aloud about all that it has read."""
        messages = request.json["messages"]
        answer = {"probability": 0.4, "rationale": "Mixed."} if len(messages) > 2 else {"search": "court ruling"}
        return chat(answer, reasoning=messages[-1]["content"])

    study.run("m", "openai:m", base_url=serve(model).url, source=f"corpus:{corpus}")
    study.reveal()
    found = study.publish("public.db").counts
    assert (found["transcripts"], found["quoting_rationales"]) == (6, 0)

    def news_in(name):
        """How many entries have their first eight words in a ledger, raw or inflated, and in its report."""
        Study.open(name).report("report.html")
        found = []
        for haystack in (raw.contents(name), Path("report.html").read_bytes()):
            words = re.findall(rb"[A-Za-z]+", haystack)
            passages = set(zip(*(words[start:] for start in range(8)), strict=False))
            found.append(sum(tuple(re.findall(rb"[A-Za-z]+", text.encode())[:8]) in passages for text in texts))
        return found

    assert min(news_in("ledger.db")) > 100
    assert news_in("public.db") == [0, 0]


def test_nfl_from_the_file_as_it_is(data):
    games, name = data / "fivethirtyeight/nfl_games.csv", "id={date} {team1} {team2}"
    cli("init")
    question = "question=Will {team1} beat {team2}?"
    cli(
        "declare",
        games,
        "--set",
        name,
        "--set",
        question,
        "--map",
        "resolves=date",
        "--map",
        "outcome=prob1_outcome",
        "--lead-days",
        1,
    )
    cli("predict", "elo", games, "--set", name, "--map", "probability=prob1")
    cli("reveal")
    found = scores("score")["elo"]
    assert (found["value"], found["counts"]["scored"]) == (six(0.220106), 1889)
    cli("verify", "--require", "complete")


def test_world_cup_with_three_options(data):
    columns, rows = {"first": "prob1", "tie": "probtie", "second": "prob2"}, []
    with (data / "fivethirtyeight/world_cup_matches_men.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            name = "{date} {team1} v {team2}".format(**row)
            outcome = next(option for option, column in columns.items() if float(row[f"{column}_outcome"]) == 1)
            shares = {option: float(row[column]) for option, column in columns.items()}
            rows.append({"id": name, "question": name, "resolves": row["date"], "options": list(columns)})
            rows[-1] |= {"outcome": outcome, "probabilities": shares}
    cli("init")
    cli("declare", jsonl("matches.jsonl", rows), "--lead-days", 1)
    cli("predict", "spi", "matches.jsonl")
    cli("reveal")
    found = scores("score")["spi"]
    assert (found["value"], found["counts"]["scored"], found["kind"]) == (six(0.537532), 176, "categorical")
    cli("verify")
    assert independent_verifier.verify("ledger.db")["brier"] == {"spi test categorical": approx(found["value"])}


def test_the_midterm_comparison(data):
    races = [data / "fivethirtyeight/forecast_results_2018.csv", "--set", "id={branch} {race}", "--where", "uncalled=0"]
    cli("init")
    cli(
        *("declare", *races, "--where", "version=lite", "--set", "question=Will the Democrat win {branch} {race}?"),
        *("--set", "resolves=2018-11-06", "--lead-days", 1, "--map", "outcome=Democrat_Won"),
    )
    for version in ("lite", "classic", "deluxe"):
        cli("predict", version, *races, "--where", f"version={version}", "--map", "probability=Democrat_WinProbability")
    cli("reveal")
    board = cli_json("compare")["leaderboard"]
    assert [(row["run"], row["value"]) for row in board] == [
        ("deluxe", six(0.026516)),
        ("classic", six(0.030178)),
        ("lite", six(0.034751)),
    ]
    found = cli_json("compare", "deluxe", "lite")
    assert found["n"] == 504
    plain = unpadded(found | {"value": found["difference"]})
    assert plain["ci"] == six([-0.011474, -0.004996])
    assert plain["p_value"] == approx(8.1e-7, abs=5e-9)
    assert found["ci"][0] < plain["ci"][0]
    assert plain["ci"][1] < found["ci"][1] < 0


def test_forecastbench_as_published_passes_with_the_day_that_its_failure_names(data):
    folder, study = data / "forecastbench", Study.init(average_over="family")
    study.declare(folder / "2024-07-21-human.json")
    study.seal(folder / "2024-07-21_resolution_set.2025-01.json", reading=Reading(score_unresolved=True))
    study.predict("supers", folder / "2024-07-21.superforecasters.json", reading=Reading(aggregate="median"))
    study.reveal(close_runs=True)
    cli("verify", *named_due_by())


def test_forecastbench_as_published_and_its_later_edition(data):
    folder = data / "forecastbench"
    first, later = (folder / f"2024-07-21_resolution_set.{edition}.json" for edition in ("2025-01", "2026-08"))
    cli("init", "--average-over", "family")
    cli("declare", folder / "2024-07-21-human.json")
    cli("seal", first, "--score-unresolved")
    assert "--aggregate" in cli("predict", "supers", folder / "2024-07-21.superforecasters.json", status=2).stderr
    cli("predict", "supers", folder / "2024-07-21.superforecasters.json", "--aggregate", "median")
    cli("reveal", "--close-runs")
    paper = scores("score")["supers"]
    assert (paper["value"], paper["stderr"]) == (six(0.095656), six(0.010992))
    assert (paper["counts"]["declared"], paper["counts"]["scored"]) == (968, 498)
    then = cli_json("verify", "--due-by", "2025-01-31")["size"] - 1

    assert cli_json("reveal", later, "--score-unresolved")["revealed"] > 0
    assert cli_json("correct", later, "--score-unresolved", "--reason", "the edition of August 2026")["withdrawn"] > 0
    now = scores("score")["supers"]
    assert scores("replay", "--at", then)["supers"]["value"] == paper["value"] != now["value"]
    verification = cli_json("verify", "--due-by", "2026-08-01")
    assert verification["verdict"]["scores"][0]["value"] == approx(now["value"])
    assert "corrected-outcome" in by_code(verification)

    fresh = Study.init("fresh.db", average_over="family")
    fresh.declare(folder / "2024-07-21-human.json")
    fresh.predict("supers", folder / "2024-07-21.superforecasters.json", reading=Reading(aggregate="median"))
    fresh.reveal(later, close_runs=True, reading=Reading(score_unresolved=True))
    assert fresh.replay()["scores"][0]["value"] == now["value"]


def test_two_forecastbench_rounds_in_one_ledger(data):
    folder, rounds = data / "forecastbench", ["2026-03-01", "2026-03-15"]
    with open("agent.py", "w") as file:
        file.write("def agent(brief):\n    return 0.3 if brief.evidence else 0.4\n")
    cli("init", "--average-over", "family")
    for name in rounds:
        split = "--split", name
        cli("declare", folder / f"{name}-llm.json", *split)
        if name == rounds[1]:
            refusal = cli_json("run", "uniform", "--agent", "uniform", *split, status=1)["error"]
            assert (refusal["code"], len(refusal["cases"])) == ("late-prediction", 68)
            cli("void", *refusal["cases"], "--reason", "revealed in the first round")
        cli("fetch", "--source", f"corpus:{data / 'current-events/events.jsonl.gz'}", "--recency", "30d", *split)
        cli("run", "uniform", "--agent", "uniform", *split)
        cli("run", "reader", "--agent", "agent.py:agent", *split)
        cli("reveal", folder / f"{name}_resolution_set.json", *split)
    recorded = cli_json("score")["scores"]
    pooled = cli_json("compare", "reader", "uniform", "--split", rounds[0], "--split", rounds[1])
    assert pooled["n"] == sum(row["counts"]["scored"] for row in recorded if row["run"] == "reader") > 1500
    assert {row["mode"] for row in pooled["leaderboard"]} == {"blind"}
    assert pooled["ci"][0] < pooled["difference"] < pooled["ci"][1]
    due_by = named_due_by()
    verdict = cli_json("verify", "--require", "order", "--require", "cutoff", *due_by)
    assert {each["code"]: each["message"].partition(" with ")[0] for each in verdict["findings"]} == {
        "evidence-empty": "1 case",
        "near-duplicate": "2 cases",
    }
    assert by_code(verdict)["unsealed-outcome"].startswith(f"{pooled['n']:,} cases")
    assert "outside-information" in by_code(verdict)
    assert [each["code"] for each in pooled["caveats"]] == [
        "near-duplicate",
        "averaged",
        "given-away",
        "no-outcome",
        "later-outcomes-seen",
    ]
    cli("report", *due_by)
    with open("report.html", encoding="utf-8") as page:
        assert "+".join(rounds) in page.read()
    assert "{resolution_date}" not in cli("export", "cases").stdout


@pytest.mark.parametrize(("cutoff", "row"), [("2025-06-13", "5c433d45d0be285f"), ("2026-03-05", "929250f175bf476c")])
def test_a_news_entry_is_shown_as_it_then_stood(data, cutoff, row):
    study = Study.init()
    query = "Israeli Air Force launches bombing campaign against Iran nuclear facilities"
    study.declare([{"id": "iran", "question": query, "cutoff": cutoff}])
    study.fetch(Search(f"corpus:{data / 'current-events/events.jsonl.gz'}", k=200))
    brief = study.brief("iran").to_dict()
    assert {document["id"] for document in brief["evidence"]} & {"5c433d45d0be285f", "929250f175bf476c"} == {row}
    assert "superseded" not in json.dumps(list(brief["evidence"][0]))
