"""The primary analysis: which run, rival and subset a study is about, and what was chosen afterwards."""

from pathlib import Path

import pytest

from forgery import as_format_1, forge
from ledger import Policy, Reading
from statements import checked, edited, stated, validate
from studies import Study, case, cli, cli_json

MARKET = {"family": "market"}
# The agent is right on market questions, and wrong on the others.
ROWS = [
    case(f"c{n}", outcome=n % 2, family="market" if n < 20 else "data", price=(0.3 + 0.1 * (n % 5)) if n < 20 else None)
    for n in range(40)
]
ON_MARKETS, ON_THE_REST, ON_ALL = 0.01, 0.81, 0.41


def answers(rows):
    return [
        {"id": row["id"], "probability": 0.9 if row["outcome"] == (row["family"] == "market") else 0.1} for row in rows
    ]


@pytest.fixture
def study():
    made = Study.init()
    made.declare(ROWS, tag=["family", "price"])
    return made


def run_and_reveal(study, **options):
    study.predict("mine", answers(ROWS))
    study.run("market", "column:price")
    study.run("even", "uniform")
    study.reveal(score=True, **options)
    return study


@pytest.fixture
def registered(study):
    study.register("mine", against="market", where=MARKET)
    return run_and_reveal(study)


def reasons(verification):
    return [reason["code"] for reason in verification.verdict["reasons"]]


def picked(verification):
    return verification.verdict["questions"][2]["facts"]


def value(verification):
    return pytest.approx(verification.verdict["scores"][0]["value"])


def round_of(study, name, *runs):
    rows = [case(f"{name}-{n}", outcome=n % 2, family="market") for n in range(4)]
    study.declare(rows, split=name, tag="family")
    for run in runs:
        study.predict(run, answers(rows), split=name)


# The default of verify and attest


def test_verify_judges_the_registered_analysis(registered):
    found = registered.verify()
    assert found.verdict["result"] == "pass"
    assert value(found) == ON_MARKETS
    assert found.verdict["where"] == {"family": ["market"]}
    assert found.verdict["against"]["run"] == "market"
    assert found.verdict["scores"][0]["against"]["value"] == pytest.approx(0.27)
    assert found.verdict["chosen_afterwards"] == []
    assert "Its subset was registered before the reveal, and leaves out 20 cases." in picked(found)


def test_attest_takes_the_registered_analysis(registered):
    sentence = registered.attest().details["sentence"]
    assert 'on 20 held-out cases in "test" with "family" = "market"' in sentence
    assert "the rival and the subset were registered before the reveal" in sentence
    assert "unanswered" not in sentence
    assert checked(registered, validate(Path("score.json").read_text())).verdict["result"] == "pass"


def test_another_rival_is_labelled_and_passes(registered):
    assert "the rival was chosen afterwards" in registered.attest(against="even").details["sentence"]
    found = checked(registered)
    assert found.verdict["result"] == "pass"
    assert found.verdict["chosen_afterwards"] == ["rival"]
    assert 'Its rival was chosen afterwards. The registered rival is "market".' in picked(found)


def test_another_subset_does_not_pass(registered):
    with registered.refuses("verdict-failed", "a subset that was chosen afterwards"):
        registered.attest(where={"family": "data"})
    assert reasons(registered.verify(Policy(where={"family": "data"}))) == ["partial-score"]
    result = registered.attest(where={"family": "data"}, ignore="partial-score")
    assert "the subset was chosen afterwards" in result.details["sentence"]
    assert reasons(checked(registered)) == ["partial-score"]
    assert reasons(checked(registered, allow="any-split")) == ["partial-score"]
    assert value(checked(registered, ignore="partial-score")) == ON_THE_REST


def test_with_nothing_registered_no_subset_passes(study):
    run_and_reveal(study)
    assert value(study.verify()) == ON_ALL
    assert reasons(study.verify(Policy(where=MARKET))) == ["partial-score"]
    assert study.verify(Policy(where={"family": ["market", "data"]})).ok  # which leaves nothing out


