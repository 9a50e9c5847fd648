"""The report in headless Chromium."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import troubled
from forgery import tamper
from ledger import Ledger, Policy, Prediction, Reading
from ledger.views.report import texts
from matrices import record_run
from pages import CLIPPED, heights, listed, opened, said, values_at
from servers import chat
from studies import CASES, PREDICTIONS, ROOT, Study, case, cli, cli_json, jsonl, write
from test_exports import HOSTILE, hostile_study
from troubled import at

pytestmark = pytest.mark.slow


def at_each_cutoff(question):
    return [at(question, lead) for lead in troubled.LEADS]


def scores_of(study, run):
    rows = study.sql(f"SELECT case_id, score FROM accounting WHERE run = '{run}' AND score IS NOT NULL")
    return {row["case_id"]: row["score"] for row in rows}


def banner(page):
    return page.locator(".verdict").first


def banner_colour(page):
    colour = banner(page).evaluate("banner => getComputedStyle(banner).borderLeftColor")
    red, green, blue = map(int, re.findall(r"\d+", colour))
    if green > max(red, blue):
        return "green"
    return "amber" if green > red / 2 else "red"


def shows_the_verdict(page, verdict):
    """Demands that the banner and the summary both begin with its result and its level."""
    title = f"{verdict['result'].upper()} ({verdict['level']})"
    assert banner(page).inner_text().startswith(title)
    assert page.locator("#summary dd").first.inner_text().startswith(title)


# The verdict.


def honest(study):
    study.finish()


def not_yet_revealed(study):
    study.predict("r", PREDICTIONS)


def voids_its_worst_case(study):
    study.finish().void("D", reason="it suits me")


@pytest.mark.parametrize(
    ("work", "options", "result", "colour"),
    [
        (honest, [], "pass", "green"),
        (honest, ["--integrity-only"], "intact", "amber"),
        (not_yet_revealed, [], "intact", "amber"),
        (voids_its_worst_case, [], "fail", "red"),
        (voids_its_worst_case, ["--allow", "late-voids"], "pass", "amber"),
    ],
)
def test_the_banner_and_the_summary_give_the_verdict_of_verify(study, open_page, work, options, result, colour):
    work(study)
    status = 1 if result == "fail" else 0
    verdict = cli_json("verify", *options, status=status)["verdict"]
    assert verdict["result"] == result
    cli("report", *options, status=status)
    page = open_page("report.html")
    shows_the_verdict(page, verdict)
    assert banner_colour(page) == colour


def test_the_banner_and_the_summary_give_the_level_of_verify(open_page):
    custodian = Ledger.new_key("custodian.pem")
    study = Study.init(custodian=custodian)
    keeper = Study.open(study.path, key="custodian.pem")
    keeper.declare(CASES)
    study.predict("r", PREDICTIONS)
    keeper.reveal()
    for level, options in {"self-reported": [], "custodied": ["--trust-custodian", custodian]}.items():
        verdict = cli_json("verify", *options)["verdict"]
        assert verdict["level"] == level
        cli("report", *options)
        page = open_page("report.html")
        shows_the_verdict(page, verdict)
        assert f"{level.capitalize()}: the " in said(page, "Verdict")
    assert "the custodian whom the maker of this page trusts" in said(page, "Verdict")


def test_a_score_that_does_not_stand_is_shown_with_the_reason(study, visit):
    voids_its_worst_case(study)
    page = visit(study)
    for part in ("a Brier score of 0.07000", "That score does not stand", "missing-cases"):
        expect(banner(page)).to_contain_text(part)
    assert "FAILS. 1 of 4 due cases (25.0%) are missing" in said(page, "Is every case counted?")
    assert said(page, "What is proved").startswith("The verdict is a fail")

    page = visit(study, policy=Policy(allow="late-voids"))
    expect(banner(page)).to_contain_text("waived")
    assert "The maker of this page waived this: 1 of 4 due cases" in said(page, "Is every case counted?")
    expect(page.locator("#check")).to_contain_text("The maker of this page waived")


# Who won, whether the gap is real, and whether to trust it.


def test_the_summary_gives_the_figures_of_compare(rough, read):
    page = read()
    pair = rough.compare("tool-user", "gpt")
    assert "4 finished runs took on 120 held-out yes-or-no cases in test" in said(page, "What was forecast")
    best = pair["leaderboard"][0]
    assert (
        f"The best blind run that finished them all is gpt, with a Brier score of {best['value']:.4f} "
        f"(95% interval {best['ci'][0]:.4f} to {best['ci'][1]:.4f}), averaged over cases. It was singled out"
    ) in said(page, "Who did best")
    gap = said(page, "Is the gap real?")
    interval = f"{pair['ci'][0]:.4f} to {pair['ci'][1]:.4f}"
    assert f"beats the next, tool-user, by {pair['difference']:.4f} (95% interval {interval})" in gap
    for part in (
        "above zero, but not by a strict count",
        "tool-user did not answer 3 cases",
        "intervals overlap",
        "same means to search",
    ):
        assert part in gap
    left_out = said(page, "What the score leaves out")
    for part in ("116 of 120 cases", "1 voided and 3 unresolved", "outcomes: hindsight", "gave-up (abandoned"):
        assert part in left_out
    assert "the outcome of 3 cases was corrected" in left_out
    assert f"it would be {best['worst_case']:.4f}" in left_out
    assert "recorded before their outcomes were revealed" in said(page, "What is proved")
    assert "held-out cases were carried to their end" in said(page, "What is not")
    assert "could have known the outcomes" in said(page, "What is not")
    shows_the_verdict(page, cli_json("verify", rough.path)["verdict"])
    assert banner_colour(page) == "green"

    board = page.locator(".board").first
    expect(board.locator("tr", has_text="tool-user")).to_contain_text(interval)
    expect(board.locator(".left-off")).to_have_text(
        "Left off this board: gave-up (abandoned on these cases); by-hand, uniform (not run on these cases)."
    )
    for term in ("Score", "95% interval", "Behind the best", "p", "Skill", "Worst case", "Coverage", "Primary"):
        expect(board.locator(f".terms dt:text-is('{term}')")).to_be_visible()


def test_the_plain_words_name_no_option_of_a_command(read):
    plain = read().locator("#summary, #claims .plain, .terms").all_inner_texts()
    assert [text for text in plain if re.search(r"--|`", text)] == []


def test_the_page_can_be_checked_as_it_says(rough, read):
    page = read()
    page.click("nav >> text=How to check")
    expect(page.locator("#check")).to_be_in_viewport()
    origin, root, verify, report, replay = page.locator("#check code").all_inner_texts()
    shutil.copy(rough.path, "ledger.db")
    printed = cli(*shlex.split(verify)[1:]).stdout
    assert banner(page).inner_text().startswith(printed.splitlines()[0])
    assert f"\nLedger {origin}, " in printed
    assert f"root {root}\n" in printed
    cli(*shlex.split(report)[1:])
    assert Path("mine.html").read_bytes() == rough.path.with_name("report.html").read_bytes()
    Study.open("ledger.db", key=rough.path.with_name("key.pem")).void(["q9"], reason="later")
    assert json.loads(cli(*shlex.split(replay)[1:]).stdout)["root"] == root


def only_unblinded(study):
    study.reveal(force=True)
    study.predict("r", PREDICTIONS, unblinded=True)


def blind_on_dev_alone(study):
    study.declare([case("dev case", outcome=1)], split="dev")
    study.run("u", "uniform", split="dev")
    study.reveal(split="dev")


def blind_on_dev_and_unblinded_on_the_test(study):
    blind_on_dev_alone(study)
    only_unblinded(study)


def blind_but_abandoned(study):
    study.predict("tried", PREDICTIONS[:1])
    study.close("tried", abandon=True)
    only_unblinded(study)


def blind_with_no_answer(study):
    study.run("mute", "uniform", limit=0)
    study.close("mute")
    study.reveal()


def own_agent_with_no_answer(study):
    study.run("mute", lambda brief: None)
    study.close("mute")
    study.reveal()


@pytest.mark.parametrize(
    ("work", "summary"),
    [
        (only_unblinded, "No blind run has a result here"),
        (blind_on_dev_alone, "so this is no test"),
        (blind_on_dev_and_unblinded_on_the_test, "No blind run has a result here"),
        (blind_but_abandoned, "left off: tried (abandoned on these cases)"),
        (blind_with_no_answer, "No run answered"),
        (own_agent_with_no_answer, "No run answered"),
        (not_yet_revealed, "No finished run has a case with an outcome"),
    ],
)
def test_the_banner_is_not_green_without_a_blind_result(study, visit, work, summary):
    work(study)
    page = visit(study)
    expect(page.locator("#summary")).to_contain_text(summary)
    shows_the_verdict(page, cli_json("verify")["verdict"])
    assert banner_colour(page) == "amber"
    expect(banner(page)).to_contain_text("no score is vouched for")


def test_a_ledger_that_fails_says_so_first(finished, visit):
    page = visit(tamper(finished, "DELETE FROM events WHERE seq = 3"))
    assert page.inner_text("body").startswith("FAIL (self-reported). No score is vouched for: the ledger has errors.")
    assert banner_colour(page) == "red"
    expect(page.locator("#summary, #leaderboard")).to_have_count(0)
    cli("report", "--db", "tampered.db", status=1)

    page = visit(finished, policy=Policy(trust=[Ledger.new_key("other.pem")]))
    assert page.inner_text("body").startswith("FAIL (self-reported).")
    shows_the_verdict(page, cli_json("verify", "--trust", Ledger.public_key("other.pem"), status=1)["verdict"])
    expect(banner(page)).to_contain_text("untrusted-creator")
    assert said(page, "What is proved").startswith("The verdict is a fail")
    assert banner_colour(page) == "red"


def guessers(study, forecasts):
    """Every outcome is yes. Each run has a list of forecasts."""
    size = len(next(iter(forecasts.values())))
    study.declare([case(f"c{n}", outcome=1) for n in range(size)])
    for name, probabilities in forecasts.items():
        rows = [{"id": f"c{n}", "probability": p} for n, p in enumerate(probabilities)]
        study.predict(name, rows, primary=name == "chosen")
    study.reveal()
    return study


STEADY = [0.7] * 40
NEARLY = [0.75] * 20 + [0.6] * 20  # behind STEADY by p = 0.04, but for the others' being compared too


@pytest.mark.parametrize(
    ("forecasts", "verdict"),
    [
        ({"a": STEADY, "b": NEARLY}, "above zero, so the gap is unlikely to be chance"),
        ({"a": STEADY, **dict.fromkeys("bcdefg", NEARLY)}, "above zero, but among so many runs the gap may be chance"),
        ({"a": STEADY, "b": [0.8] * 20 + [0.6] * 20}, "includes zero, so the gap may be chance"),
        ({"a": [0.9] * 4, "b": [0.6, 0.61, 0.6, 0.62]}, "includes zero, so the gap may be chance"),
        ({"a": [0.9] * 20, "b": [0.6, 0.61, 0.6, 0.62] * 5}, "rests on only 20 clusters, so the gap is in doubt"),
        ({"a": [0.9], "b": [0.6]}, "too few separate questions"),
        ({"a": STEADY, "b": STEADY}, "It ties with b"),
        ({"a": STEADY}, "no second blind run"),
    ],
)
def test_a_gap_is_called_real_only_if_it_is_shown_to_be(visit, forecasts, verdict):
    assert verdict in said(visit(guessers(Study.init(), forecasts)), "Is the gap real?")


def voids_the_losses(study):
    study.void([f"c{n}" for n in range(40, 60)], reason="it suits me")


def corrects_the_losses(study):
    study.correct([{"id": f"c{n}", "outcome": 1} for n in range(40, 60)], reason="it suits me")


@pytest.mark.parametrize("trick", [voids_the_losses, corrects_the_losses])
def test_a_gap_that_was_made_after_the_reveal_is_in_doubt(visit, trick):
    study = Study.init()
    study.declare([case(f"c{n}", outcome=int(n < 40)) for n in range(60)])
    study.run("mine", lambda brief: 0.99, primary=True)
    study.run("rival", lambda brief: 0.6 + int(brief.id[1:]) / 1000)
    study.reveal()
    trick(study)
    page = visit(study)
    assert banner_colour(page) == "red"
    assert "(flattering-changes)" in said(page, "Is every case counted?")
    assert "The best blind run is mine" in said(page, "Who did best")
    assert "but not by a strict count, so the gap is in doubt" in said(page, "Is the gap real?")


def test_a_gap_that_comes_of_the_rivals_missing_answers_is_in_doubt(visit):
    study = Study.init()
    study.declare([case(f"c{n}", outcome=1) for n in range(60)])
    study.run("mine", lambda brief: 0.8)
    study.predict("rival", [{"id": f"c{n}", "probability": 0.9} for n in range(20)])
    study.reveal(close_runs=True)
    gap = said(visit(study), "Is the gap real?")
    assert "but not by a strict count, so the gap is in doubt" in gap
    assert "rival did not answer 40 cases, and a missing answer counts as an even guess" in gap


def test_a_gap_on_the_outcomes_that_were_not_held_back_is_in_doubt(visit):
    study = Study.init()
    study.declare([case(f"c{n}", outcome=1) for n in range(40)], split="round-1")
    study.declare([case(f"c{n}", outcome=0) for n in range(40, 60)], split="round-2")
    study.run("mine", lambda brief: 0.99, split="round-*")
    study.run("rival", lambda brief: 0.6 + int(brief.id[1:]) / 1000, split="round-*")
    study.reveal(split="round-1")
    assert "but not by a strict count, so the gap is in doubt" in said(visit(study), "Is the gap real?")


def test_a_rival_that_answered_nothing_is_named_and_has_no_diagram(study, visit):
    study.predict("r", PREDICTIONS)
    blind_with_no_answer(study)
    page = visit(study)
    assert "The only blind run that answered any is r," in said(page, "Who did best")
    assert "they answered nothing: mute." in said(page, "What the score leaves out")
    expect(page.locator(".reliability bdi")).to_have_text(["r"])
    expect(page.locator(".rough")).to_contain_text("rests on only 4 clusters")


def test_runs_on_dev_are_ranked_together_and_none_is_called_blind_or_unblinded(visit):
    study = Study.init()
    study.declare(CASES, split="dev")
    study.run("first", "uniform", split="dev")
    study.reveal(split="dev")
    study.predict("tuned", PREDICTIONS, split="dev")
    page = visit(study)
    assert said(page, "Who did best").startswith("The best run is tuned, with a Brier score of 0.1150")
    assert "it beats the next, first, by 0.1350" in said(page, "Is the gap real?")
    expect(page.locator("#leaderboard")).to_contain_text("These are scores for tuning.")
    assert "blind" not in said(page, "Who did best")
    for section in ("#leaderboard", "#accounting", "#list"):
        assert "blind" not in page.locator(section).inner_text()


@pytest.mark.parametrize("third", [0.45, 0.2])
def test_the_summary_is_about_the_verdicts_subset_and_rival(visit, third):
    """On all the cases, the market would lose badly, since it has no price for half of them."""
    study = Study.init()
    families = {f"c{number}": "<b>market" if number < 40 else "data" for number in range(80)}
    study.declare([case(name, outcome=0, family=family) for name, family in families.items()], tag=["family"])
    study.register("mine", against="market", where={"family": "<b>market"})
    record_run(study, "mine", dict.fromkeys(families, 0.1))
    record_run(study, "market", dict.fromkeys(list(families)[:40], 0.4))
    record_run(study, "third", dict.fromkeys(families, third))
    study.reveal()
    page = visit(study)
    subset, everything = page.locator(".board").all_inner_texts()
    assert subset.startswith('test, cases with "family" = "<b>market"')
    assert "40 declared" in subset
    assert "80 declared" in everything
    assert "That subset was registered before the reveal." in said(page, "What was forecast")
    assert "With those, mine scores 0.0100 on 80 cases." in said(page, "What the score leaves out")
    gap = said(page, "Is the gap real?")
    assert "did not answer" not in gap
    if third > 0.4:
        assert "it beats the next, market, by 0.1500" in gap
        assert "This pair was registered before the reveal" in gap
    else:
        assert gap.startswith("The verdict compares mine with market on test. Here, instead,")


def test_a_tie_has_no_one_winner(visit):
    page = visit(guessers(Study.init(), {"a": STEADY, "b": STEADY}))
    assert "The joint best blind run is a," in said(page, "Who did best")


def test_a_winner_that_was_picked_afterwards_or_guesses_no_better_is_named_as_such(visit):
    page = visit(guessers(Study.init(average_over="group"), {"lucky": [0.4] * 3, "chosen": [0.3] * 3}))
    for part in (
        'averaged over "group"',
        "It was not singled out before the reveal",
        "The run that was named to count, chosen, scores 0.4900.",
        "no better than guessing evenly, at 0.2500",
    ):
        assert part in said(page, "Who did best")


def test_the_summary_of_rounds_names_what_the_pooled_board_lacks(visit):
    study = Study.init()
    for week in range(3):
        study.declare([case(f"w{week}", outcome=1)], split=f"week-{week}")
    study.run("steady", "uniform", split="week-[01]")
    study.run("picky", lambda brief: 0.9, split="week-0")
    study.run("steady", "uniform", split="week-2", limit=0)
    study.reveal(split="week-[01]")
    page = visit(study)
    assert "The only blind run that finished them all is steady" in said(page, "Who did best")
    assert "picky did not finish them all, but did best on week-0." in said(page, "Who did best")
    left_out = said(page, "What the score leaves out")
    assert ("the 1 held-out case in week-2" in left_out, "left off: picky (not run" in left_out) == (True, True)
    expect(page.locator(".left-off").first).to_contain_text('picky (not run on "week-1")')
    expect(page.locator(".left-off").last).to_contain_text("steady (still open on these cases)")


def test_a_small_extra_round_does_not_hide_the_primary_runs_score(visit):
    study = guessers(Study.init(), {"chosen": [0.2] * 4, "lucky": [0.9] * 4})
    study.declare([case("extra", outcome=1)], split="extra")
    study.predict("lucky", [{"id": "extra", "probability": 0.9}], split="extra")
    study.reveal(split="extra")
    assert "The run that was named to count, chosen, scores 0.6400 on test." in said(visit(study), "Who did best")


def test_the_summary_names_an_abandoned_primary_and_the_cases_of_other_kinds(study, visit):
    study.declare([case("unresolved", options="x|y")])
    study.predict("chosen", PREDICTIONS[:1], primary=True)
    study.close("chosen", abandon=True)
    study.predict("r", PREDICTIONS)
    study.reveal(close_runs=True)
    page = visit(study)
    assert "named to count, chosen, has no score (abandoned on these cases)" in said(page, "Who did best")
    assert "the 1 multiple-choice case here (1 unresolved)" in said(page, "What the score leaves out")


def test_a_win_by_corrections_over_a_straw_man_is_shown_as_one(visit):
    study = guessers(Study.init(), {"mine": [0.1] * 4, "rival": [0.8] * 4})
    study.correct([{"id": f"c{n}", "outcome": 0} for n in range(4)], reason="it suits me")
    page = visit(study)
    assert "corrected, mine scored 0.8100, and rival scored 0.0400." in said(page, "What the score leaves out")
    assert "rival is itself worse than guessing evenly" in said(page, "Is the gap real?")


def test_claims_about_a_part_do_not_vouch_for_the_whole(visit):
    custodian = Ledger.new_key("custodian.pem")
    study = Study.init(custodian=custodian)
    keeper = Study.open(study.path, key="custodian.pem")
    keeper.declare([case("sealed", outcome=1)], split="w1")
    study.predict("r", [{"id": "sealed", "probability": 0.6}], split="w1")
    keeper.reveal(split="w1")
    assert "could have known" not in said(visit(study, policy=Policy(trust_custodian=[custodian])), "What is not")

    keeper.declare([case("never sealed")], split="w2")
    study.predict("r", [{"id": "never sealed", "probability": 1}], split="w2")
    keeper.reveal([{"id": "never sealed", "outcome": 1}], split="w2")
    expect(banner(visit(study, policy=Policy(trust_custodian=[custodian])))).to_contain_text("PASS (self-reported)")
    page = visit(study, policy=Policy(split="w1", trust_custodian=[custodian]))
    expect(banner(page)).to_contain_text("a Brier score of 0.1600")
    assert 'the score leaves out the 1 held-out case in "w2"' in said(page, "Was it picked?")
    assert "a Brier score of 0.0800" in said(page, "Who did best")
    assert "The claims are about the split w1 alone" in said(page, "What is proved")
    assert "a separate custodian" in said(page, "What is proved")
    assert "could have known the outcomes" in said(page, "What is not")


def test_a_relaxed_claim_promises_less(finished, visit):
    page = visit(finished, policy=Policy(due_by="2025-06-01", max_missing=0.1))
    relaxed = "carried to their end, apart from cases due after 2025-06-01 and up to 10% of cases missing"
    assert relaxed in said(page, "What is proved")


# One run's worst cases, and where two runs disagree.


def test_cases_are_sorted_by_one_runs_score_or_by_the_gap_between_two(rough, read):
    page = read()
    gpt, other = scores_of(rough, "gpt"), scores_of(rough, "tool-user")
    expect(page.locator("#order option[value=gap]")).to_be_disabled()
    page.select_option("#run", "gpt")
    page.select_option("#order", "worst")
    assert [gpt[name] for name in listed(page)] == sorted(gpt.values(), reverse=True)[:50]
    page.select_option("#order", "best")
    assert [gpt[name] for name in listed(page)] == sorted(gpt.values())[:50]

    page.select_option("#vs", "tool-user")
    page.select_option("#order", "gap")
    gaps = {name: abs(gpt[name] - other[name]) for name in gpt}
    assert [gaps[name] for name in listed(page)] == sorted(gaps.values(), reverse=True)[:50]
    forecasts = {(row["run"], row["case_id"]): row["probability"] for row in rough.rows("predictions")}
    first = listed(page)[0]
    assert page.locator(".case").first.locator(".forecast").all_inner_texts() == [
        f"{run} {forecasts[run, first]:.0%} yes · score {scores[first]:.4g}"
        for run, scores in (("gpt", gpt), ("tool-user", other))
    ]
    page.select_option("#order", "apart")
    apart = [abs(forecasts["gpt", name] - forecasts["tool-user", name]) for name in listed(page)]
    assert apart == sorted(apart, reverse=True)
    expect(page.locator("#list .apart").first).to_have_text(f"{apart[0]:.4g} apart, on a scale from 0 to 1")


def test_with_no_run_chosen_unblinded_and_abandoned_runs_do_not_speak_for_a_case(rough, read):
    page = read("#sort=worst&split=test")
    blind = [scores_of(rough, run) for run in ("gpt", "tool-user", "an-agent-that-seldom-answers")]
    means = {name: sum(scores[name] for scores in blind) / 3 for name in blind[0]}
    assert [means[name] for name in listed(page)] == pytest.approx(sorted(means.values(), reverse=True)[:50])
    expect(page.locator(".case").first).to_contain_text(f"{max(means.values()):.4g} over 3 finished blind runs")
    page.select_option("#show", "failed")
    expect(page.locator("#count")).to_have_text("Showing 50 of 114")  # all but the six that every other run answered


def test_cases_are_filtered_by_what_became_of_them_and_by_tag(read):
    page = read("#run=tool-user")
    for show, names in {
        "failed": at_each_cutoff(troubled.FAILED),
        "imputed": at_each_cutoff(troubled.FAILED),
        "voided": [at(troubled.VOIDED, 28)],
        "corrected": at_each_cutoff(troubled.CORRECTED),
        "unresolved": at_each_cutoff(troubled.UNRESOLVED),
    }.items():
        page.select_option("#show", show)
        assert listed(page) == names
    page.select_option("#run", "gpt")
    expect(page.locator("#no-match")).to_be_hidden()
    page.select_option("#show", "failed")
    assert listed(page) == []
    expect(page.locator("#no-match")).to_be_visible()
    page.select_option("#run", "gave-up")
    expect(page.locator("#count")).to_have_text("Showing 50 of 118")
    expect(page.locator(".forecast").first).to_contain_text("gave-up abandoned failed (missing) · imputed score 0.25")
    page.select_option("#show", "imputed")  # which an unresolved case is not
    expect(page.locator("#count")).to_have_text("Showing 50 of 114")

    page.click("#clear")
    page.select_option("#tag", "topic")
    page.select_option("#value", "budget")
    expect(page.locator("#count")).to_have_text("Showing 50 of 60")
    assert {int(name[1:].partition("@")[0]) % 2 for name in listed(page)} == {1}
    page.click("#clear")
    page.select_option("#split", "dev")
    assert listed(page) == [troubled.ODD_ID, "crowd", "sure"]


def test_the_search_ignores_accents_and_quotes_and_says_why_a_row_matched(read):
    page = read()
    for query, size, marks in [
        ("zurich's", 24, ["Zürich\N{RIGHT SINGLE QUOTATION MARK}s"]),
        ("ZU\N{COMBINING DIAERESIS}RICH", 24, ["Zürich"]),
        ('tromso "measure 13"', 3, ["Tromsø", "measure 13"]),
        ("\N{LEFT SINGLE QUOTATION MARK}krakow\N{RIGHT SINGLE QUOTATION MARK}", 24, ["Kraków"]),
    ]:
        page.fill("#search", query)
        expect(page.locator("#count")).to_have_text(f"Showing {size} of {size}")
        assert page.locator(".case").first.locator("mark").all_inner_texts() == marks
    for query, why in {
        "CAFE": "Found in the rationale of tool-user: The café minutes suggest so.",
        "recount": "Found in the reason for the correction: The recount reversed it.",
        "transport": "Found in the tag topic: transport",
        "error": "Found in the failure of tool-user: RuntimeError: the feed <b>broke</b>: see https://status.exampl…",
        "missing": "Found in the cause of the failure of gave-up: missing",
    }.items():
        page.fill("#search", query)
        assert page.locator(".case").first.locator(".why").all_inner_texts() == [why]
    page.fill("#search", "cafe")
    page.select_option("#run", "gpt")
    assert listed(page) == []


def test_show_more_takes_the_keyboard_to_what_is_new(read):
    page = read()
    for size in (100, 123):
        first_new = len(listed(page))
        page.locator("#more").press("Enter")
        expect(page.locator("#count")).to_have_text(f"Showing {size} of 123")
        expect(page.locator(".case > summary").nth(first_new)).to_be_focused()
    expect(page.locator("#more")).to_be_hidden()
    page.locator("#more-charts").press("Enter")
    expect(page.locator("#gallery a").nth(6)).to_be_focused()


# What happened.


def test_a_case_opens_to_its_conversations_searches_and_documents(rough, read):
    row = opened(read, at("q1", 7), "run=gpt&vs=tool-user")
    gpt, tool_user = row.locator(".answer").all()[:2]
    assert gpt.locator(".role").all_inner_texts() == ["system", "user", "reasoning", "assistant", "user", "assistant"]
    for part in ("confidence 0.8", "cost $0.0040", "1,920 tokens", "A poll would help.", "It searched for “poll”"):
        expect(gpt).to_contain_text(part)
    expect(tool_user.locator("[data-role='tool call (1)'] .text")).to_have_text('minutes({"pages": 3})')
    expect(tool_user.locator("[data-role='tool result (1)']")).to_contain_text('"tone": "heated"')
    expect(row.locator(".facts div", has_text="Resolves")).to_contain_text("2025-04-02")

    poll = row.locator(".document", has_text="A poll finds")
    expect(poll).to_be_hidden()
    gpt.locator(".cites a").click()
    expect(poll).to_be_focused()
    expect(poll).to_be_in_viewport()
    expect(poll.locator("a")).to_have_attribute("href", "https://news.example/poll")
    row.page.go_back()
    expect(gpt.locator(".cites a")).to_be_in_viewport()

    shutil.copy(rough.path, "ledger.db")
    assert "A poll would help." in cli(*shlex.split(gpt.locator("code").inner_text())[1:]).stdout


def test_a_failure_has_its_own_message_even_once_it_is_mended(read):
    for question, lead in ((troubled.FAILED, "It failed"), (troubled.RETRIED, "An earlier attempt failed")):
        failure = opened(read, at(question, 7), "run=tool-user").locator(".failure").first
        expect(failure).to_contain_text(lead)
        expect(failure).to_contain_text(troubled.FAILURE)
        expect(failure.locator("a")).to_have_attribute("href", "https://status.example/incident/7")


def test_only_whole_http_addresses_are_links(study, visit):
    addresses = ["https://a.example/x_(y)", "HTTP://b.example/?q=1&r=2", "https://c.example"]
    rationale = (
        f'See ({addresses[0]}), <{addresses[1]}> and "{addresses[2]}". Not javascript:alert(1) or ftp://d.example'
    )
    study.run("r", lambda brief: Prediction(0.5, rationale=f"{rationale} https://cut.example/{'x' * 4000}"))
    links = visit(study, "#case=A").locator(".answer .text a")
    assert [(link.inner_text(), link.get_attribute("href")) for link in links.all()] == [(a, a) for a in addresses]


def test_very_long_conversations_are_cut_and_keep_to_the_budget(visit):
    size = 60
    study = Study.init()
    study.declare([case(f"-it's {n}", outcome=1, n=n) for n in range(size)], show=["n"])

    def talkative(name, worst_first):
        def agent(brief):
            number = int(brief.context["n"])
            transcript = [{"role": "user", "content": f"{name} {number} {turn} " + "<é" * 1700} for turn in range(50)]
            return Prediction((number if worst_first else size - number) / size, transcript=transcript)

        return agent

    study.run("up", talkative("up", worst_first=True))
    study.run("down", talkative("down", worst_first=False))
    study.reveal()
    page = visit(study, "#run=up&sort=worst")
    assert 0.8 < Path("report.html").stat().st_size / texts.BUDGETS["conversations"] < 1.1
    data = json.loads(page.locator("#data").text_content())
    kept = {"up": [], "down": []}
    for number, item in enumerate(data["cases"]):
        for answer in item["answers"]:
            if "conversation" in answer:
                kept[data["runs"][answer["run"]]].append(number)
    assert 0 in kept["up"]  # its worst case, and the largest disagreement
    assert {0, 59} <= set(kept["down"])
    expect(page.locator("#budget")).to_contain_text("at most 5 MB")
    expect(page.locator("#budget")).to_contain_text("the conversations of 4 of 120 answers")

    worst, left_out = page.locator(".case").nth(0), page.locator(".case").nth(30)
    for row in (worst, left_out):
        row.locator("summary").first.click()
    for part in (
        "Conversation (40 of 50 messages)",
        "up 0 0 ",
        "10 messages left out here",
        "characters left out",
        "up 0 49 ",
    ):
        expect(worst.locator(".conversation", has_text="up 0 0 ")).to_contain_text(part)
    expect(left_out.locator(".answer").first).to_contain_text("did not fit in this page")
    printed = cli(*shlex.split(left_out.locator("code").first.inner_text())[1:]).stdout
    assert (printed.count("[user]"), printed.count("é")) == (50, 50 * 1700)


def test_long_conversations_leave_no_run_without_its_worst_case(study, visit, monkeypatch):
    monkeypatch.setitem(texts.BUDGETS, "conversations", 150_000)
    for name in "xyz":
        transcript = [{"role": "user", "content": f"{name}{turn} " * 700} for turn in range(40)]
        study.run(name, lambda brief, transcript=transcript: Prediction(0.5, transcript=transcript))
    expect(visit(study, "#case=A").locator(".conversation")).to_have_count(3)


def test_evidence_and_rationales_have_budgets_too(visit, monkeypatch):
    monkeypatch.setitem(texts.BUDGETS, "evidence", 1500)
    monkeypatch.setitem(texts.BUDGETS, "rationales", 1500)
    study = Study.init()
    study.declare([row | {"query": f"topic{row['id']}"} for row in CASES])
    corpus = [{"id": name, "text": f"topic{name} " + name * 1000, "indexed_at": "2025-01-01"} for name in "ABCD"]
    study.fetch(f"corpus:{jsonl('corpus.jsonl', corpus)}")
    study.predict("r", [row | {"rationale": row["id"].lower() * 1000, "cites": row["id"]} for row in PREDICTIONS])
    study.reveal()
    page = visit(study, "#case=A")
    html = Path("report.html").read_text("utf-8")
    assert [letter for letter in "ABCDabcd" if letter * 1000 in html] == ["D", "d"]
    expect(page.locator(".case[open] code")).to_have_text(
        ["ledger show A --run r --db ledger.db", "ledger brief A --db ledger.db"]
    )


def test_a_corrected_case_shows_both_outcomes(rough, read):
    name = at(troubled.CORRECTED, 7)
    first, corrected = rough.sql(f"SELECT seq, outcome FROM outcomes WHERE case_id = '{name}' ORDER BY seq")
    assert (first["outcome"], corrected["outcome"]) == (0, 1)
    row = opened(read, name)
    expect(row.locator(".end")).to_have_text("outcome yes corrected was no")
    assert row.locator(".facts dd").all_inner_texts()[:2] == [
        f"no (revealed at event {first['seq']:,})",
        f"yes (corrected at event {corrected['seq']:,})\nThe recount reversed it.",
    ]


def test_values_are_exact_or_marked_as_rounded(read, visit):
    page = read("#run=by-hand")
    assert page.locator(".forecast").all_inner_texts() == [
        "by-hand home 50% · away 30% · draw 20% · score 0.98",
        "by-hand median 123,457 (80%: 90,000 to 165,000) · score ≈0.03",
        "by-hand 99.999% yes · score ≈1e-10",
    ]
    page.locator(".case summary").nth(1).click()
    expect(page.locator(".case[open]")).to_contain_text("outcome 123,456")
    expect(page.locator(".case[open]")).to_contain_text("50%: 123,457 · 75%: ≈140,000.1")

    page = visit(guessers(Study.init(), {"r": [1 - 1e-12, 1 / 3, 0.07, 1e-9]}), "#run=r")
    assert [text.split()[1] for text in page.locator(".forecast").all_inner_texts()] == [
        "99.9999999999%",
        "≈33.33%",
        "7%",
        "1e-7%",
    ]


def test_one_of_a_thing_is_singular(visit):
    page = visit(guessers(Study.init(), {"r": [0.9]}), "#case=c0")
    assert "1 case and 1 run." in page.inner_text("header")
    assert re.findall(r"(?<![\d.,])1 (?:run|case|event|forecast|token|warning)s", page.content()) == []


# Seeing it.


def test_the_charts_draw_the_ledgers_figures(rough, read):
    page = read()
    horizon = page.locator("figure.horizon")
    by_horizon = [row for row in rough.replay(by="horizon", split="test")["scores"] if row["run"] == "gpt"]
    assert horizon.locator("text[text-anchor=middle]").all_text_contents() == ["28", "14", "7"]
    assert values_at(horizon, heights(horizon.locator("g.s0 circle"))) == pytest.approx(
        [row["value"] for row in reversed(by_horizon)], abs=1e-4
    )
    expect(horizon.locator("li", has_text="hindsight")).to_contain_text("unblinded")

    cost = page.locator("figure.cost")
    standings = rough.compare("gpt", "tool-user")["leaderboard"]
    assert values_at(cost, heights(cost.locator("circle"))) == pytest.approx(
        [s["value"] for s in reversed(standings)], abs=1e-4
    )
    assert cost.locator("li").all_inner_texts() == ["1. gpt $0.48", "2. tool-user $0.0047"]
    cheaper, dearer = (dot.bounding_box()["x"] for dot in cost.locator("circle").all())
    assert dearer > cheaper
    expect(cost).to_contain_text("cost is unknown: an-agent-that-seldom-answers, hindsight")

    question = page.locator("#gallery figure").nth(2)
    forecasts = [rough.show(name, run="gpt")["answer"]["attempts"][0]["prediction"] for name in at_each_cutoff("q2")]
    assert heights(question.locator("g.s0 circle")) == pytest.approx([100 * p for p in forecasts])
    assert heights(question.locator(".outcome-line"), "y1") == [100 * troubled.OUTCOMES[2]]
    question.locator("a").click()
    expect(page.locator(".case[open] .id")).to_have_text(at("q2", 7))
    chart = page.locator(".case[open] figure")
    assert chart.locator("[text-anchor=middle]").all_text_contents() == [name[3:] for name in at_each_cutoff("q2")]
    assert chart.locator(".this-cutoff").get_attribute("x1") == chart.locator(".s0 circle").last.get_attribute("cx")

    numeric = opened(read, "crowd", "run=by-hand").locator("figure")
    bars = numeric.locator(".bar")
    drawn = [*heights(bars, "y1"), *heights(bars, "y2"), *heights(numeric.locator(".outcome-line"), "y1")]
    assert values_at(numeric, drawn) == pytest.approx([90000, 110000, 165000, 140000, 123456], abs=20)


def test_odd_numbers_can_be_drawn(visit):
    forecasts = {"tiny": [0, 0, 5e-324], "flat": [7, 7, 7], "huge": [-1e99, 0, 1e99], "beyond": [1, 2, 3]}
    outcomes = {"tiny": 0, "flat": 7, "huge": 1, "beyond": "above"}
    study = Study.init()
    shape = {"kind": "numeric", "low": 0, "high": 10, "levels": [0.1, 0.5, 0.9]}
    study.declare([case(name, outcome=outcome, **shape) for name, outcome in outcomes.items()])
    study.predict("r", [{"id": name, "quantiles": quantiles} for name, quantiles in forecasts.items()])
    study.reveal()
    page = visit(study)
    expect(page.locator("#gallery circle")).to_have_count(4)
    expect(page.locator("#gallery")).to_contain_text("above 10")


def test_many_horizons_are_joined_into_bands(visit):
    study = Study.init()
    study.declare([case(f"c{day}", outcome=1, resolves=f"2025-03-{day:02}") for day in range(2, 22)])
    study.declare([case("undated", outcome=1, resolves=None)])
    study.run("u", "uniform")
    study.reveal()
    horizon = visit(study).locator("figure.horizon")
    labels = [text.replace("\N{EN DASH}", "-") for text in horizon.locator("[text-anchor=middle]").all_text_contents()]
    assert labels == ["17-20", "13-16", "9-12", "5-8", "1-4"]
    expect(horizon).to_contain_text("rests on 4 cases. This leaves out 1 case")


# Pointing someone to it.


def test_an_address_opens_its_case_wherever_it_is_in_the_list(read):
    page = read(f"#case={quote(troubled.ODD_ID, safe='')}")
    expect(page.locator("#linked .case[open] .id")).to_have_text(troubled.ODD_ID)
    expect(page.locator("#linked summary")).to_be_in_viewport()
    expect(page.locator(".permalink a")).to_have_attribute("href", f"#case={quote(troubled.ODD_ID, safe='')}")

    page.locator("#linked .case > summary").click()
    page.locator("#list summary").nth(3).click()
    expect(page).to_have_url(re.compile(f"#case={quote(at('q1', 28))}$"))
    page.reload()
    expect(page.locator(".case[open] .id")).to_have_text(at("q1", 28))

    page.evaluate("location.hash = 'case=q30'")  # a question, without its cutoff
    expect(page.locator("#linked .id")).to_have_text(at("q30", 7))

    page.evaluate("location.hash = 'case=%E0%A4%A&run=nobody'")
    expect(page.locator("#notice")).to_contain_text("run=nobody, which this page cannot apply. No case has the id")


def test_filters_survive_reload_back_and_the_menu(read):
    def state():
        return [page.input_value(f"#{name}") for name in ("search", "run", "order", "tag", "value")], listed(page)

    page = read()
    states = [state()]
    for name, value in {"run": "gpt", "order": "worst", "tag": "topic", "value": "budget"}.items():
        page.select_option(f"#{name}", value)
        states.append(state())
    page.locator("#search").press_sequentially("São P")
    last = state()
    assert (len(last[1]), page.url.partition("#")[2]) == (
        12,
        "q=S%C3%A3o%20P&run=gpt&sort=worst&tag=topic&value=budget",
    )
    page.reload()
    assert state() == last
    page.goto("about:blank")
    page.go_back()
    assert state() == last
    page.click("nav >> text=Leaderboard")
    expect(page.locator("#leaderboard h2")).to_be_in_viewport()
    page.reload()
    assert state() == last
    for earlier in [last, *reversed(states)]:
        page.go_back()
        expect(page.locator("#list .id")).to_have_text(earlier[1])
        assert state() == earlier


# Phones, print and the dark.

LINES = "name => { const range = new Range(); range.selectNodeContents(name); return range.getClientRects().length }"


@pytest.mark.parametrize("width", [320, 390, 910])
def test_a_narrow_screen_hides_and_clips_nothing(rough, read, width):
    page = read(f"#run=gpt&vs=tool-user&case={quote(at('q3', 7))}", viewport={"width": width, "height": 700})
    assert page.evaluate(CLIPPED) == []
    row = page.locator(".standings tr", has_text="seldom").first
    p = rough.compare(split="test")["leaderboard"][2]["p_holm"]
    assert "e-" in f"{p:.2g}"
    for text in ("6 of 116", "coverage below 95%", f"{p:.2g}"):
        expect(row.get_by_text(text)).to_be_visible()
        assert row.get_by_text(text).evaluate(LINES) == 1
    assert row.locator("bdi").evaluate(LINES) <= 2
    assert page.locator(".standings bdi:text-is('hindsight')").evaluate(LINES) == 1


def printed_pages(pdf):
    """The text of each page."""
    if not shutil.which("pdftotext"):
        assert not os.environ.get("CI"), "CI needs Poppler"
        pytest.skip("pdftotext is not on PATH")
    return (
        subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode().split("\f")
    )


def test_in_print_bars_have_ink_and_captions_stay_with_their_charts(read):
    page = read("#show=voided", color_scheme="dark")
    for height in (500, 640, 780):  # so that the pages break in many places
        sheets = printed_pages(page.pdf(width="794px", height=f"{height}px", path="report.pdf"))
        for sheet in sheets:
            assert len(re.findall(r"calibration error \d", sheet)) == len(re.findall(r"(?m)^observed$", sheet))
            assert sheet.count("Probability of yes") == len(re.findall(r"(?m)^80%$", sheet))
            assert ("Score by horizon" in sheet) == ("days from the cutoff" in sheet)
    assert "".join(sheets).count("Probability of yes") == 6
    assert "Show: Voided" in "".join(sheets)

    (number,) = [number for number, sheet in enumerate(sheets, start=1) if "114 imputed" in sheet]
    words = ["pdftoppm", "-f", str(number), "-l", str(number), "-r", "96", "report.pdf"]
    pixels = subprocess.run(words, capture_output=True, check=True).stdout
    assert bytes.fromhex("996000") * 150 in pixels  # a long bar of imputed cases, in the light scheme's colour


# Other ledgers.


def test_the_demos_report(visit):
    page = visit(Ledger.open(ROOT / "ledger.db.example"))
    expect(page.locator("#leaderboard tbody tr").first).to_contain_text("seasonal")
    expect(page.locator("#leaderboard svg")).to_have_count(4)
    expect(page.locator("#claims tr")).to_have_count(12)
    expect(page.locator("#accounting")).to_contain_text("200 answered")
    last, reveal = (page.locator(f"#timeline i.{kind}").last.bounding_box() for kind in ("blind", "reveal"))
    assert last["x"] < reveal["x"]
    page.fill("#search", "2015-01-02")
    expect(page.locator(".case")).to_have_count(1)
    page.click(".case summary")
    for part in ("Seattle weather on 2014-12-31", "The season suggests", "revealed at event"):
        expect(page.locator(".case")).to_contain_text(part)


def test_a_published_copy_says_what_it_withholds(visit):
    Ledger.open(ROOT / "ledger.db.example").publish("public.db")
    page = visit(Ledger.open("public.db"))
    expect(page.locator("header")).to_contain_text("This is a published copy")
    expect(page.locator("#claims")).to_contain_text("but not the withheld 600 blobs")
    page.fill("#search", "2015-01-02")
    page.click(".case summary")
    expect(page.locator(".case .text", has_text="[withheld]")).to_have_count(5)
    assert "Seattle weather on" not in Path("report.html").read_text("utf-8")


def test_light_dark_and_a_phone(visit):
    colours = set()
    for scheme in ("light", "dark"):
        page = visit(
            Ledger.open(ROOT / "tests/fixtures/format-1.db"),
            color_scheme=scheme,
            viewport={"width": 360, "height": 700},
        )
        page.click(".case summary")
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(colours) == 2
    expect(page.locator("#training")).to_contain_text("on test")
    expect(page.locator("#timeline")).to_contain_text("unblinded")


def test_text_stays_text_in_the_page(visit):
    page = visit(hostile_study())
    for summary in page.locator(".case > summary").all():
        summary.click()
    expect(page.locator(".case").nth(2).locator(".answer .text").last).to_have_text(HOSTILE[2])
    expect(page.locator("#leaderboard")).to_contain_text(HOSTILE[2])
    assert (page.locator("script").count(), page.locator("a[href^=java]").count()) == (2, 0)


def test_text_stays_text_in_conversations_failures_and_names(visit, serve):
    hostile = [
        *HOSTILE,
        '"><img src=x onerror=alert(1)>',
        "</script><!--",
        "__proto__",
        "{{ 7 * 7 }} {} <data goes here>",
    ]
    everything = " ".join(hostile)
    study = Study.init()
    rows = [case(text, question=everything, options=hostile, outcome=text, **{text: text}) for text in hostile]
    study.declare(rows, tag=hostile[2:], lead_days=[1, 2], reading=Reading(map={"cutoff": ""}))

    def agent(brief):
        if brief.id.startswith("="):
            raise RuntimeError(everything)
        calls = [{"function": {"name": everything, "arguments": everything}}]
        transcript = [{"role": text, "content": everything, "tool_calls": calls} for text in hostile]
        shares = dict.fromkeys(hostile, 0.1)
        return Prediction(
            probabilities=shares, rationale=everything, cites=hostile, model=everything, transcript=transcript
        )

    study.run(hostile[6], agent)
    study.close(hostile[6])
    server = serve(lambda request: chat(everything, reasoning_content=everything))
    study.run(hostile[-1], "openai:m", base_url=server.url, limit=1)
    study.close(hostile[-1])
    study.reveal()
    page = visit(study, f"#run={quote(hostile[6], safe='')}&q=alert")
    page.evaluate("document.querySelectorAll('.case').forEach((each) => { each.open = true })")
    expect(page.locator(".inside")).to_have_count(20)
    for selector in (".message .text", ".role", ".failure", "#summary", "#gallery", ".forecast", ".facts"):
        assert page.locator(selector, has_text=hostile[2]).count() > 0, selector
    assert page.locator("[data-role=reasoning]", has_text="\\x1b[2J").count() > 0
    assert (page.locator("script").count(), page.locator("img, a[href^=java]").count()) == (2, 0)
    assert re.findall("[\x1b\x9b\u202e]|undefined|NaN", page.locator("main").text_content()) == []


@pytest.mark.parametrize(("is_voided", "colour"), [(False, "green"), (True, "red")])
def test_a_runs_name_and_config_stay_text_in_the_verdict(study, visit, is_voided, colour):
    name = f"</bdi>{HOSTILE[2]}{HOSTILE[3]}"
    markup = "<img src=x onerror=alert(1)>"
    write("agent.py", "def agent(brief, config):\n    return 0.5")
    study.run(name, "agent.py:agent", config={markup: HOSTILE[3]})
    study.reveal()
    if is_voided:
        study.void("A", reason="r")
    page = visit(study)
    assert banner_colour(page) == colour
    for text in (banner(page).inner_text(), said(page, "Verdict")):
        assert f"</bdi>{HOSTILE[2]}" in text
        assert markup in text
    assert page.locator("script").count() == 2
    assert page.locator("img").count() == 0
    assert re.findall("[\x1b\x9b\u202e]", page.locator("main").text_content()) == []


def test_a_runs_name_stays_text_in_the_reason_for_a_fail(study, visit):
    name = HOSTILE[2] + HOSTILE[3]
    study.predict(name, PREDICTIONS)
    study.predict("r", PREDICTIONS)
    study.reveal()
    page = visit(study, policy=Policy(run="r"))
    for text in (banner(page).inner_text(), said(page, "Was it picked?")):
        assert "not-primary" in text
        assert HOSTILE[2] in text
    assert page.locator("script").count() == 2
    assert re.findall("[\x1b\x9b\u202e]", page.locator("main").text_content()) == []


def test_an_empty_ledger(visit):
    page = visit(Study.init())
    expect(page.locator("#count")).to_have_text("Showing 0 of 0")
    expect(page.locator("nav a:visible")).to_have_count(page.locator("section:visible").count())


def test_numeric_cases_and_many_rounds(visit):
    study = Study.init()
    for week in range(5):
        row = case(f"n{week}", kind="numeric", low=0, high=200_000, levels=[0.1, 0.5, 0.9], outcome=123456 + week)
        study.declare([row], split=f"week-{week}")
    study.run("u", "uniform", split="week-*")
    study.reveal(split="week-*")
    page = visit(study)
    expect(page.locator("#leaderboard h3").first).to_contain_text(
        "week-0+…+week-4 held-out, pooled · numeric · scaled-wis"
    )
    expect(page.locator("#leaderboard svg").first.locator("circle")).to_have_count(3)
    page.locator(".case summary").first.click()
    for part in ("outcome 123,456", "range 0 to 200,000", "10%: 20,000 · 50%: 100,000 · 90%: 180,000"):
        expect(page.locator(".case").first).to_contain_text(part)


def test_a_clipped_case_has_its_unclipped_score_in_its_row_and_in_its_answer(visit):
    study = Study.init()
    study.declare([case("A", kind="numeric", low=0, high=100, levels=[0.5], outcome=900)])
    study.predict("r", [{"id": "A", "quantiles": [500]}])
    study.reveal()
    text = visit(study, "#case=A").locator(".case[open]").inner_text()
    assert "mean score 0 (4 unclipped)" in text
    assert "\nscore 0 (4 unclipped)" in text
