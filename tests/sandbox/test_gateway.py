"""Model calls and searches through the gateway, with no sandbox."""

import json
import random
import signal
import subprocess
import threading
import time
from itertools import count
from pathlib import Path

import psutil
import pytest

from ledger import LedgerError, Search
from providers import (
    ANTHROPIC_KEY,
    OPENAI_KEY,
    agent_program,
    chat_reply,
    messages_reply,
    responses_reply,
    saying,
    stream,
)
from studies import CORPUS, LEDGER, cli, jsonl, wait_for, write

pytestmark = pytest.mark.slow

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
ASK_TWICE = "ask(brief['id'] + ' first')\nprint(ask(brief['id'] + ' second'))\n"


def exchanges(study, data):
    return json.loads(study.blob(data["transcript"], unpack=True))["exchanges"]


def test_each_api_is_forwarded_with_the_real_key_and_recorded_with_its_cost(study, provider, monkeypatch):
    server = provider()
    monkeypatch.setenv("COPY_OF_THE_KEY", f"Bearer {OPENAI_KEY}")
    agent = agent_program(f"""
version = {{"anthropic-version": "2026-10-21", "anthropic-beta": "a,b", "x-gateway-config": "search"}}
paths = [{CHAT!r}, {RESPONSES!r}, {MESSAGES!r} + "?beta=true"]
replies = [call(path, {{"model": "m", "stream": streams}}, **version) for streams in (False, True) for path in paths]
call({MESSAGES!r}, {{"model": "m"}}, key="", **{{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}})
report({{"replies": replies, "environment": repr(os.environ).encode().hex()}})
""")
    result = study.run("r", agent, gateway=True, limit=1)
    seen, data = study.seen(), study.answers()["A"]
    assert [status for status, _ in seen["replies"]] == [200] * 6
    assert "the-real" not in bytes.fromhex(seen["environment"]).decode()
    chat, _, messages, streamed_chat, *_, older = server.requests
    assert (chat.path, chat.headers["Authorization"]) == (CHAT, f"Bearer {OPENAI_KEY}")
    assert (messages.path, messages.headers["Authorization"]) == (f"{MESSAGES}?beta=true", f"Bearer {ANTHROPIC_KEY}")
    assert (older.headers["x-api-key"], older.headers["Authorization"]) == (ANTHROPIC_KEY, None)
    forwarded = [messages.headers[name] for name in ("anthropic-version", "anthropic-beta", "x-gateway-config")]
    assert forwarded == ["2026-10-21", "a,b", None]

    # The gateway asked for the stream's usage, and the agent did not.
    assert streamed_chat.json["stream_options"] == {"include_usage": True}
    assert seen["replies"][3][1].encode() == chat_reply({"stream": True}, "0.25")[1]

    recorded = exchanges(study, data)
    assert [each["response"] for each in recorded[:6]] == [text for _, text in seen["replies"]]
    costs = [0.0035, 0.0035, 0.00342] * 2 + [0.00342]
    assert [each["usage"]["cost"] for each in recorded] == pytest.approx(costs)
    assert data["usage"] == {"input": 7000, "output": 700, "cached": 1200, "cost": pytest.approx(sum(costs))}
    assert (data["model"], result.details["cost"]) == ("gpt-4o, claude-sonnet-4-5", pytest.approx(sum(costs)))


def test_a_model_agent_records_its_exchanges_in_the_same_form(study, provider):
    provider()
    study.run("model", "openai:gpt-4o", limit=1)
    study.run("program", agent_program("print(ask('x'))"), gateway=True, limit=1)
    of_model, of_program = (exchanges(study, data)[0] for data in study.data("prediction.committed"))
    assert set(of_program) - set(of_model) == {"call"}
    assert of_model | {"request": None, "call": 1} == of_program | {"request": None}


