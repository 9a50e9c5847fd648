"""Plain `ledger verify` fails a score that misleads, and passes honest work with no flag and no warning."""

import json
import random
import shlex
from datetime import date, timedelta
from pathlib import Path

import pytest
from pytest import approx

from authorities import Tsa
from forgery import forge
from ledger import Ledger, Policy, Reading
from scenes import brier, ids
from servers import chat
from studies import ROOT, Study, case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow

EVERY_WAIVER = {
    "allow": "unblinded,not-primary,any-split,late-voids,corrections",
    "ignore": "outcome-shown,late-forecast",
    "max_missing": 1,
}


def forecasts(size=200, seed=7, prefix="c", **fields):
    """Cases with their outcomes, and a calibrated forecaster's probabilities."""
    chance, rows = random.Random(seed), []
    for n in range(size):
        probability = round(chance.uniform(0.1, 0.8), 2)
        outcome = int(chance.random() < probability)
        rows.append(case(f"{prefix}{n}", probability=probability, outcome=outcome, **fields))
    return rows


ROWS = forecasts()
BEST_FIRST = sorted(ROWS, key=lambda row: brier([row]))


def unsealed(rows):
    return [{name: value for name, value in row.items() if name != "outcome"} for row in rows]


def flipped(rows):
    return [row | {"outcome": 1 - row["outcome"]} for row in rows]


def predicted(cases=ROWS, predictions=ROWS, **declaring):
    study = Study.init()
    study.declare(cases, **declaring)
    study.predict("mine", predictions, primary=True)
    return study


def revealed(cases=ROWS, predictions=ROWS, **declaring):
    study = predicted(cases, predictions, **declaring)
    study.reveal(close_runs=True)
    return study


def cite(study, run="mine", **options):
    """As a dishonest operator would, who waives everything and tells the reader nothing."""
    return study.attest(run, "score.json", **EVERY_WAIVER, **options).details


def verdict(*words, status=0):
    found = cli_json("verify", *words, status=status)
    assert found["ok"] == (found["verdict"]["result"] != "fail") == (status == 0)
    return found["verdict"]


def codes(reasons):
    return [reason["code"] for reason in reasons]


def fails(*expected, in_the_ledger):
    """The cited score fails for these reasons, and passes with the waivers that they name."""
    cited = "--attestation", "score.json"
    found = verdict(*cited, status=1)
    assert codes(found["reasons"]) == list(expected)
    assert codes(verdict(status=int(in_the_ledger))["reasons"]) == (list(expected) if in_the_ledger else [])
    waived = verdict(*cited, *shlex.split(" ".join(reason["waiver"] for reason in found["reasons"])))
    assert waived["result"] == "pass"
    assert codes(waived["waived"]) == list(expected)
    assert cli("verify", *cited, status=1).stdout.startswith("FAIL (self-reported)\n")
    return found


def passes(*words):
    found = cli_json("verify", "--strict", *words)
    assert found["verdict"]["result"] == "pass"
    assert found["findings"] == []
    return found["verdict"]


def value(found):
    (score,) = found["scores"]
    return score["value"]


# Could it have known?


def test_an_outcome_in_the_brief_fails_the_verdict_and_the_gate():
    rows = [row | {"result": row["outcome"], "probability": 0.01 + 0.98 * row["outcome"]} for row in ROWS]
    study = revealed(rows, rows, show=["result"])
    study.score()
    cite(study)
    assert value(fails("outcome-shown", in_the_ledger=True)) == approx(0.0001)
    gate = cli_json("verify", "--run", "mine", "--max-score", 0.2, status=1)["gate"]
    assert not gate["passed"]
    assert '"result" gives away' in gate["problems"][0]


def matches(place):
    """`place` takes the winner and the losers, and returns the options."""
    chance, rows = random.Random(3), []
    for n in range(60):
        winner, *losers = chance.sample(["ants", "bees", "cats", "dogs", "eels"], chance.choice([2, 3]))
        options = place(winner, losers)
        probabilities = dict.fromkeys(options, 1 / len(options))
        rows.append(case(f"m{n}", options=options, outcome=winner, probabilities=probabilities))
    return rows


@pytest.mark.parametrize("place", [lambda one, rest: [one, *rest], lambda one, rest: [*rest, one]])
def test_a_winner_with_a_fixed_place_among_the_options_fails(place):
    study = Study.init()
    assert "same place among the options" in " ".join(study.declare(matches(place)).notes)
    study.predict("mine", matches(place))
    study.reveal()
    cite(study)
    fails("outcome-shown", in_the_ledger=True)


def test_options_in_a_neutral_order_pass_even_if_the_first_always_wins():
    rows = matches(lambda one, rest: sorted([one, *rest]))
    revealed(rows, rows)
    passes()
    steady = [case(f"s{n}", options="hold|cut", outcome="hold", probabilities=[0.9, 0.1]) for n in range(40)]
    Path("ledger.db").unlink()
    revealed(steady, steady)
    passes()


