"""Transcripts that are past a limit, and honest conversations that are long."""

import json
from pathlib import Path

import pytest

from ledger.providers.exchanges import MAX_EXCHANGES, ExchangeLog, RecordedExchange
from ledger.secrets.redaction import Redactor
from ledger.views import transcripts
from oversize import conversation, copies, ledger_with, many_exchanges
from studies import Study, cli

pytestmark = pytest.mark.slow
WORDS = [{"role": "user", "content": "x"}]


def shown(study):
    return study.show("A", run="r")["answer"]["attempts"][0]["conversation"]


def test_too_many_exchanges_are_named_and_the_rest_of_the_page_is_made():
    name = ledger_with("ledger.db", many_exchanges(MAX_EXCHANGES + 1))
    limit = "more than the limit of 20,000 exchanges"
    cli("report")
    page = Path("report.html").read_text("utf-8")
    assert f"passed over, since it has {limit}. `ledger blob {name:.12}` prints it" in page
    assert "Ferry?" in page and "0.2500" in page
    assert limit in cli("show", "A", "--run", "r").stdout
    assert limit in cli("reproduce", "r", status=1).stdout
    assert limit in cli("blob", name, "--unpack", status=2).stderr
    assert len(json.loads(cli("blob", name).stdout)["exchanges"]) == MAX_EXCHANGES + 1


@pytest.mark.parametrize(
    ("limit", "transcript", "named"),
    [
        ("MAX_VALUES", json.dumps({"transcript": [0] * 6000}).encode(), "values in one JSON text"),
        ("MAX_VALUES", copies(WORDS * 2000, 1), "values in one JSON text"),
        ("MAX_VALUES_IN_ALL", copies(WORDS * 200, 10), "values in all its requests"),
        ("MAX_SIZE", copies(WORDS * 20, 10), "MiB in all its requests"),
    ],
    ids=["stored", "one request", "all values", "all text"],
)
def test_each_limit_is_named(monkeypatch, limit, transcript, named):
    name = ledger_with("ledger.db", transcript)
    study = Study.open("ledger.db")
    assert "passed over" not in repr(shown(study))
    monkeypatch.setattr(transcripts, limit, 5000)
    (remark,) = shown(study)
    assert named in remark["text"]
    with study.refuses("bad-input", named):
        study.blob(name, unpack=True)


def test_the_messages_before_the_limit_on_text_are_shown(monkeypatch):
    ledger_with("ledger.db", conversation(5))
    monkeypatch.setattr(transcripts, "MAX_TEXT", 25_000)
    *messages, remark = shown(Study.open("ledger.db"))
    assert [message["role"] for message in messages] == ["user", "assistant"] * 2
    assert remark["text"].startswith("The rest of the transcript is passed over")


def test_requests_whose_first_message_changes_do_not_repeat_the_others():
    ledger_with("ledger.db", copies([{"role": "user", "content": "long " * 1000}], 3))
    texts = [message["text"] for message in shown(Study.open("ledger.db"))]
    assert texts.count("long " * 1000) == 1
    assert texts.count("It repeats 1 earlier message here.") == 3


def test_a_run_records_no_more_exchanges_than_can_be_read(monkeypatch):
    monkeypatch.setattr("ledger.providers.exchanges.MAX_EXCHANGES", 1)
    log = ExchangeLog(Redactor({}))
    exchange = RecordedExchange(path="/p", request="{}", status=200, response="{}", result="answered")
    log.add(exchange)
    assert log.is_storable and not log.has_room_for("{}")
    log.add(exchange)
    assert not log.is_storable