def test_a_key_is_good_for_its_own_case_alone(study, provider, tmp_path):
    server = provider()
    agent = agent_program(f"""
if brief["id"] == "A":
    open("{tmp_path}/key", "w").write(os.environ["OPENAI_API_KEY"])
report([call({CHAT!r}, {{}}, key=key)[0] for key in (open("{tmp_path}/key").read(), "", {OPENAI_KEY!r})])
""")
    study.run("r", agent, gateway=True, limit=2, concurrency=1)
    assert (study.seen("A"), study.seen("B"), len(server.requests)) == ([200, 401, 401], [401, 401, 401], 1)


def test_a_key_that_the_provider_echoes_reaches_neither_the_agent_nor_the_ledger(study, provider, bubblewrap):
    provider(lambda request: (400, {"model": OPENAI_KEY, "error": f"bad: {request.headers['Authorization'][:-1]}"}))
    study.run("r", agent_program(f"report(call({CHAT!r}, {{}})[1].encode().hex())"), sandbox=True, limit=1)
    assert json.loads(bytes.fromhex(study.seen())) == {"model": "[redacted]", "error": "bad: Bearer [redacted]"}
    assert "the-real" not in str(study.transcript(study.answers()["A"]))


def test_a_refusal_can_be_read_is_recorded_and_reaches_no_provider(study, provider):
    server = provider(lambda request: responses_reply(request.json, "x", {"type": "reasoning", "id": "rs_own"}))
    thought = {"input": [{"type": "reasoning", "id": "rs_own"}]}
    calls = [(RESPONSES, {"tools": [{"type": "web_search"}]}), ("/v1/files", {}), (CHAT, [])]
    calls += [(RESPONSES, thought), (RESPONSES, {}), (RESPONSES, thought), (RESPONSES, {})]
    agent = agent_program(f"report([call(*each) for each in {calls!r}])")
    result = study.run("r", agent, gateway=True, limit=1, max_calls=6)
    errors = [json.loads(text)["error"] for _, text in study.seen()]
    codes = [error and error["code"] for error in errors]
    assert codes == ["live-web", "bad-input", "bad-input", "live-web", None, None, "call-limit"]
    assert 'the tool "web_search"' in errors[0]["message"]
    recorded = exchanges(study, study.answers()["A"])
    assert [each["result"] for each in recorded] == ["refused"] * 4 + ["answered"] * 2 + ["refused"]
    assert (recorded[0]["request"], len(server.requests)) == (calls[0][1], 2)
    assert any("refused a request" in note for note in result.notes)


CITED = [{"type": "url_citation", "url": "https://example.org"}]


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (CHAT, lambda request: chat_reply(request, "1", annotations=CITED)),
        (CHAT, lambda request: {"choices": [{"message": {}}, {"message": {"annotations": CITED}}]}),
        (RESPONSES, lambda request: responses_reply(request, "1", {"type": "web_search_call"})),
        (MESSAGES, lambda request: messages_reply(request, "1", server_tool_use={"web_search_requests": 1})),
    ],
    ids=["chat", "second choice", "responses", "messages"],
)
def test_a_stream_that_browsed_never_reaches_the_agent_and_stops_the_run(study, provider, path, reply):
    provider(lambda request: reply(request.json))
    agent = agent_program(f"try:\n    call({path!r}, {{'stream': True}})\nfinally:\n    print(0.5)")
    with pytest.raises(LedgerError, match="live-web"):
        study.run("r", agent, gateway=True, concurrency=1)
    assert (study.causes(), study.answers()) == ({"A": "live-web"}, {})
    assert "model-browsed" in study.codes(severity="warning")


