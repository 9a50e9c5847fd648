"""Patterns in --split, and the weekly recipe."""

import csv
import random
import re
from datetime import date, timedelta
from pathlib import Path

import pytest
import time_machine
from pytest import approx

from authorities import Tsa
from ledger import Policy, Prediction, Reading
from scenes import follow
from servers import chat
from studies import CORPUS, ROOT, Study, case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow

WEEKS = "week-*"


def half(brief):
    return 0.5


@pytest.fixture
def rounds():
    """Three sealed rounds of two cases, declared and named out of cutoff order, and another split."""
    study = Study.init()
    for week in (10, 9, 11):
        rows = [case(f"{name}{week}", cutoff=f"2025-03-{week:02}", outcome=n) for n, name in enumerate("ab")]
        study.declare(rows, split=f"week-{week}")
    study.declare([case("other", outcome=1)])
    return study


def test_one_command_of_each_serves_every_round(rounds):
    assert rounds.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}", split=WEEKS).counts["ok"] == 6
    asked = []
    assert rounds.run("r", half, split=WEEKS, dry_run=True).counts["requests"] == 6
    result = rounds.run("r", lambda brief: asked.append(brief.id) or 0.5, split=WEEKS, primary=True)
    assert asked == ["a9", "b9", "a10", "b10", "a11", "b11"]
    assert (result.counts["committed"], result.details["splits"]) == (6, ["week-9", "week-10", "week-11"])
    assert len(rounds.data("run.nominated")) == 3
    assert not rounds.predict("p", [{"id": name, "probability": 0.4} for name in asked[:3]], split=WEEKS).details[
        "closed"
    ]
    assert rounds.close("p", split=WEEKS).counts == {"closed": 1, "failed": 1, "skipped": 0}
    before = len(rounds.events())
    assert rounds.reveal(split=WEEKS).counts["revealed"] == 6
    assert [event["type"] for event in rounds.events()[before:]] == ["outcome.revealed"] * 6
    assert [(row["run"], row["counts"]["scored"]) for row in rounds.replay(split=WEEKS)["scores"]] == [("r", 6)]
    assert rounds.compare(split="week-1?")["split"] == "week-10+week-11"
    assert len(rounds.rows("predictions", split="week-1?")) == 5
    assert "`ledger correct` withdraws" in rounds.reveal([{"id": "a9", "outcome": None}], split=WEEKS).notes[0]
    assert rounds.show("other")["state"] == "sealed"


def test_a_reveal_can_record_the_scores_too(rounds):
    rounds.run("r", half, split=WEEKS)
    assert "scores" not in cli_json("reveal", "--split", "week-9")
    both = cli_json("reveal", "--split", WEEKS, "--score")
    assert (both["revealed"], both["new_scores"]) == (4, 3)
    alone = cli_json("score")
    assert (alone["recorded"], alone["scores"], alone["caveats"]) == (0, both["scores"], both["caveats"])

    rounds.correct([{"id": "a9", "outcome": 0.5}], reason="a tie")
    said = cli("reveal", "--split", WEEKS, "--score").stdout
    assert ("1 new scores" in said, "0.125000" in said) == (True, True)
    assert rounds.claim("scores") == "proved"


def test_a_repeat_records_nothing_and_keeps_to_the_pins(rounds):
    rows = [{"id": f"{name}9", "probability": 0.4} for name in "ab"]
    for _ in range(2):
        before = rounds.path.read_bytes()
        assert rounds.run("r", half, split=WEEKS).details["closed"]
        rounds.predict("p", rows, split=WEEKS)
        rounds.close("r", split=WEEKS)
    assert rounds.path.read_bytes() == before
    with rounds.refuses("run-changed"):
        rounds.run("r", "uniform", split=WEEKS)
    with rounds.refuses("run-changed"):
        rounds.predict("p", rows, split=WEEKS, config={"new": 1})
    with rounds.refuses("unknown-case", "--skip-unknown"):
        rounds.predict("p", [{"id": "other", "probability": 0.4}], split=WEEKS)
    changed = [rows[0] | {"probability": 0.9}, {"id": "a10", "probability": 0.3}]
    result = rounds.predict("p", changed, split=WEEKS)
    assert (result.counts["committed"], "the record stands" in result.notes[0]) == (1, True)