def test_the_whole_score_passes_too_and_has_no_imputed_rival(registered):
    found = cli_json("verify", "--where", "all")["verdict"]
    assert found["result"] == "pass"
    assert found["scores"][0]["value"] == pytest.approx(ON_ALL)
    assert found["against"] is None
    assert (
        'the registered analysis is about the cases with "family" = "market"' in cli("attest", "--where", "all").stdout
    )


@pytest.mark.parametrize("field", ["where", "chosen_afterwards"])
def test_a_statement_cannot_hide_its_subset(study, field):
    run_and_reveal(study).attest("mine", where=MARKET, ignore="partial-score")
    hidden = edited(stated(), ("predicate", field), lambda inner, key: inner[key].clear())
    assert "attestation-mismatch" in reasons(checked(study, hidden))


def test_missing_cases_are_counted_within_the_subset(study):
    study.register("mine", where=MARKET)
    study.void(["c0", "c1", "c2"], reason="hard")  # 7.5% of all, and 15% of the markets
    assert reasons(run_and_reveal(study).verify()) == ["missing-cases"]


def test_a_rival_that_never_ran_is_named(study):
    study.register("mine", against="ghost")
    assert 'The registered rival, "ghost", has no score on these cases.' in picked(
        run_and_reveal(study, force=True).verify()
    )


def test_no_other_run_stands_in_for_a_registered_one_that_never_ran(study):
    study.register("ghost")
    verdict = run_and_reveal(study, force=True).verify().verdict
    assert verdict["result"] == "intact"
    assert verdict["why_no_score"] == 'there is no run "ghost"'


def test_a_rival_that_is_filled_in_after_the_reveal_was_chosen_afterwards(study):
    study.register("mine", against="market")
    study.predict("mine", answers(ROWS))
    study.reveal(force=True)
    study.predict("market", [{"id": row["id"], "probability": 1 - row["outcome"]} for row in ROWS], unblinded=True)
    assert study.verify().verdict["chosen_afterwards"] == ["rival"]
    assert "the rival was chosen afterwards" in study.attest().details["sentence"]


def test_a_reveal_waits_for_the_registered_runs(study):
    study.register("mine", against="market")
    study.run("even", "uniform")
    assert study.status()["next"] == "ledger run mine --agent SPEC --split test"
    with study.refuses("no-run", 'needs "mine", "market" to run on "test"'):
        study.reveal()


# Other cases hide nothing about a subset


def verdict_on_the_subset(rows, **options):
    study = Study.init()
    study.declare(rows, tag="family", **options)
    study.register("mine", where=MARKET)
    study.run("mine", "uniform")
    study.reveal()
    return study.verify()


def test_a_column_that_gives_away_only_the_subsets_outcomes_is_found():
    rows = [row | {"hint": row["outcome"] if row["family"] == "market" else 1 - row["outcome"]} for row in ROWS]
    assert reasons(verdict_on_the_subset(rows, show="hint")) == ["outcome-shown"]


def test_a_subset_whose_tag_is_the_outcome_is_found():
    rows = [row | {"family": "market" if row["outcome"] else "data"} for row in ROWS]
    assert reasons(verdict_on_the_subset(rows)) == ["outcome-shown"]


def test_a_subset_bears_all_the_rows_that_were_left_out_for_their_outcome():
    unclear = [case(f"u{n}", outcome="unclear", family="market") for n in range(3)]
    found = verdict_on_the_subset([*ROWS, *unclear], reading=Reading(where_not={"outcome": "unclear"}))
    assert reasons(found) == ["missing-cases"]
    assert "3 of 23 due cases" in found.verdict["reasons"][0]["message"]


# The gate, and replay


def test_a_gate_takes_no_subset_from_the_ledger(registered):
    failed = registered.verify(Policy(run="mine", max_score=0.1))
    assert failed.gate["scores"][0]["value"] == pytest.approx(ON_ALL)
    assert not failed.ok
    passed = registered.verify(Policy(run="mine", max_score=0.1, where=MARKET, not_worse_than="market", min_coverage=1))
    assert passed.gate["comparisons"][0]["cases"] == 20
    assert passed.ok