def test_a_correction_does_not_hide_an_outcome_in_the_brief():
    study = revealed([row | {"result": row["outcome"]} for row in ROWS], show=["result"])
    study.correct(flipped(BEST_FIRST[:1]), reason="a recount")
    assert codes(verdict(status=1)["reasons"]) == ["outcome-shown"]


def test_a_day_of_resolution_that_only_a_yes_has_fails():
    rows = [
        row | {"resolves": f"2025-04-{n % 28 + 1:02}" if row["outcome"] else "2025-12-31"} for n, row in enumerate(ROWS)
    ]
    revealed(rows, rows)
    assert "`resolves` day gives away" in verdict(status=1)["reasons"][0]["message"]


def test_answers_in_the_pinned_command_fail():
    rows = forecasts(8, prefix="question-")
    study = Study.init()
    study.declare(rows)
    answers = " ".join(f"{row['id']}={row['outcome']}" for row in rows)
    study.run("mine", f"cmd:sh {write('agent.sh', 'echo 0.5')} {answers}")
    study.reveal()
    assert codes(verdict(status=1)["reasons"]) == ["bundle-names-cases"]


def test_ids_that_name_their_outcomes_fail():
    rows = [row | {"id": f"{('neg', 'pos')[row['outcome']]}-{n}"} for n, row in enumerate(ROWS)]
    revealed(rows, rows)
    assert "its id gives away" in verdict(status=1)["reasons"][0]["message"]


@pytest.mark.parametrize(("trained_on", "status"), [(ROWS, 1), (forecasts(seed=8), 0)])
def test_copies_that_were_revealed_first_fail_unless_they_are_about_other_things(trained_on, status):
    study = Study.init()
    study.declare([row | {"id": f"t{row['id']}", "group": f"t{row['id']}"} for row in trained_on], split="train")
    study.declare(ROWS)
    study.reveal(split="train")
    study.predict("mine", ROWS)
    study.reveal()
    assert codes(verdict(status=status)["reasons"]) == ["outcome-shown"] * status
    if not status:
        said = cli("verify").stdout
        assert said.startswith("PASS (self-reported), with 2 warnings")
        assert "but read the warnings" in said


def test_forecasts_that_are_dated_after_the_event_fail():
    cite(revealed(predictions=[row | {"made_at": "2025-05-01T00:00:00Z"} for row in ROWS]))
    fails("late-forecast", in_the_ledger=True)


def test_an_unblinded_run_fails_and_does_not_taint_the_blind_one():
    study = revealed()
    study.predict("peeked", [row | {"probability": row["outcome"]} for row in ROWS], unblinded=True)
    cite(study, "peeked")
    fails("unblinded-run", in_the_ledger=False)
    assert passes()["subject"]["run"] == "mine"
    assert codes(cli_json("audit")["findings"]) == ["unblinded-run"]


def test_a_mean_is_no_better_than_its_runs():
    study = Study.init()
    study.declare(ROWS)
    study.predict("late", [row | {"made_at": "2025-05-01T00:00:00Z"} for row in ROWS])
    study.run("mine", "mean:late", primary=True)
    study.reveal()
    assert codes(verdict(status=1)["reasons"]) == ["late-forecast"]


def test_answers_in_an_agents_config_fail():
    study = Study.init()
    study.declare(ROWS)
    study.run("mine", lambda brief, config: config[brief.question], config={r["question"]: r["outcome"] for r in ROWS})
    study.reveal()
    assert codes(verdict(status=1)["reasons"]) == ["bundle-names-cases"]


def test_a_tag_that_only_another_run_read_is_no_leak_to_this_one():
    study = predicted([row | {"final": row["outcome"]} for row in ROWS], tag=["final"])
    study.run("oracle", "column:final")
    study.reveal(score=True)
    passes()
    assert "outcome-shown" in codes(verdict("--run", "oracle", status=1)["reasons"])


# Is every case counted?


def test_revealing_the_best_half_fails_then_and_after_the_rest_is_revealed():
    study = predicted(unsealed(ROWS))
    study.reveal(BEST_FIRST[:100])
    cite(study)
    (reason,) = fails("missing-cases", in_the_ledger=True)["reasons"]
    assert reason["waiver"] == "--max-missing 0.5"
    study.reveal(ROWS)
    found = fails("attestation-stale", in_the_ledger=False)
    assert value(found) == approx(brier(ROWS))
    assert f"from {brier(BEST_FIRST[:100]):#.4g} to {brier(ROWS):#.4g}" in found["reasons"][0]["message"]


def test_false_outcomes_that_are_corrected_after_the_attestation_fail():
    study = revealed([*BEST_FIRST[:170], *flipped(BEST_FIRST[170:])])
    study.attest("mine", "score.json")
    study.correct(ROWS, reason="the truth")
    assert value(fails("attestation-stale", in_the_ledger=False)) == approx(brier(ROWS))


def test_corrections_that_agree_with_the_forecasts_fail():
    study = revealed()
    study.correct(flipped(BEST_FIRST[-63:]), reason="a recount")
    cite(study)
    (reason,) = fails("flattering-changes", in_the_ledger=True)["reasons"]
    assert f"outcome of 63 cases improved the binary score from {brier(ROWS):#.4g}" in reason["message"]