@pytest.mark.parametrize("command", ["fetch", "run", "predict", "close", "reveal", "replay", "compare"])
def test_a_pattern_that_matches_nothing_is_refused(rounds, command):
    rounds.run("r", "uniform", split=WEEKS)
    words = {
        "fetch": ["--source", f"corpus:{jsonl('corpus.jsonl', CORPUS)}"],
        "run": ["r", "--agent", "uniform"],
        "predict": ["p", jsonl("p.jsonl", [{"id": "a9", "probability": 0.5}])],
        "close": ["r"],
    }
    assert "no split matches" in cli(command, *words.get(command, []), "--split", "Week-*", status=2).stderr


def test_a_split_with_a_sign_in_its_name_is_meant_alone(study):
    study.declare([case("E")], split="t*")
    assert study.run("u", "uniform", split="t*").counts["committed"] == 1


def test_rounds_that_can_no_longer_be_blind_are_passed_over_by_name(rounds):
    rounds.run("first", "uniform", split="week-9")
    rounds.reveal(split="week-9")
    rows = [{"id": f"a{week}", "probability": 0.4} for week in (9, 10)]
    for result in (rounds.run("r", half, split=WEEKS), rounds.predict("p", rows, split=WEEKS)):
        assert (result.details["passed_over"], result.details["mode"]) == (["week-9"], "blind")
        assert any('too late to be blind: "week-9"' in note for note in result.notes)
    rounds.reveal(split=WEEKS, close_runs=True)
    with rounds.refuses("late-prediction", "--unblinded"):
        rounds.run("late", half, split=WEEKS)
    with rounds.refuses("late-prediction", "--unblinded"):
        rounds.predict("late", rows, split=WEEKS)
    assert rounds.run("late", half, split=WEEKS, unblinded=True).counts["committed"] == 6


def test_a_new_round_that_was_given_away_draws_a_warning(rounds):
    rounds.run("r", half, split=WEEKS)
    rounds.declare([case("again", question="Will a9 happen?"), case("new")], split="week-12")
    rounds.reveal(split=WEEKS)
    assert "void --given-away --split week-12" in rounds.run("r", half, split=WEEKS).notes[1]
    rounds.void(given_away=True, split="week-12", reason="resolved")
    assert rounds.run("r", half, split=WEEKS).counts["committed"] == 1


@pytest.mark.parametrize("command", ["run", "predict"])
def test_a_pattern_names_no_primary_on_a_closed_round_and_passes_over_a_voided_one(command):
    """Only some cases of a closed round are loaded, and those do not show that it is given away."""
    study = Study.init()
    study.declare([case(f"other{n}") for n in range(200)], split="dev")
    study.declare([case("first", outcome=1), case("B1", group="B", outcome=1)], split="week-1")
    study.declare([case("second"), case("B2", group="B")], split="week-2")

    def answer(names, **options):
        if command == "run":
            return study.run("r", half, split=WEEKS, **options)
        return study.predict("r", [{"id": name, "probability": 0.5} for name in names], split=WEEKS, **options)

    answer(["first", "B1", "second", "B2"])
    study.reveal(split="week-1")
    study.declare([case("mistake")], split="week-3")
    study.void("mistake", reason="the wrong file")
    assert 'not the primary run of "week-1", "week-2"' in " ".join(answer(["first"], primary=True).notes)
    study.declare([case("new")], split="week-4")
    assert answer(["new"], primary=True).details["passed_over"] == ["week-3"]
    assert [data["split"] for data in study.data("run.nominated")] == ["week-4"]
    assert study.codes(Policy(integrity_only=True)) == []


def test_a_live_round_that_has_come_due_is_passed_over_though_nothing_is_revealed():
    with time_machine.travel("2025-03-01T12:00:00Z"):
        study = Study.init()
        study.declare([case("soon", resolves="2025-03-08")], split="week-1")
        study.declare([case("later", resolves="2025-03-09")], split="week-2")
    with time_machine.travel("2025-03-08T12:00:00Z"):
        assert study.run("r", half, split=WEEKS).details["passed_over"] == ["week-1"]
        assert study.run("r", half, split="week-1").details["mode"] == "blind"


