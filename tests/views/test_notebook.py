"""How results look at a prompt and in a notebook."""

from html.parser import HTMLParser

import pytest

from forgery import tamper
from ledger import Policy
from studies import Study, case
from test_exports import HOSTILE

pytestmark = pytest.mark.slow


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_verification_has_a_short_repr_and_an_html_form(finished):
    assert repr(finished.verify()) == (
        "<Verification: pass (self-reported); 24 events; "
        "proved: integrity, order, accounting, cutoff, scores, complete; 0 warnings>"
    )
    texts = Parsed(finished.verify()._repr_html_()).texts
    assert texts[0] == "PASS (self-reported)"
    assert "a Brier score of 0.1150" in texts[1]
    assert repr(finished.verify(Policy(run="r", max_score=0))).startswith(
        "<Verification: fail (gate-failed); 24 events; about run 'r'; "
    )
    tampered = tamper(finished, "DELETE FROM events WHERE seq = 3").verify()
    assert repr(tampered).startswith("<Verification: fail (")
    assert "proved: nothing" in repr(tampered)
    assert Parsed(tampered._repr_html_()).texts[0] == "FAIL (self-reported)"

    finished.run(HOSTILE[2], "uniform", unblinded=True)
    html = Parsed(finished.verify(Policy(run=HOSTILE[2]))._repr_html_())
    assert "script" not in html.tags
    assert {"order", "unproved", "unblinded-run", "The gate failed."} <= set(html.texts)


def test_a_result_has_a_short_repr_and_an_html_form():
    study = Study.init()
    study.declare([case(f"c{n}", outcome=1) for n in range(500)])
    result = study.run(HOSTILE[2], lambda brief: 0.5 if brief.id == "c0" else None)
    assert repr(result).startswith("<Result: 1 committed, ")
    assert len(repr(result)) < 200
    study.close(HOSTILE[2])
    study.reveal()
    scored = study.score()
    assert repr(scored) == f"<Result: 1 recorded, size={scored.details['size']}, scores: 1 item, caveats: 1 item>"
    html = Parsed(scored._repr_html_())
    assert "script" not in html.tags
    assert {HOSTILE[2], "blind", "0.25", "499", "no-answer"} <= set(html.texts)