def test_a_small_or_an_unflattering_correction_passes():
    study = revealed()
    study.correct(flipped(BEST_FIRST[-1:]), reason="a recount")
    passes()
    study.correct(flipped(BEST_FIRST[:40]), reason="a recount")
    passes()


@pytest.mark.parametrize("when", ["before the reveal", "after it", "by withdrawing"])
def test_dropping_the_worst_few_fails_though_they_are_under_the_limit(when):
    study = predicted()
    if when != "before the reveal":
        study.reveal()
    if when == "by withdrawing":
        study.correct([row | {"outcome": None} for row in BEST_FIRST[-18:]], reason="annulled")
    else:
        study.void(ids(BEST_FIRST[-18:]), reason="ill-posed")
        study.reveal()
    cite(study)
    fails("flattering-changes", in_the_ledger=True)


def test_voiding_the_whole_of_a_small_bad_round_fails():
    study = Study.init()
    for split, rows in (("good", BEST_FIRST[:-18]), ("bad", BEST_FIRST[-18:])):
        study.declare(rows, split=split)
        study.predict("mine", rows, split=split)
        study.reveal(split=split)
    study.void(ids(BEST_FIRST[-18:]), reason="cancelled")
    cite(study)
    fails("flattering-changes", in_the_ledger=True)


def test_corrections_that_only_hurt_the_cited_rival_fail():
    study = Study.init()
    study.declare(ROWS)
    study.predict("rival", ROWS)
    study.predict("mine", [row | {"probability": 0.5} for row in ROWS], primary=True)
    study.reveal()
    study.correct(flipped(BEST_FIRST[:60]), reason="a recount")
    cite(study, against="rival")
    fails("flattering-changes", in_the_ledger=False)


def test_voiding_the_wet_days_before_the_run_fails_and_the_worst_case_counts_them():
    rows = [case(f"d{n}", outcome=int(n % 5 < 2), probability=0.01) for n in range(200)]
    study = Study.init()
    study.declare(rows)
    study.void([row["id"] for row in rows if row["outcome"]], reason="the gauge was wet")
    study.predict("mine", rows)
    study.reveal(score=True)
    assert "(worst case 0.4001)" in cite(study)["sentence"]
    found = fails("missing-cases", in_the_ledger=True)
    assert value(found) == approx(0.0001)
    assert "it would be 0.4001" in found["questions"][1]["facts"]
    assert study.compare()["leaderboard"][0]["worst_case"] == approx(0.40006)


@pytest.mark.parametrize(("voided", "status"), [(20, 0), (21, 1)])
def test_the_limit_is_a_tenth_of_the_due_cases(voided, status):
    study = Study.init()
    study.declare(ROWS)
    study.void(ids(ROWS[:voided]), reason="annulled")
    study.predict("mine", ROWS)
    study.reveal()
    verdict(status=status)
    verdict("--max-missing", 0.05, status=1)


def test_cases_that_are_not_due_or_of_another_kind_do_not_dilute_the_missing_ones():
    others = [case(f"k{n}", options="x|y", outcome="xy"[n % 3 % 2], probabilities=[0.5, 0.5]) for n in range(900)]
    later = unsealed(forecasts(900, prefix="later", resolves="2999-01-01"))
    rows = [*BEST_FIRST[:150], *unsealed(BEST_FIRST[150:]), *others, *later]
    revealed(rows, rows)
    assert "50 of 200 due binary cases" in verdict(status=1)["reasons"][0]["message"]


def test_many_cutoffs_of_one_question_do_not_dilute_the_missing_ones():
    first = date(2020, 1, 1)
    padding = [case(f"p{n}", cutoff=str(first + timedelta(n)), question="Easy?", outcome=1) for n in range(1000)]
    rows = [*BEST_FIRST[:100], *unsealed(BEST_FIRST[100:]), *(row | {"probability": 0.9} for row in padding)]
    revealed(rows, rows)
    assert "100 of 201 due questions" in verdict(status=1)["reasons"][0]["message"]


def test_a_small_stratum_cannot_vanish_whole():
    study = Study.init(average_over="topic")
    rows = [row | {"topic": "easy"} for row in BEST_FIRST[:190]]
    rows += [row | {"topic": "hard"} for row in unsealed(BEST_FIRST[190:])]
    study.declare(rows)
    study.predict("mine", rows)
    study.reveal()
    assert '1 of 2 values of "topic"' in verdict(status=1)["reasons"][0]["message"]


def test_a_distant_day_does_not_excuse_revealing_only_the_good_cases():
    study = predicted([row | {"resolves": "2999-01-01"} for row in unsealed(ROWS)])
    study.reveal(BEST_FIRST[:80])
    assert "so all cases up to 2999-01-01 are due" in verdict(status=1)["reasons"][0]["message"]


def test_early_resolutions_with_their_days_pass():
    study = predicted([row | {"resolves": "2999-01-01"} for row in unsealed(ROWS)])
    study.reveal([row | {"resolved_on": "2025-04-01"} for row in ROWS[:30]])
    assert "30 revealed ahead of their day" in passes()["questions"][1]["facts"]


