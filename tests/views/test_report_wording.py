"""Each sentence of the report is true where it stands, is said once, and has numbers that can be read."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from forgery import tamper
from ledger import Ledger, Policy, Prediction
from pages import go_to, said
from studies import CASES, PREDICTIONS, Study, case, cli

# Several kinds of case

NUMERIC = {"kind": "numeric", "low": 0, "high": 10, "levels": [0.1, 0.5, 0.9]}


def every(page, heading):
    return page.locator(f"#summary div:has(> dt:text-is('{heading}')) dd").all_inner_texts()


def test_each_kind_has_its_own_caveats_and_what_they_share_is_said_once(visit):
    study = Study.init()
    numbers = [case(f"n{n}", outcome=outcome, **NUMERIC) for n, outcome in enumerate((3, 5, 7, 99))]
    study.declare([*CASES, *numbers, case("choice", options="x|y")])
    study.predict("gave-up", PREDICTIONS[:1])
    study.close("gave-up", abandon=True)
    study.run("base-rate", "uniform")
    study.reveal()
    study.correct([{"id": name, "outcome": 0} for name in "AC"], reason="a recount")
    study.correct([{"id": "n0", "outcome": 4}], reason="a recount")
    page = visit(study)
    yes_or_no, numeric = every(page, "What the score leaves out")
    assert yes_or_no.endswith("Bear in mind that the outcome of 2 cases was corrected.")
    for part in ("the outcome of 1 case was corrected", "1 case lay outside the range", "scaled by the ranges"):
        assert part in numeric
    for shared in ("gave-up (abandoned", "not the baseline whose name it has", "1 multiple-choice case here"):
        assert shared in said(page, "What all these scores leave out")
        assert page.inner_text("#summary").count(shared) == 1
    expect(page.locator("#leaderboard code:text-is('corrected-outcome')")).to_have_count(1)
    page.get_by_text("the notes on test as a whole").first.click()
    expect(page.locator("#leaderboard code:text-is('corrected-outcome')")).to_be_in_viewport()


def test_one_kinds_narrow_intervals_put_no_other_kinds_gap_in_doubt(visit):
    study = Study.init()
    one_question = [case(f"n{n}", question="How many?", cluster=f"k{n}", outcome=5, **NUMERIC) for n in range(2)]
    study.declare([*(case(f"c{n}", outcome=1) for n in range(40)), *one_question])
    for name, probability in {"a": 0.9, "b": 0.6}.items():
        rows = [{"id": f"c{n}", "probability": probability + n / 1000} for n in range(40)]
        study.predict(name, [*rows, *({"id": row["id"], "quantiles": [1, 5, 9]} for row in one_question)])
    study.reveal()
    page = visit(study)
    assert "the gap is unlikely to be chance" in said(page, "Is the gap real?")
    narrow = ["intervals are too narrow" in text for text in every(page, "What the score leaves out")]
    assert narrow == [False, True]


# Sentences that hold only on some pages

OF_SCORES = r"scores on this page|same figures|these figures|its scores as they were|Notes on the scores"


def test_a_page_with_no_scores_speaks_of_none(study, visit):
    study.predict("r", PREDICTIONS)
    assert re.findall(OF_SCORES, visit(study).inner_text("main")) == []
    failing = visit(study, policy=Policy(trust=[Ledger.new_key("other.pem")]))
    assert re.findall(OF_SCORES, failing.inner_text("main")) == []
    study.reveal()
    assert "The scores on this page are worked out afresh" in visit(study).inner_text("#claims")
    damaged = visit(tamper(study, "DELETE FROM events WHERE seq = 3")).inner_text("main")
    assert re.findall(f"{OF_SCORES}|a signed record|ledger replay|is unfinished", damaged) == []


def test_a_withheld_conversation_is_not_called_empty(study, visit):
    study.run("r", lambda brief: Prediction(0.5, transcript=[{"role": "user", "content": "Hello"}]))
    expect(visit(study, "#case=A").locator(".conversation > summary")).to_have_text("Conversation (1 message)")
    study.publish("public.db")
    page = visit(Ledger.open("public.db"), "#case=A")
    expect(page.get_by_text("The transcript is withheld from this published copy.")).to_be_visible()
    assert re.findall("Conversation|In full|any of them whole", page.inner_text("#cases")) == []


def test_sealed_cases_are_not_called_unresolved(study, visit):
    study.declare([case("E")])
    study.run("u", "uniform")
    page = visit(study)
    assert "The outcome of 4 cases is still sealed." in said(page, "No result")
    expect(page.locator(".board")).to_contain_text("an outcome that counts: 4 still sealed and 1 unresolved.")
    expect(page.locator("#accounting .lane small")).to_have_text("4 sealed, 1 unresolved")
    for show, names in {"sealed": list("ABCD"), "unresolved": ["E"]}.items():
        page.select_option("#show", show)
        expect(page.locator("#list .id")).to_have_text(names)


def test_sealed_cases_beside_scored_ones_are_not_called_unresolved(visit):
    study = Study.init()
    study.declare([case("A", outcome=1), *(case(name) for name in "BCD")])
    study.run("r", lambda brief: 0.6)
    study.reveal()
    study.seal([{"id": name, "outcome": 0} for name in "BC"])
    page = visit(study)
    expect(page.locator(".counts")).to_have_text("4 declared: 1 scored, 0 voided, 2 still sealed, 1 unresolved.")
    assert "leaves out 2 still sealed and 1 unresolved." in said(page, "What the score leaves out")
    assert "1 unresolved, 2 still sealed" in said(page, "Is every case counted?")


def test_a_voided_case_awaits_no_outcome(study, visit):
    study.void("A", reason="badly worded")
    expect(visit(study, "#case=A").locator(".facts dd").first).to_have_text("none was revealed")


@pytest.mark.parametrize("policy", [Policy(due_by="2025-04-15"), Policy(allow="unresolved")])
def test_the_page_names_the_options_that_give_its_verdict(study, visit, policy):
    study.declare([case("later", resolves="2025-06-01")])
    study.run("r", lambda brief: 0.6)
    study.reveal()
    page = visit(study, policy=policy)
    verify, options = page.locator("#check li code").all_inner_texts()[:2]
    cli(*shlex.split(verify)[1:], status=1)
    printed = cli(*shlex.split(f"{verify} {options}")[1:]).stdout
    assert page.locator(".verdict").first.inner_text().startswith(printed.splitlines()[0])


def test_the_banner_tells_the_studys_warnings_from_the_verdicts(read):
    expect(read().locator("header .verdict")).to_contain_text(
        re.compile("with 1 warning.*The study as a whole has 2 warnings")
    )


# Large numbers


def test_large_numbers_have_separators(read):
    page = read()
    for address in ("run=by-hand&case=crowd", "run=tool-user&case=q6&case=q3&case=q7"):
        go_to(page, address)
        # Commands, hashes and the messages of checks are as the command line has them.
        texts = page.evaluate(
            """() => {
                const main = document.querySelector("main").cloneNode(true);
                main.querySelectorAll("code, .findings, .message").forEach((each) => each.remove());
                const walker = document.createTreeWalker(main, NodeFilter.SHOW_TEXT);
                const texts = [];
                while (walker.nextNode()) texts.push(walker.currentNode.data);
                return texts;
            }"""
        )
        text = "\n".join(texts)
        assert "150,000" in text or "event 1,0" in text
        assert re.findall(r".{0,20}(?<![\d.:])\d{4,}(?![\d-])", text) == []
