"""The form in which a transcript holds a model's requests and replies."""

import json
import random
import zlib
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.providers import delta
from ledger.providers.exchanges import ExchangeLog, RecordedExchange, exchanges_in, request_text
from ledger.secrets.redaction import Redactor, matches_redacted

PIECES = st.lists(st.sampled_from(["a" * 70, "ab" * 50, "é😀" * 40, "x", "the end"]), max_size=12).map("".join)


@pytest.mark.slow
@given(PIECES, PIECES)
def test_a_string_is_rebuilt_from_its_delta(text, earlier):
    parts = delta.encode(text, earlier)
    assert delta.decode(parts, earlier) == text
    assert delta.decoded_length(parts, earlier) == len(text)


def turns(number):
    chance = random.Random(0)
    return [{"role": "user", "content": chance.randbytes(1000).hex()} for _ in range(number)]


SHAPES = {
    "a list that grows": lambda said: said,
    "one text that grows": lambda said: [{"role": "user", "content": "".join(turn["content"] for turn in said)}],
    "a heading that changes": lambda said: [{"role": "system", "content": f"Turn {len(said)}"}, *said],
    "a cache mark that moves": lambda said: [*said[:-1], said[-1] | {"cache_control": {"type": "ephemeral"}}],
    "a window that slides": lambda said: said[-50:],
    "the same words again": lambda said: [{"content": str(len(said))}, *[{"content": "go on " * 330}] * len(said)],
    "two that take turns": lambda said: said[(len(said) - 1) % 2 :: 2],
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_conversation_takes_space_in_step_with_its_length(shape):
    said, log, sizes = turns(200), ExchangeLog(Redactor({})), []
    requests = [request_text({"messages": SHAPES[shape](said[:number])}) for number in range(1, 201)]
    for request in requests:
        log.add(RecordedExchange(path="/p", request=request, status=200, response="{}", result="answered"))
        sizes.append(log.stored_size)
    assert sizes[199] - sizes[99] < 100 * 2600  # each turn adds 2,000 characters
    assert [each.request for each in exchanges_in(json.loads(json.dumps({"exchanges": log.entries})))] == requests


def test_a_secret_is_taken_out_before_anything_is_packed():
    log = ExchangeLog(Redactor({"hunter22": "a password"}))
    for _ in range(2):
        text = "x" * 300_000 + "hunter22"
        log.add(RecordedExchange(path="/p", request=request_text(text), status=200, response=text, result="answered"))
    assert "response_zlib" in log.entries[1]
    assert "hunter22" not in repr(list(exchanges_in({"exchanges": log.entries})))


def entry(**fields):
    return {"path": "/p", "status": 200, "result": "answered", **fields}


@pytest.mark.parametrize(
    "exchanges",
    [
        "text",
        [entry(status=99)],
        [entry(like=0, request_parts=[[0, 1]])],
        [entry(response_zlib="not zlib")],
        [entry(response_zlib=b64encode(zlib.compress(b"x" * 2000)).decode())],
        [entry(request_parts=["x" * 10]), *(entry(like=at, request_parts=[[0, 10**9]] * 10) for at in range(12))],
    ],
)
def test_a_transcript_that_is_malformed_or_unpacks_without_end_is_refused(exchanges, monkeypatch):
    monkeypatch.setattr("ledger.providers.exchanges.MAX_UNPACKED", 1000)
    with pytest.raises(ValueError):
        list(exchanges_in({"exchanges": exchanges}))


@pytest.mark.parametrize(
    ("recorded", "text", "fits"),
    [
        ("a b", "a b", True),
        ("a b", "a b c", False),
        ("a [redacted] c [redacted]", "a key c key", True),
        ("a [redacted] c", "a key d", False),
        ("ab[redacted]bc", "abc", False),
        ("a[redacted]x[redacted]c", "abc", False),
    ],
)
def test_a_redacted_string_stands_only_for_those_that_agree_with_the_rest(recorded, text, fits):
    assert matches_redacted(recorded, text) is fits