def test_the_limit_is_for_the_whole_command_and_gets_past_failures(rounds):
    def fails_at_first(brief):
        return None if brief.id.endswith("9") else 0.5

    result = rounds.run("r", fails_at_first, split=WEEKS, limit=3)
    assert (result.counts["failed"], result.counts["remaining"], result.details["closed"]) == (2, 5, False)
    assert rounds.run("r", fails_at_first, split=WEEKS, limit=2).counts["committed"] == 2


def test_the_budget_is_for_the_whole_command(rounds):
    def paid(brief):
        return Prediction(0.5, usage={"input": 1, "output": 1, "cost": 1})

    rounds.void("a9", reason="so that no round's first case has a known cost")
    rounds.run("r", paid, split=WEEKS, limit=1)
    result = rounds.run("r", paid, split=WEEKS, max_cost=2)
    assert (result.counts["committed"], result.counts["remaining"], result.details["cost"]) == (2, 2, 2)
    assert "budget of $2 is spent" in " ".join(result.notes)
    with rounds.refuses("run-open", "week-11"):  # which it did not get to
        rounds.reveal(split=WEEKS)


def test_a_model_serves_every_round_and_a_stop_says_what_all_kept(rounds, serve):
    replies = [chat({"probability": 0.5})] * 3
    server = serve(lambda request: replies.pop() if replies else (401, {"error": {"message": "bad key"}}))
    done = cli(
        "run", "m", "--agent", "openai:m", "--base-url", server.url, "--split", WEEKS, "--concurrency", 1, status=3
    )
    assert ("Kept 3 predictions" in done.stderr, len(server.requests)) == (True, 4)


def test_a_sandboxed_agent_serves_every_round(rounds, bubblewrap):
    assert rounds.run("r", "cmd:echo 0.5", split=WEEKS, sandbox=True).counts["committed"] == 6


def test_a_reveal_spares_rounds_with_no_run_and_runs_that_are_not_in_its_way(rounds):
    with rounds.refuses("no-run"):
        rounds.reveal(split=WEEKS)
    rounds.run("r", half, split="week-9", limit=1)
    rounds.declare([case("live")], split="week-12")
    rounds.run("r", half, split="week-12", limit=0)
    with rounds.refuses("run-open"):
        rounds.reveal(split=WEEKS)
    result = rounds.reveal([{"id": "a10", "outcome": 1}], split=WEEKS, close_runs=True)
    assert (result.counts["revealed"], result.counts["differing"]) == (2, 0)  # a guess at a seal learns nothing
    assert result.details["passed_over"] == ["week-10", "week-11"]
    assert [data["split"] for data in rounds.data("run.closed")] == ["week-9"]
    assert rounds.replay(split=WEEKS)["scores"][0]["split"] == "week-9"


def test_shared_pools_what_both_covered_and_names_the_rest(rounds):
    rounds.run("a", half, split="week-1*")
    rounds.run("a", half, split="week-9", limit=1)
    rounds.close("a", split=WEEKS, abandon=True)
    rounds.run("b", "uniform", split="week-*[90]")
    rounds.run("c", "uniform", split="test")
    rounds.reveal(split=WEEKS)
    with rounds.refuses("different-cases", "--shared"):
        rounds.compare("a", "b")
    found = rounds.compare("a", "b", shared=True)
    assert (found["split"], found["n"], found["unshared"]) == ("week-10", 2, ["week-9", "week-11"])
    assert found["notes"] == [
        'This leaves out the splits that "a" was abandoned on: "week-9".',
        'This leaves out the splits that "b" did not take on: "week-11".',
    ]
    assert "did not take on" in cli("compare", "a", "b", "--shared", "--format", "markdown").stdout
    assert rounds.compare(split=WEEKS, shared=True)["split"] == "week-10"
    with rounds.refuses("different-cases", "share no split"):
        rounds.compare("a", "c", shared=True)


def test_a_weeks_file_by_question_goes_to_the_round_that_is_open():
    study = Study.init()
    for week in (1, 2):
        study.declare([case(f"q@2025-03-0{week}", cutoff=f"2025-03-0{week}", group="q")], split=f"week-{week}")
        study.predict("p", [{"id": "q", "probability": week / 10}], split=WEEKS)
    assert [data["probability"] for data in study.data("prediction.committed")] == [0.1, 0.2]
    with study.refuses("bad-input", "one --split"):
        study.predict("new", [{"id": "q", "probability": 0.5}], split=WEEKS)
    rows = [{"id": "q", "probability": 0.5, "made_at": "2025-03-02"}]
    assert study.predict("new", rows, split=WEEKS, reading=Reading(aggregate="last")).details["splits"] == ["week-2"]