def test_replay_selects_cases(registered):
    rows = {row["run"]: row for row in registered.replay(where=MARKET)["scores"]}
    assert rows["market"]["value"] == pytest.approx(0.27)
    assert rows["market"]["counts"]["imputed"] == 0
    assert not rows["mine"]["exploratory"]
    assert all(row["exploratory"] for row in registered.replay(where={"family": "data"})["scores"])
    assert registered.replay(where={"horizon": 31})["scores"][0]["counts"]["scored"] == 40
    assert 'Scores on the cases with "family" = "market"' in cli("replay", "--where", "family=market").stdout


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"famly": "market"}, 'no case has the tag "famly"'),
        ({"family": ["market", "dtaa"]}, 'none of these cases has "dtaa" as its "family"'),
        ({"family": "data", "price": 0.3}, "none of these cases has"),
        ({"family": ""}, "needs a tag and its value"),
    ],
)
def test_a_subset_with_a_typo_is_refused(registered, where, message):
    for command in (registered.replay, registered.attest, lambda where: registered.verify(Policy(where=where))):
        with registered.refuses("bad-input", message):
            command(where=where)


# When it can be registered


def test_it_is_fixed_by_the_reveal(registered):
    with registered.refuses("late-prediction", 'The analysis that stands is "mine" against "market"'):
        registered.register("mine", where={"family": "data"})
    with registered.refuses("late-prediction"):
        registered.register("even")
    assert registered.register("mine", against="market", where=MARKET).counts["skipped"] == 1


def test_a_registration_that_was_moved_behind_the_reveal_is_invalid(registered):
    def moved(events):
        events.append(events.pop(next(at for at, each in enumerate(events) if each["type"] == "analysis.registered")))

    assert forge(registered, moved).codes() == ["late-prediction"]


def test_an_earlier_format_has_no_registration(registered):
    assert "invalid-event" in forge(registered, as_format_1).codes()


def test_it_can_be_replaced_until_then_in_the_open(study):
    study.predict("first", answers(ROWS), primary=True)
    study.register("mine", where=MARKET)
    found = run_and_reveal(study).verify()
    assert found.verdict["subject"]["run"] == "mine"
    assert "The analysis replaced an earlier choice, after runs on these cases had begun." in picked(found)
    assert "not-primary" in reasons(study.verify(Policy(run="first")))


def test_the_short_form_does_not_undo_a_registration(study):
    study.register("mine", where=MARKET)
    with study.refuses("run-changed", '"mine" is registered as the primary run'):
        study.run("even", "uniform", primary=True)
    study.predict("mine", answers(ROWS), primary=True)
    study.reveal()
    assert value(study.verify()) == ON_MARKETS


def test_an_analysis_is_of_held_out_splits(study):
    with study.refuses("bad-input", '"dev" has none'):
        study.register("mine", split="dev")


def test_a_later_tag_cannot_move_cases_out_of_the_subset(study):
    study.register("mine", where={"horizon": 31})
    run_and_reveal(study)
    study.declare([case("later", horizon="31", outcome=1)], split="later", tag="horizon")
    study.predict("mine", [{"id": "later", "probability": 1}], split="later")
    study.reveal(split="later")
    assert study.verify().verdict["scores"][0]["counts"]["scored"] == 41


# Splits


def test_a_pattern_covers_later_rounds_and_sets_other_splits_aside(study):
    round_of(study, "week-1")
    study.register("mine", split="week-*")
    round_of(study, "week-1", "mine", "other")
    round_of(study, "week-2", "mine", "other")
    study.reveal(split="week-*")
    found = study.verify()
    assert found.verdict["result"] == "pass"
    assert found.verdict["splits"] == ["week-1", "week-2"]
    assert 'the score leaves out the 40 held-out cases in "test"' in picked(found)