def test_the_gateway_retries_and_passes_on_only_the_last_try(study, provider):
    cut_off = stream({"choices": [{"delta": {"content": "0."}}]})
    replies = [(429, {"error": "slow down"}, {"retry-after": 0}), cut_off, chat_reply({"stream": True}, "0.25")]
    replies += [(422, {"error": "unknown field stream_options"}), chat_reply({"stream": True}, "0.5"), (404, {})]
    server = provider(lambda request: replies.pop(0))
    agent = agent_program(f"report([call({CHAT!r}, {{'stream': True}})[0] for _ in range(3)])")
    study.run("r", agent, gateway=True, limit=1)
    recorded = [(each["call"], each["result"]) for each in exchanges(study, study.answers()["A"])]
    assert recorded == [(1, "failed"), (1, "failed"), (1, "answered"), (2, "failed"), (2, "answered"), (3, "failed")]
    assert (study.seen(), "stream_options" in server.requests[4].json) == ([200, 200, 404], False)


def test_after_a_failure_the_same_requests_are_answered_from_the_record(study, provider, tmp_path):
    numbers = count(1)
    server = provider(lambda request: saying(request, f"0.{next(numbers)}"))
    agent = agent_program(f"""
said = [ask("same") for _ in range(int(open("{tmp_path}/calls").read()))]
assert len(said) == 3
report(said)
""")
    study.void(["B", "C", "D"], reason="one case is enough")
    for calls in ("2", "1", "3"):  # the second attempt must not hide what the first one bought
        write("calls", calls)
        study.run("r", agent, gateway=True)
    assert (study.seen(), len(server.requests)) == (["0.1", "0.2", "0.3"], 3)
    assert [each["result"] for each in exchanges(study, study.answers()["A"])] == ["reused", "reused", "answered"]
    assert study.rows("runs")[0]["cost"] == pytest.approx(3 * 0.0035)