def recipe(start):
    """The commands of the block in the manual that has this one."""
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/tournaments.md").read_text("utf-8"))
    (block,) = [block for block in blocks if start in block]
    return [line for line in block.splitlines() if line.startswith("ledger ")]


def test_26_weekly_rounds_by_the_recipe(serve):
    """The weeks lie far ahead, since the authority stamps the real time."""
    chance, tsa, first_day = random.Random(2), Tsa(), date(2990, 1, 4)
    variables = {"TSA_URL": serve(tsa).url, "TSA_ROOT": tsa.root}
    jsonl("news.jsonl", CORPUS)
    write("agent.py", "def forecast(brief):\n    return 0.3\n\ndef newer(brief):\n    return 0.6\n")
    weekly = recipe("ledger reveal")
    joining = [
        line.replace("mine", "new").replace(":forecast", ":newer").replace(" --primary", "")
        for line in weekly
        if " mine " in line
    ]
    questions, asked_in = [], {}
    follow(recipe("ledger init"))
    for week in range(1, 30):
        today = first_day + timedelta(weeks=week)
        for name, weeks in (("short", 0), ("long", 3)) if week <= 26 else ():
            due = today + timedelta(days=3, weeks=min(weeks, 26 - week))
            known = due + timedelta(weeks=2 if week % 4 == 1 else 0)  # some resolve late
            questions.append({"id": f"{name}{week}", "due": due, "known": known, "truth": int(chance.random() < 0.5)})
        with Path("questions.csv").open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["id", "question", "resolves", "status", "outcome", "resolved_on"])
            for each in questions:
                is_open = today < each["due"] and not (each["id"] == "long12" and week > 13)
                is_known = each["known"] <= today and each["id"] != "long12"
                outcome = [each["truth"], each["known"]] if is_known else ["", ""]
                rows.writerow(
                    [each["id"], f"Will {each['id']} happen?", each["due"], "open" if is_open else "closed", *outcome]
                )
                if is_open:
                    asked_in.setdefault(each["id"], []).append(week)
        if week == 14:
            assert cli_json("void", "long12", "--reason", "annulled")["voided"] == 2
        lines = weekly[:-1] + joining + weekly[-1:] if week >= 10 else weekly
        if week > 26:
            lines = [line for line in weekly if line.split()[1] == "reveal"]
        done = follow(lines, ROUND=f"week-{week:02}", TODAY=today, **variables)
        assert not any("Warning" in each.stderr for each in done), [each.stderr for each in done]
        if week == 10:
            assert 'Passed over 9 rounds, as too late to be blind: "week-01", ' in done[5].stderr

    follow(recipe("ledger verify"), **variables)
    claims = "--tsa-root", tsa.root, "--require", "order,accounting,cutoff,scores,complete,prospective"
    verdict = cli_json(
        "verify", *claims, "--max-missing", 0.25, "--run", "mine", "--max-score", 0.5, "--allow", "late-voids"
    )
    assert verdict["findings"] == []
    assert {"late-void", "outside-information"} <= {each["code"] for each in verdict["caveats"]}
    unwaived = cli("verify", *claims[:2], "--require", "prospective", "--strict")
    assert unwaived.stdout.startswith("PASS (prospective)\n")

    def brier(forecast, since):
        counted = [each for each in questions if each["id"] != "long12" and max(asked_in[each["id"]]) >= since]
        return sum((forecast - each["truth"]) ** 2 for each in counted) / len(counted)

    (score,) = cli_json("replay", "--split", WEEKS)["scores"]
    cases = sum(len(weeks) for weeks in asked_in.values())
    assert (score["value"], score["counts"]["scored"], score["counts"]["voided"]) == (
        approx(brier(0.3, 1)),
        cases - 2,
        2,
    )
    found = cli_json("compare", "mine", "new", "--shared")
    assert found["unshared"] == [f"week-{week:02}" for week in range(1, 10)]
    assert found["difference"] == approx(brier(0.3, 10) - brier(0.6, 10))
    assert cli("compare", "mine", "new", "--shared").stdout.startswith("week-10+…+week-26: brier")