def test_a_run_cannot_be_registered_again_for_the_rounds_after_a_bad_one():
    study = Study.init()
    round_of(study, "week-1", "mine")
    study.reveal()
    round_of(study, "week-2")
    with study.refuses("late-prediction", 'outcomes are known for run "mine" on split "week-1"'):
        study.register("mine", split="week-2")


@pytest.mark.parametrize(("also", "reason"), [((), "missing-cases"), (("a", "b"), "not-primary")])
def test_analyses_side_by_side_give_nothing_to_pick_from(also, reason):
    study = Study.init()
    round_of(study, "right")
    round_of(study, "left", "a", *also)
    round_of(study, "right", "b", *also)
    study.register("a", split="left")
    study.register("b", split="right")
    study.reveal(split="*", score=True)
    assert reasons(study.verify(Policy(run="a"))) == [reason]
    assert reasons(study.verify(Policy(run="b"))) == [reason]


def test_a_round_cannot_be_taken_from_a_run_whose_outcomes_are_known():
    study = Study.init()
    study.register("mine")
    round_of(study, "good", "mine")
    round_of(study, "bad", "mine")
    study.reveal(split="good")
    with study.refuses("late-prediction", 'so it stays the primary run of "bad"'):
        study.register("nobody", split="bad")


def test_a_score_on_more_rounds_than_were_registered_says_so():
    study = Study.init()
    study.register("mine", against="other", split="one")
    round_of(study, "one", "mine", "other")
    round_of(study, "two", "mine")
    study.run("even", "uniform", split="two")
    study.predict("other", [{"id": "two-0", "probability": 0.5}], split="two")
    study.reveal(split="*", close_runs=True)
    sentence = study.attest("mine", split=["one", "two"], against="other", allow="not-primary").details["sentence"]
    assert 'the rival was chosen afterwards; the registered analysis is about "one"' in sentence


def test_a_registration_that_never_came_about_is_named():
    study = Study.init()
    study.register("mine", split="later")
    round_of(study, "first", "mine")
    study.reveal()
    assert "The run was registered for other cases, and has no score there." in picked(study.verify())


def test_the_sentence_names_a_registered_rival_that_has_no_score(study):
    study.register("mine", against="ghost")
    sentence = run_and_reveal(study, force=True).attest().details["sentence"]
    assert 'the registered rival, "ghost", has no score on these cases' in sentence


def test_all_versions_of_a_run_have_one_analysis(study):
    study.declare([case("d", cutoff="2025-01-01", resolves="2025-02-01", price=0.5)], split="dev", tag="price")
    study.register("mine.2", against="even")  # which is no version yet
    study.run("mine", "uniform", split="dev")
    study.run("mine", "column:price", split="dev")
    study.run("mine", "column:price", split="test")
    assert [row["run"] for row in study.rows("runs") if row["is_primary"]] == []
    assert study.register("mine.2").details["analysis"]["run"] == "mine"
    assert [row["run"] for row in study.rows("runs") if row["is_primary"]] == ["mine.2"]


def test_another_analysis_does_not_excuse_a_round_that_the_run_has_yet_to_begin():
    study = Study.init()
    study.register("mine")
    round_of(study, "next")
    round_of(study, "good", "mine")
    study.reveal(split="good", score=True)
    study.register("nobody", split="next")
    assert reasons(study.verify(Policy(run="mine"))) == ["missing-cases"]


def test_a_releases_attestation_outlasts_its_round_as_the_old_run():
    study = Study.init()
    study.register("v1")
    round_of(study, "round-1", "v1")
    study.reveal()
    study.attest()
    round_of(study, "round-2")
    study.register("v2", against="v1")
    round_of(study, "round-2", "v1", "v2")
    study.reveal(split="round-2")
    assert checked(study).verdict["result"] == "pass"
    verdict = study.verify().verdict
    assert verdict["result"] == "pass"
    assert verdict["against"]["run"] == "v1"