def test_an_interrupt_keeps_the_replies_of_a_case_in_progress(study, provider):
    release = threading.Event()

    def answer(request):
        if b"A first" in request.raw:
            release.wait(60)
        return saying(request, "0.25")

    server, agent = provider(answer), agent_program(ASK_TWICE)
    command = [*LEDGER, "run", "r", "--agent", agent, "--gateway", "--concurrency", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_for(lambda: server.requests)
        process.send_signal(signal.SIGINT)
        assert any(b"Stopping" in line for line in process.stderr)
        release.set()
        assert b"No answer was lost" in process.stderr.read()
    assert (process.returncode, study.causes(), len(server.requests)) == (130, {"A": "interrupted"}, 1)
    assert (study.run("r", agent, gateway=True).counts["committed"], len(server.requests)) == (4, 8)


@pytest.mark.parametrize("stop", ["credit", "budget", "no price"])
def test_an_agent_cannot_answer_with_a_guess_once_the_run_is_stopping(study, provider, stop):
    def answer(request):
        if stop == "credit" and b"second" in request.raw:
            return 429, {"error": {"code": "insufficient_quota"}}
        return saying(request, "0.25") | ({"model": "unknown"} if stop == "no price" else {})

    server = provider(answer)
    agent = agent_program("try:\n    ask('first'), ask('second')\nfinally:\n    print(0.5)")
    budget = [] if stop == "credit" else ["--max-cost", 0.003]
    status = {"credit": 3, "budget": 0, "no price": 2}[stop]
    cli("run", "r", "--agent", agent, "--gateway", "--concurrency", 1, *budget, status=status)
    assert (study.causes(), study.answers()) == ({"A": "interrupted"}, {})
    assert len(server.requests) == (2 if stop == "credit" else 1)


def test_a_run_whose_every_request_is_refused_stops(study, provider):
    provider()
    agent = agent_program(f"call({CHAT!r}, {{'plugins': [{{}}]}})\nsys.exit(1)")
    with pytest.raises(LedgerError, match="plugins"):
        study.run("r", agent, gateway=True)


def test_with_no_key_for_the_provider_that_is_called_the_run_stops(study, provider, monkeypatch):
    provider()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not\nusable")
    with pytest.raises(LedgerError, match="no-key: ANTHROPIC_API_KEY"):
        study.run("r", agent_program(f"call({MESSAGES!r}, {{}})"), gateway=True, concurrency=1)


def test_the_rate_is_shared_by_the_cases(study, provider):
    """With one request in 1,000 s, the second cannot go before the budget stops the run."""
    server = provider()
    cli("run", "r", "--agent", agent_program("print(ask('x'))"), "--gateway", "--rate", 0.001, "--max-cost", 0.001)
    assert len(server.requests) == 1


def test_a_streamed_conversation_of_200_turns_fits(study, provider):
    chance = random.Random(0)
    provider(lambda request: saying(request, chance.randbytes(200).hex()))
    agent = agent_program(f"""
import random
messages = []
for turn in range(200):
    messages.append({{"role": "user", "content": random.randbytes(800).hex()}})
    status, text = call({CHAT!r}, {{"messages": messages, "stream": True}})
    chunks = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {{")]
    said = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
    messages.append({{"role": "assistant", "content": said}})
report(messages[-2])
""")
    study.run("r", agent, gateway=True, limit=1)
    name = study.answers()["A"]["transcript"]
    last = json.loads(study.blob(name, unpack=True))["exchanges"][-1]["request"]
    assert (len(last["messages"]), last["messages"][-1], len(json.dumps(last)) > 400_000) == (399, study.seen(), True)
    assert len(study.blob(name)) < 5_000_000  # whole, the requests alone would take 40 MB


def test_a_program_searches_as_of_the_cutoff_by_a_post_or_by_mcp(study):
    agent = agent_program("""
search, mcp = os.environ["AGENT_SEARCH_URL"], os.environ["AGENT_MCP_URL"]
tool = {"id": 1, "method": "tools/call", "params": {"name": "search", "arguments": {"query": "happen"}}}
bodies = [(search, {"query": "happen", "as_of": "2030-01-01"}), (search, {}), (mcp, tool), (mcp, tool)]
bodies.append((search, {"query": "x"}))
replies = [post(url, body, key="") for url, body in bodies] + [call("/search", {"query": "happen"}, key="")]
report([(status, json.loads(text)) for status, text in replies])
""")
    study.run("r", agent, gateway=True, limit=1, source=f"corpus:{jsonl('corpus.jsonl', CORPUS)}", max_searches=2)
    statuses, (found, _, by_mcp, past_the_limit, *_) = zip(*study.seen(), strict=True)
    assert statuses == (200, 400, 200, 200, 403, 404)
    assert ([each["id"] for each in found["documents"]], by_mcp["result"]["structuredContent"]) == (["early"], found)
    assert past_the_limit["result"]["isError"]
    assert (study.data("evidence.fetched")[0]["as_of"], len(study.data("evidence.reused"))) == ("2025-03-01", 1)


def test_a_python_agent_has_a_process_for_each_case_and_works_as_without_the_gateway(study):
    write("helper.py", "GUESS = 0.25\n")
    write(
        "agent.py",
        """
import os, helper
from functools import partial
from ledger import LedgerError, Prediction

asked = []

async def forecast(brief, config, words):
    print("thinking")
    asked.append(brief.id)
    found = brief.search(words[0])
    if brief.id == "B":
        brief.search("again")
    seen = [asked, config, os.environ["AGENT_TODAY"], os.environ.get("LEDGER_HOME")]
    return Prediction(helper.GUESS, cites=found, transcript={"exchanges": seen}, usage={"input": 3, "output": 1})

agent = partial(forecast, words=["happen"])
""",
    )
    source = Search(f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    study.run("r", "agent.py:agent", gateway=True, config={"a": 1}, source=source, max_searches=1, limit=3)
    study.run("plain", "agent.py:agent", limit=0)
    data = study.answers()["C"]
    assert (data["probability"], data["cites"], data["usage"]) == (0.25, ["early"], {"input": 3, "output": 1})
    seen = {"exchanges": [["C"], {"a": 1}, "2025-03-01", None]}
    assert study.transcript(data) == {"stderr": "thinking\n", "transcript": seen}
    assert "InputError: search-limit" in study.data("prediction.failed")[0]["message"]
    assert len({(run["agent"], run["sha256"]) for run in study.rows("runs")}) == 1
    assert [note.code for note in study.verify().caveats].count("outside-information") == 2


def test_a_search_that_stops_the_run_ends_the_case(study, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "test-key")
    source = Search("ariselabs", base_url=serve(lambda request: (401, {})).url)
    agent = agent_program("try:\n    post(os.environ['AGENT_SEARCH_URL'], {'query': 'x'})\nfinally:\n    print(0.5)")
    with pytest.raises(LedgerError, match="bad-key"):
        study.run("r", agent, gateway=True, source=source)
    assert study.answers() == {}


def test_a_proxy_of_the_operators_is_not_used_for_the_gateway(study, monkeypatch):
    monkeypatch.setenv("no_proxy", "example.org")
    result = study.run("r", agent_program("report(os.environ['no_proxy'])"), gateway=True, limit=1)
    assert any("no model call through the gateway" in note for note in result.notes)
    assert study.seen() == "example.org,127.0.0.1"


def test_pass_env_lets_a_providers_variable_through_but_never_its_key(study, monkeypatch):
    given = {"OPENAI_MODEL": "m", "OPENAI_ORG_ID": "o", "ANTHROPIC_AUTH_TOKEN": "the-real-token"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    agent = agent_program(f"report([name for name in {list(given)} if name in os.environ])")
    study.run("r", agent, gateway=True, limit=1, pass_env=["OPENAI_MODEL", "ANTHROPIC_AUTH_TOKEN"])
    assert study.seen() == ["OPENAI_MODEL"]


def test_half_an_emoji_in_a_reply_costs_nothing(study, provider):
    provider(lambda request: saying(request, "\ud83d") | {"model": "m\ud83d"})
    study.run("r", agent_program("report(len(ask('x')))"), gateway=True, limit=1)
    assert (study.seen(), study.answers()["A"]["model"]) == (1, "m?")


@pytest.mark.parametrize(
    ("agent", "options", "advice"),
    [
        ("openai:m", {"gateway": True}, "reproduced as it is"),
        ("uniform", {"sandbox": True}, "reproduced as it is"),
        (lambda brief: 0.5, {"gateway": True}, "top level"),
        ("cmd:echo 0.5", {"max_calls": 3}, "--gateway"),
        ("cmd:echo 0.5", {"gateway": True, "max_calls": -1}, "at least 0"),
        ("cmd:echo 0.5", {"gateway": True, "mount": "x"}, "--sandbox"),
        ("cmd:echo 0.5", {"gateway": True, "samples": 2}, "--samples"),
        ("cmd:echo 0.5", {"gateway": True, "cluster": "127.0.0.1:1"}, "this machine"),
        ("cmd:echo 0.5", {"sandbox": True, "pass_env": "HOME"}, "--config"),
        ("broken.py:agent", {"gateway": True}, "ZeroDivisionError"),
    ],
)
def test_options_that_do_not_go_together_start_no_run(study, agent, options, advice):
    write("broken.py", "1 / 0")
    with study.refuses("bad-input", advice):
        study.run("r", agent, **options)


def test_a_run_pins_the_gateway_and_its_limit(study):
    study.run("r", "cmd:echo 0.5", gateway=True, max_calls=3, limit=1)
    for options in ({}, {"gateway": True}):
        with study.refuses("run-changed"):
            study.run("r", "cmd:echo 0.5", **options)


def test_a_resume_is_served_only_its_own_requests_and_only_replies_as_they_came(study, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("DB_PASSWORD", "herrings")
    server = provider(lambda request: saying(request, request.json["messages"][0]["content"][-10:]))
    agent = agent_program(f"""
is_resumed = os.path.exists("{tmp_path}/resumed")
texts = ["Who is [redacted]", "herrings is no word here", "It is herrings"]
said = [ask(text) for text in ["Who is to win?"] * is_resumed + texts]
assert is_resumed
report([text.encode().hex() for text in said])
""")
    study.void(["B", "C", "D"], reason="one case is enough")
    study.run("r", agent, gateway=True)
    write("resumed", "")
    study.run("r", agent, gateway=True)
    assert [bytes.fromhex(text) for text in study.seen()] == [
        b"is to win?",
        b"[redacted]",
        b" word here",
        b"s herrings",
    ]
    assert [request.json["messages"][0]["content"] for request in server.requests[3:]] == [
        "Who is to win?",
        "It is herrings",
    ]


def test_a_client_that_stops_sending_still_gets_its_reply_and_one_that_left_gets_it_next_time(study, provider):
    server = provider(lambda request: time.sleep(0.2) or saying(request, "0.25"))
    agent = agent_program("""
import socket
_, _, host, _ = os.environ["OPENAI_BASE_URL"].split("/")
key = os.environ["OPENAI_API_KEY"]
with socket.create_connection(host.split(":")) as connection:
    head = f"POST /messages HTTP/1.1\\r\\nHost: x\\r\\nx-api-key: {key}\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n"
    connection.sendall(f"{head}2\\r\\n{{}}\\r\\n0\\r\\n\\r\\n".encode())
    connection.shutdown(socket.SHUT_WR)
    first = connection.makefile().read()
report(["0.25" in first, "0.25" in call("/v1/messages", {})[1]])
""")
    study.run("r", agent, gateway=True, limit=1)
    assert (study.seen(), len(server.requests)) == ([True, True], 1)


@pytest.mark.parametrize("reply_comes", [True, False])
def test_a_case_that_runs_out_of_time_in_a_call_makes_no_guess_and_keeps_a_late_reply(
    study, provider, tmp_path, reply_comes
):
    def answer(request):
        wait_for(lambda: not psutil.pid_exists(int(Path(tmp_path, "pid").read_text())))
        if not reply_comes:
            ended.wait(60)
        return saying(request, "0.25")

    server, ended = provider(answer), threading.Event()
    agent = agent_program(f"""
import time
time.sleep(0.5)
open("{tmp_path}/pid", "w").write(str(os.getpid()))
try:
    print(ask("x"))
except Exception:
    print(0.5)
""")
    study.void(["B", "C", "D"], reason="one case is enough")
    study.run("r", agent, gateway=True, timeout=2)
    ended.set()
    assert (study.causes(), study.answers(), len(server.requests)) == ({"A": "timeout"}, {}, 1)
    if reply_comes:
        study.run("r", agent, gateway=True)
        assert (study.answers()["A"]["probability"], len(server.requests)) == (0.25, 1)


def test_a_browsed_reply_counts_though_its_case_had_ended_already(study, provider, tmp_path):
    def answer(request):
        if b"slow" in request.raw:
            wait_for(lambda: not psutil.pid_exists(int(Path(tmp_path, "pid").read_text())))
            return chat_reply(request.json, "1", annotations=CITED)
        wait_for(lambda: len(server.requests) == 2)
        return saying(request, "0.25")

    server = provider(answer)
    agent = agent_program(f"""
import threading
open("{tmp_path}/pid", "w").write(str(os.getpid()))
threading.Thread(target=ask, args=["slow"]).start()
ask("spends the budget"), ask("is stopped")
""")
    with pytest.raises(LedgerError, match="live-web"):
        study.run("r", agent, gateway=True, limit=1, max_cost=0.001)
    assert study.causes() == {"A": "live-web"}


def test_a_provider_that_has_no_key_is_not_named_as_a_host(study, provider, monkeypatch):
    server = provider()
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    study.run("r", agent_program("print(ask(brief['id']))"), gateway=True)
    study.reveal()
    assert study.verify().verdict["subject"]["agent"]["hosts"] == [server.url.removeprefix("http://")]