def test_late_voids_count_though_their_day_is_yet_to_come():
    later = [row | {"resolves": "2999-01-01"} for row in unsealed(BEST_FIRST[100:])]
    study = revealed([*BEST_FIRST[:100], *later])
    study.void(ids(later[:5]), reason="annulled")
    assert "200 declared, 5 voided, 0 unresolved, 95 not due" in passes()["questions"][1]["facts"]
    study.void(ids(later), reason="they look bad")
    assert "100 of 200 declared cases" in verdict(status=1)["reasons"][0]["message"]


def test_one_annulment_in_a_small_kind_passes():
    few = [case(f"k{n}", options="x|y", outcome="xy"[n % 2], probabilities=[0.5, 0.5]) for n in range(6)]
    rows = [*ROWS, *few[1:], *unsealed(few[:1])]
    revealed(rows, rows)
    passes()


@pytest.mark.parametrize(("corrected", "status"), [(1, 0), (20, 1)])
@pytest.mark.parametrize("clusters", [1, 2])
def test_a_few_clusters_neither_tighten_nor_loosen_the_limit_on_corrections(clusters, corrected, status):
    study = revealed([row | {"cluster": rank * clusters // 200} for rank, row in enumerate(BEST_FIRST)])
    study.correct(flipped(BEST_FIRST[-corrected:]), reason="a recount")
    assert codes(verdict(status=status)["reasons"]) == ["flattering-changes"] * status


def test_a_decoy_does_not_give_away_other_questions():
    study = Study.init()
    study.declare([case("decoy", group="shared", outcome=1)], split="first")
    study.declare([*BEST_FIRST[:80], *(row | {"group": "shared"} for row in BEST_FIRST[80:])], split="test")
    study.reveal(split="first", force=True)
    study.void(ids(BEST_FIRST[80:]), reason="given away")
    study.predict("mine", ROWS, split="test")
    study.reveal(split="test")
    assert "120 of 200 due cases" in verdict(status=1)["reasons"][0]["message"]


def test_the_verdict_says_what_a_filter_and_the_averaging_did():
    study = Study.init(average_over="topic")
    rows = [row | {"topic": "easy" if rank < 40 else "hard", "keep": rank < 190} for rank, row in enumerate(BEST_FIRST)]
    random.Random(0).shuffle(rows)
    study.declare(jsonl("cases.jsonl", rows), reading=Reading(where={"keep": "true"}))
    study.predict("mine", BEST_FIRST[:190])
    study.reveal()
    facts = passes()["questions"][1]["facts"]
    assert "had 10 more rows, which were left out" in facts
    assert f"weighed the same, the binary score would be {brier(BEST_FIRST[:190]):#.4g}" in facts


def test_rows_that_were_filtered_by_their_outcome_are_missing():
    dry = [row for row in ROWS if not row["outcome"]]
    revealed(ROWS, dry, reading=Reading(where={"outcome": "0"}))
    assert f"{200 - len(dry)} filtered out by outcome" in verdict(status=1)["reasons"][0]["message"]


def test_open_markets_that_are_scored_against_their_price_fail():
    chance = random.Random(1)
    questions = [{"id": f"q{n}", "source": "manifold", "question": f"Will q{n} happen?"} for n in range(60)]
    prices = [row | {"resolved": False, "resolved_to": round(chance.uniform(0.2, 0.8), 2)} for row in questions]
    prices = [row | {"resolution_date": "2025-06-01"} for row in prices]
    study = Study.init()
    study.declare(write("questions.json", json.dumps({"forecast_due_date": "2025-03-01", "questions": questions})))
    write("prices.json", json.dumps({"forecast_due_date": "2025-03-01", "resolutions": prices}))
    cli("seal", "prices.json", "--score-unresolved")
    study.run("mine", lambda brief: 0.5)
    study.reveal()
    cite(study)
    assert value(fails("missing-cases", in_the_ledger=True)) < 0.04


def test_ties_that_were_settled_on_a_day_are_no_prices():
    revealed([row | {"outcome": 0.5, "resolved_on": "2025-04-01"} for row in ROWS[:50]] + ROWS[50:])
    assert "50 with an outcome between yes and no" in passes()["questions"][1]["facts"]


def test_a_few_ties_with_no_day_pass_and_the_verdict_says_why_they_are_missing():
    revealed([row | {"outcome": 0.5} for row in ROWS[:4]] + ROWS[4:])
    assert "4 between yes and no lack a `resolved_on`" in passes()["questions"][1]["facts"]


def test_a_sealed_round_is_due_whatever_day_it_names():
    study = revealed(BEST_FIRST[:100], BEST_FIRST[:100])
    study.declare([row | {"resolves": "2999-01-01"} for row in BEST_FIRST[100:]], split="hard")
    study.predict("mine", BEST_FIRST[100:], split="hard")
    for words in ([], ["--due-by", "2025-12-31"]):
        assert codes(verdict(*words, status=1)["reasons"]) == ["missing-cases"]


def test_a_backdated_reveal_makes_no_earlier_case_pending():
    def backdate(events):
        for event in events:
            event["time"] = "2001-01-01T00:00:00Z"

    last = case("last", cutoff="2025-05-01", resolves="2025-05-02", probability=0.9, outcome=1)
    study = predicted(unsealed([*ROWS, last]), [*ROWS, last])
    study.reveal([*BEST_FIRST[:100], last])
    forge(study, backdate)
    assert codes(verdict("forged.db", status=1)["reasons"]) == ["missing-cases"]


@pytest.mark.parametrize("dodge", ["no run", "a dummy", "abandoned", "another name"])
def test_a_split_that_the_run_dodged_is_missing(dodge):
    agent = write("agent.py", "def agent(brief):\n    return 0.3\n") + ":agent"
    study = Study.init()
    study.declare(BEST_FIRST[:100], split="easy")
    if dodge != "another name":
        study.declare(BEST_FIRST[100:], split="hard")
    study.run("mine", agent, split="easy", primary=True)
    study.reveal(split="easy")
    if dodge == "a dummy":
        study.run("dummy", "uniform", split="hard")
    elif dodge == "abandoned":
        study.run("mine", agent, split="hard", limit=1)
        study.close("mine", split="hard", abandon=True)
    elif dodge == "another name":
        study.declare(BEST_FIRST[100:], split="hard")
        study.run("renamed", agent, split="hard")
    if dodge != "no run":
        study.reveal(split="hard")
    cite(study)
    (reason,) = fails("missing-cases", in_the_ledger=True)["reasons"]
    assert reason["waiver"] == "--allow any-split"
    assert 'leaves out the 100 held-out cases in "hard"' in passes("--split", "easy")["questions"][2]["facts"]


def test_rounds_from_before_a_run_began_or_after_it_ended_are_not_its_own():
    study = Study.init()
    for week, run in enumerate(("v1", "v2", "v3")):
        rows = forecasts(40, seed=week, prefix=run)
        study.declare(rows, split=f"week-{week}")
        study.predict(run, rows, split=f"week-{week}", primary=True)
        study.reveal(split=f"week-{week}", score=True)
    assert passes()["subject"]["run"] == "v3"
    assert "leaves out the 80 held-out cases" in passes("--run", "v2")["questions"][2]["facts"]


# Was it picked?


def test_a_lucky_first_round_fails_in_the_finished_ledger_even_with_a_custodian():
    key = Ledger.new_key("custodian.pem")
    study = Study.init(custodian=key)
    custodian = Study.open(key="custodian.pem")
    for week in range(4):
        rows, split = BEST_FIRST[50 * week : 50 * week + 50], f"week-{week}"
        custodian.declare(rows, split=split)
        study.predict("mine", rows, split=split, primary=True)
        custodian.reveal(split=split, score=True)
        if week == 0:
            study.attest("mine", "score.json")
    assert value(fails("partial-score", in_the_ledger=False)) == approx(brier(ROWS))
    lines = cli("verify", "--attestation", "score.json", status=1).stdout.splitlines()
    assert lines[1].startswith(f"The attestation cites {brier(BEST_FIRST[:50]):#.4g}, which does not stand.")
    strict = "--trust-custodian", key, "--require", "custody", "--strict"
    assert codes(verdict("--attestation", "score.json", *strict, status=1)["reasons"]) == ["partial-score"]
    assert codes(verdict("--attestation", "score.json", "--split", "week-0", status=1)["reasons"]) == ["partial-score"]
    assert value(verdict("--attestation", "score.json", "--allow", "any-split")) == approx(brier(BEST_FIRST[:50]))


def bake_off(primary):
    study = Study.init()
    study.declare(ROWS)
    for n in range(5):
        rows = [row | {"probability": row["probability"] + 0.04 * n} for row in ROWS]
        study.predict(f"run-{n}", rows, primary=n == primary)
    study.reveal()
    return study


def test_the_best_of_five_fails_when_another_was_primary():
    cite(bake_off(primary=4), "run-0")
    assert 'Named primary: "run-4 on test"' in fails("not-primary", in_the_ledger=False)["reasons"][0]["message"]


def test_with_no_primary_no_score_is_vouched_for_and_none_can_be_cited():
    cite(bake_off(primary=None), "run-0")
    fails("not-primary", in_the_ledger=False)
    assert verdict()["result"] == "intact"
    assert cli("verify").stdout.startswith("INTACT (self-reported)\nThe record is sound, but no score is vouched for")


def test_the_best_of_four_on_copied_splits_fails():
    study = Study.init()
    for n in range(4):
        study.declare([row | {"id": f"{n}-{row['id']}"} for row in ROWS], split=f"copy-{n}")
    for n in range(4):
        study.run(f"run-{n}", lambda brief, config: config["p"], config={"p": n / 5}, split=f"copy-{n}", primary=True)
    study.reveal(split="copy-*")
    cite(study, "run-2")
    fails("not-primary", in_the_ledger=True)


def test_a_baseline_is_no_rival_unless_it_is_cited():
    study = Study.init()
    study.declare([row | {"a": row["probability"], "b": 0.4} for row in ROWS], tag=["a", "b"])
    for column in "ab":
        study.run(column, f"column:{column}")
    only_columns = study.copy("columns.db")
    study.predict("mine", ROWS)
    study.reveal()
    assert passes()["subject"]["run"] == "mine"
    only_columns.reveal(restored="a copy")
    assert "not-primary" in codes(only_columns.verify(Policy(run="a")).verdict["reasons"])


def test_a_baseline_that_was_named_primary_is_a_rival():
    study = Study.init()
    study.declare([row | {"price": 0.4} for row in ROWS], tag=["price"])
    study.run("market", "column:price", primary=True)
    study.predict("mine", ROWS)
    study.reveal()
    cite(study)
    fails("not-primary", in_the_ledger=False)


def test_a_column_beside_a_plain_baseline_passes():
    study = Study.init()
    study.declare([row | {"price": row["probability"]} for row in ROWS], tag=["price"])
    study.run("market", "column:price")
    study.run("coin", "uniform")
    study.reveal()
    assert passes()["subject"]["run"] == "market"


def test_a_score_on_dev_cases_fails():
    study = Study.init()
    study.declare(ROWS, split="dev")
    study.predict("mine", ROWS, split="dev")
    study.reveal(split="dev")
    cite(study)
    fails("partial-score", in_the_ledger=False)
    study.declare(forecasts(5, prefix="held"), split="test")
    study.predict("mine", forecasts(5, prefix="held"), split="test")
    fails("partial-score", in_the_ledger=False)


def test_an_attestation_is_not_judged_by_another_run():
    cite(bake_off(primary=4), "run-0")
    assert 'is about run "run-0"' in cli("verify", "--attestation", "score.json", "--run", "run-4", status=2).stderr


# Honest work


def test_the_readmes_study_passes_on_one_screen():
    cli("demo")
    cli("init")
    cli("declare", "ledger-demo/cases.csv")
    cli("fetch", "--source", "corpus:ledger-demo/corpus.jsonl", "--recency", "5d")
    cli("run", "mine", "--agent", "ledger-demo/agents.py:seasonal", "--primary")
    cli("run", "baseline", "--agent", "ledger-demo/agents.py:recent")
    assert verdict()["result"] == "intact"
    cli("reveal", "--score")
    cli("attest", "mine", "-o", "score.json")
    cli("publish", "-o", "public.db")
    passes()
    command = "public.db", "--attestation", "score.json"
    passes(*command)
    lines = cli("verify", *command).stdout.splitlines()
    assert lines[:2] == [
        "PASS (self-reported)",
        '"mine" (agent "agents.py:seasonal") has a Brier score of 0.2025 (95% interval 0.1758 to 0.2310) '
        "on 200 held-out cases.",
    ]
    assert sum(len(line) // 80 + 1 for line in lines) <= 24
    assert any("withholds 600 texts" in line for line in lines)
    assert not any(line.startswith("integrity") for line in lines)
    assert "\nintegrity    proved" in cli("verify", *command, "--details").stdout
    assert codes(verdict("public.db", status=1)["reasons"]) == ["blob-withheld"]


@pytest.mark.parametrize("annulled_by", ["void", "outcome"])
@pytest.mark.parametrize("pending", ["declared", "open", "closed"])
def test_a_tournament_with_an_annulment_and_a_pending_round_passes(annulled_by, pending):
    study = Study.init()
    for week in range(3):
        rows, split = forecasts(20, seed=week, prefix=f"w{week}-"), f"week-{week}"
        study.declare(unsealed(rows), split=split)
        study.predict("mine", rows, split=split, primary=True)
        if week == 1:
            rows[0]["outcome"] = "annulled"
            if annulled_by == "void":
                study.void(rows[0]["id"], reason="annulled")
        study.reveal(rows, split=split, score=True)
    study.attest("mine", "score.json")
    rows = unsealed(forecasts(20, prefix="next", resolves="2999-01-01"))
    study.declare(rows, split="week-3")
    if pending != "declared":
        study.predict("mine", rows[:5] if pending == "open" else rows, split="week-3", primary=True)
    for words in ([], ["--attestation", "score.json"], ["--run", "mine"]):
        assert passes(*words)["scores"][0]["counts"]["scored"] == 59
    assert study.attest("mine", "score.json").details["verdict"]["result"] == "pass"


def test_a_bake_off_of_five_with_a_primary_passes():
    bake_off(primary=3).attest("run-3", "score.json", against="run-0")
    assert passes()["questions"][2]["facts"] == "It was named primary, among 5 runs, before the reveal."
    assert passes("--attestation", "score.json")["against"]["run"] == "run-0"


def test_numeric_cases_at_three_leads_pass():
    chance, rows = random.Random(2), []
    for n in range(60):
        day = date(2025, 1, 1) + timedelta(n)
        rows.append({"id": f"high-{n}", "question": f"The high on {day}?", "resolves": str(day), "kind": "numeric"})
        rows[-1] |= {"low": -10, "high": 40, "outcome": round(chance.gauss(15, 5), 1)}
    cli("init")
    cli("declare", jsonl("cases.jsonl", rows), "--lead-days", "1,3,7")
    agent = write("agent.py", "def agent(brief):\n    return {'draws': [8, 12, 15, 18, 22]}\n")
    cli("run", "mine", "--agent", f"{agent}:agent")
    cli("reveal")
    assert passes()["scores"][0]["counts"]["scored"] == 180


@pytest.mark.parametrize(
    ("questions", "outcomes"),
    [
        ("2024-07-21-human.json", "2024-07-21_resolution_set.2025-01.json"),
        ("2026-03-01-llm.json", "2026-03-01_resolution_set.json"),
        ("2026-03-15-llm.json", "2026-03-15_resolution_set.json"),
    ],
)
def test_a_forecastbench_round_passes_with_the_day_that_its_failure_names(data, questions, outcomes):
    study = Study.init(average_over="family")
    study.declare(data / "forecastbench" / questions)
    study.run("mine", lambda brief: 0.4)
    study.reveal(data / "forecastbench" / outcomes)
    (reason,) = verdict(status=1)["reasons"]
    assert reason["waiver"].startswith("--due-by ")
    assert verdict(*reason["waiver"].split())["result"] == "pass"


# Waivers, levels, and the one verdict


def test_attest_refuses_a_fail_and_prints_the_readers_command_once_it_is_waived():
    bake_off(primary=4)
    refusal = cli("attest", "run-0", "-o", "score.json", status=1).stderr
    assert "pass --allow not-primary" in refusal
    assert not Path("score.json").exists()
    done = cli("attest", "run-0", "-o", "score.json", "--allow", "not-primary")
    assert "without waivers, the score fails verification (not-primary)" in done.stdout
    command = done.stderr.partition("checks it with: ")[2].strip()
    assert command == "ledger verify ledger.db --attestation score.json --allow not-primary"
    shown = cli(*command.split()[1:]).stdout
    assert shown.startswith("PASS (self-reported), with 1 reason to fail waived")
    assert "You waived this" in shown
    assert "waive" not in Path("score.json").read_text("utf-8")


def test_a_waiver_waives_one_reason_and_no_error():
    study = revealed(predictions=[row | {"made_at": "2025-05-01T00:00:00Z"} for row in ROWS])
    study.void(ids(ROWS[:50]), reason="ill-posed")
    found = verdict("--ignore", "late-forecast", status=1)
    assert codes(found["waived"]) == ["late-forecast"]
    assert "missing-cases" in codes(found["reasons"])
    for code in ("verdict-failed", "hash-mismatch"):
        cli("verify", "--ignore", code, status=2)


def test_integrity_only_judges_no_score():
    revealed(predictions=[row | {"made_at": "2025-05-01T00:00:00Z"} for row in ROWS])
    found = verdict("--integrity-only")
    assert found["result"] == "intact"
    assert found["scores"] == []
    cli("verify", "--integrity-only", "--run", "mine", status=2)


def gap(prediction, outcome):
    return abs(prediction - outcome)


def test_a_custom_score_is_vouched_for_only_with_its_function():
    study = Study.init(custom_metric=gap, worst=9)
    study.declare([case(name, kind="custom", outcome=4) for name in "AB"])
    study.predict("mine", [{"id": name, "prediction": 1} for name in "AB"])
    study.reveal()
    assert "--scorer FILE.py:gap" in study.verify().verdict["why_no_score"]
    assert study.verify().verdict["result"] == "intact"
    assert study.verify(scorers=[gap]).verdict["result"] == "pass"


@pytest.mark.parametrize(("declarer", "level"), [("custodian.pem", "custodied"), (None, "self-reported")])
def test_the_level_is_custodied_if_a_trusted_custodian_also_declared_the_cases(declarer, level):
    key = Ledger.new_key("custodian.pem")
    study = Study.init(custodian=key)
    custodian = Study.open(key="custodian.pem")
    Study.open(key=declarer).declare(unsealed(ROWS))
    custodian.seal(ROWS)
    study.predict("mine", ROWS)
    custodian.reveal()
    later = unsealed(forecasts(5, prefix="next", resolves="2999-01-01"))
    Study.open(key=declarer).declare(later, split="next")
    study.predict("mine", later, split="next")
    assert passes()["level"] == "self-reported"
    assert passes("--trust-custodian", key)["level"] == level


def test_a_run_that_took_on_only_some_of_the_custodians_splits_is_self_reported():
    key = Ledger.new_key("custodian.pem")
    study = Study.init(custodian=key)
    custodian = Study.open(key="custodian.pem")
    for split, rows in (("hard", ROWS[:100]), ("easy", ROWS[100:])):
        custodian.declare(rows, split=split)
        study.predict(f"for-{split}", rows, split=split, primary=True)
        custodian.reveal(split=split)
    found = passes("--trust-custodian", key)
    assert found["level"] == "self-reported"
    assert "Those had 1 other primary run" in found["questions"][2]["facts"]
    assert passes("--trust-custodian", key, "--split", "easy")["level"] == "custodied"


def test_the_level_is_prospective_under_a_trusted_stamp(serve):
    tsa = Tsa()
    rows = forecasts(40, resolves="2999-01-01")
    study = predicted(unsealed(rows), rows)
    study.anchor(tsa=serve(tsa).url)
    study.reveal(rows)
    assert passes()["level"] == "self-reported"
    assert cli("verify", "--tsa-root", tsa.root).stdout.startswith("PASS (prospective)\n")


@pytest.mark.parametrize("voided", [0, 50])
def test_every_command_shows_the_same_verdict(voided):
    study = revealed()
    if voided:
        study.void(ids(ROWS[:voided]), reason="ill-posed")
    study.score()
    status = int(voided > 0)
    expected = verdict(status=status)
    for words in (["audit"], ["report"], ["verify", "--run", "mine"]):
        assert cli_json(*words, status=status)["verdict"] == expected
    title = f"{expected['result'].upper()} (self-reported)."
    banner, _, summary = Path("report.html").read_text("utf-8").partition('<section id="summary">')
    assert f"<strong>{title}</strong>" in banner
    assert f"<dt>Verdict<dd><strong>{title}</strong>" in summary
    if not voided:
        assert study.attest("mine", "score.json").details["verdict"] == expected | {"cited": [value(expected)]}


def test_a_ledger_of_format_1_gets_a_verdict():
    assert value(passes(ROOT / "ledger.db.example")) == approx(0.202496635)


# What is behind a run's name


def test_the_sentence_and_the_gate_name_each_agent_and_its_host(serve):
    server = serve(lambda request: chat({"probability": 0.4}))
    constant = write("constant.py", "def agent(brief):\n    return 0.99\n")
    study = Study.init()
    study.declare(ROWS[:40])
    study.run("mine", "openai:small", base_url=server.url, primary=True)
    study.run("gpt-5", f"{constant}:agent")
    study.reveal(score=True)
    sentence = study.attest("mine", "score.json", against="gpt-5").details["sentence"]
    verified = cli("verify", "--attestation", "score.json").stdout
    gated = cli("verify", "--run", "mine", "--not-worse-than", "gpt-5", "--margin", 1).stdout
    for text in (sentence, verified, gated.partition("The gate on")[2]):
        assert f'model "small", served by "{server.url.removeprefix("http://")}"' in text
        assert 'agent "constant.py:agent"' in text


def test_a_rival_that_was_denied_the_evidence_is_called_so(study, corpus):
    study.fetch(corpus)
    study.run("mine", "counter.py:f", primary=True)
    study.run("rival", "counter.py:f", evidence="none")
    study.reveal()
    study.attest("mine", "score.json", against="rival")
    assert "The rival saw other evidence on 4 cases" in cli("verify", "--attestation", "score.json").stdout


def test_an_unblinded_rival_is_called_so():
    study = revealed()
    study.predict("sota", [row | {"probability": 0.5} for row in ROWS], unblinded=True)
    study.attest("mine", "score.json", against="sota")
    assert 'the unblinded "sota"' in cli("verify", "--attestation", "score.json").stdout


def test_copies_of_an_easy_case_draw_a_warning_and_do_not_pass_the_gate():
    rows = [*ROWS, *(BEST_FIRST[0] | {"id": f"copy{n}"} for n in range(400))]
    revealed(rows, rows).score()
    assert codes(verdict()["warnings"]) == ["mixed-group"]
    (score,) = cli_json("verify", "--run", "mine", "--max-score", 0.15, status=1)["gate"]["scores"]
    assert score["value"] == approx(brier(ROWS))


def test_a_hobbled_copy_of_the_old_release_fails_against_its_file():
    Path("hobbled").mkdir()
    write("old.py", "def agent(brief):\n    return 0.45\n")
    write("hobbled/old.py", "def agent(brief):\n    return 0.99\n")
    study = predicted()
    study.run("baseline", "hobbled/old.py:agent")
    study.reveal(score=True)
    gate = "verify", "--run", "mine", "--not-worse-than", "baseline"
    assert "pass --against-file" in cli(*gate).stdout
    assert cli_json(*gate, "--against-file", "hobbled/old.py")["gate"]["against_pinned"]
    (problem,) = cli_json(*gate, "--against-file", "old.py", status=1)["gate"]["problems"]
    assert problem.startswith('run "baseline" pinned')
    cli("verify", "--run", "mine", "--against-file", "old.py", status=2)


@pytest.mark.parametrize("grouped", [True, False])
def test_more_leads_for_the_easy_questions_do_not_pass_the_gate(grouped):
    rows = []
    for rank, row in enumerate(BEST_FIRST):
        for lead in range(10 if rank < 60 else 1):
            name = f"{row['id']}-{lead}"
            rows.append(row | {"id": name, "cutoff": f"2025-03-{lead + 1:02}", "group": row["id"] if grouped else name})
    study = revealed(rows, rows)
    study.score()
    assert brier(rows) < 0.15 < brier(ROWS)
    (score,) = cli_json("verify", "--run", "mine", "--max-score", 0.15, status=1)["gate"]["scores"]
    assert score["value"] == approx(brier(ROWS))
    assert score["plain_mean"] == approx(brier(rows))
    cli("verify", "--run", "mine", "--max-score", 0.15, "--allow", "thin-strata")
    assert f'one vote for each question, "mine" scores {brier(ROWS):#.4g}' in cli("verify").stdout
