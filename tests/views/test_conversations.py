"""`show --run`, and `blob` by a prefix."""

import json

import pytest

from ledger import Ledger, Prediction
from providers import agent_program, chat_reply, messages_reply, responses_reply, stream
from servers import chat
from studies import CORPUS, ROOT, Study, case, cli, cli_json, jsonl
from test_exports import HOSTILE

pytestmark = pytest.mark.slow


def conversation(study, run="r", name="A", attempt=-1):
    messages = study.show(name, run=run)["answer"]["attempts"][attempt]["conversation"]
    return [(message["role"], message["text"]) for message in messages]


def test_a_models_work_is_printed_readably(study, serve):
    replies = [
        (503, {"error": {"message": "busy"}}, {"Retry-After": 0}),
        chat({"search": "happen"}, reasoning_content="word " * 3000),
        chat({"probability": 0.99999, "rationale": "It\nlooks likely.", "confidence": 0.7, "cites": ["early", "none"]}),
    ]
    server = serve(lambda request: replies.pop(0))
    study.run("r", "openai:m", base_url=server.url, source=f"corpus:{jsonl('corpus.jsonl', CORPUS)}", limit=1)
    roles = [role for role, _ in conversation(study)]
    assert roles == ["system", "user", None, "error", "reasoning", "assistant", "user", "assistant"]

    printed = cli("show", "A", "--run", "r").stdout
    assert max(len(line) for line in printed.splitlines()) <= 100
    for part in (
        "prediction: 0.99999\nconfidence: 0.7\ncites: early, none\ncited, but never shown: none\n",
        "Rationale:\n    It\n    looks likely.\n",
        "(The request failed, with HTTP status 503.)",
        '[assistant]\n    {"search": "happen"}\n',
        'Its own search for "happen"',
        "    It may happen soon.",
    ):
        assert part in printed
    assert (printed.count("careful forecaster"), printed.count("word"), "It did happen" in printed) == (1, 3000, False)
    assert ("outcome" in printed.partition("Run ")[0], "--run NAME" in cli("show", "A").stderr) == (False, True)

    prefix = printed.partition("ledger blob ")[2].split()[0]
    whole = study.answers()["A"]["transcript"]
    assert cli_json("blob", prefix.upper(), "--unpack")["hash"] == whole
    assert cli("blob", prefix).stdout.encode() == study.blob(whole)


def test_a_prefix_must_name_one_blob():
    example = Ledger.open(ROOT / "ledger.db.example")
    for prefix, problem in {
        "a": "several blobs begin with",
        "f" * 40: "no blob",
        "": "no blob",
        "*": "no blob",
    }.items():
        assert problem in cli("blob", prefix, "--db", example.path, status=2).stderr


def test_a_run_that_has_nothing_for_the_case_says_so(study):
    study.declare([case("E", outcome=1)], split="dev")
    study.run("r", "uniform", split="test", limit=1)
    assert "no prediction and no failure" in cli("show", "B", "--run", "r").stdout
    assert 'did not take on "dev"' in cli("show", "E", "--run", "r", status=2).stderr
    assert 'there is no run "x". The runs are: "r"' in cli("show", "A", "--run", "x", status=2).stderr


def test_each_attempt_and_sample_is_there_once(serve):
    study = Study.init()
    study.declare([case("A")])
    replies = [
        chat({"probability": 0.1}),
        (400, {"error": "no"}),
        chat({"probability": 0.3}),
        chat({"probability": 0.5}),
    ]
    url = serve(lambda request: replies.pop(0)).url
    for _ in range(2):
        study.run("r", "openai:m", base_url=url, samples=3)
    failed, committed = study.show("A", run="r")["answer"]["attempts"]
    assert (failed["cause"], committed["cause"], committed["prediction"]) == ("service", None, pytest.approx(0.3))
    assert conversation(study)[2:] == [
        ("assistant", '{"probability": 0.3}'),
        (None, "A new request begins here, after repeating 2 earlier messages."),
        ("assistant", '{"probability": 0.5}'),
    ]
    assert conversation(study, attempt=0)[-1] == ("error", "no")


CHAT_CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"q":"rain"}'}}
RESPONSES_THOUGHT = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]}
RESPONSES_CALL = {"type": "function_call", "call_id": "1", "name": "look", "arguments": '{"q":"rain"}'}
THINKING = {"type": "thinking", "thinking": "Hmm.", "signature": "x"}
LOOKING = {"type": "text", "text": "Let me look."}
TOOL_USE = {"type": "tool_use", "id": "1", "name": "look", "input": {"q": "rain"}}
ASKED = {"role": "user", "content": "Rain?"}


def chat_with_a_tool(request):
    if not request.get("stream"):
        return chat_reply(request, "Let me look.", reasoning_content="Hmm.", tool_calls=[CHAT_CALL])
    deltas = [{"reasoning_content": "Hm"}, {"reasoning_content": "m."}, {"content": "Let me "}, {"content": "look."}]
    for piece in ({"name": "look", "arguments": ""}, {"arguments": '{"q":'}, {"arguments": '"rain"}'}):
        deltas.append({"tool_calls": [{"index": 0, "id": "1" if "name" in piece else None, "function": piece}]})
    return stream(*({"choices": [{"index": 0, "delta": delta}]} for delta in deltas), "[DONE]")


def responses_with_a_tool(request):
    reply = responses_reply({}, "Let me look.", RESPONSES_THOUGHT)
    reply["output"].append(RESPONSES_CALL)
    return stream({"type": "response.completed", "response": reply}) if request.get("stream") else reply


def messages_with_a_tool(request):
    if not request.get("stream"):
        return messages_reply(request, "") | {"content": [THINKING, LOOKING, TOOL_USE]}
    blocks = [
        (THINKING | {"thinking": ""}, "thinking", ["Hm", "m."]),
        (LOOKING | {"text": ""}, "text", ["Let me ", "look."]),
        (TOOL_USE | {"input": {}}, "partial_json", ["", '{"q":', '"rain"}']),
    ]
    events = [{"type": "message_start", "message": {"role": "assistant", "content": []}}]
    for index, (start, field, pieces) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": {field: piece}} for piece in pieces]
    return stream(*events, {"type": "message_stop"})


# For each: the first request, the field that grows, what the agent adds to it, and the two replies.
PROTOCOLS = {
    "/v1/chat/completions": (
        {"messages": [{"role": "system", "content": "Be brief."}, ASKED]},
        "messages",
        [
            {"role": "assistant", "content": "Let me look.", "tool_calls": [CHAT_CALL]},
            {"role": "tool", "tool_call_id": "1", "content": "Wet."},
        ],
        [chat_with_a_tool, lambda request: chat_reply(request, "About 0.8.")],
    ),
    "/v1/responses": (
        {"instructions": "Be brief.", "input": [ASKED]},
        "input",
        [
            RESPONSES_THOUGHT,
            {"role": "assistant", "content": [{"type": "output_text", "text": "Let me look."}]},
            RESPONSES_CALL,
            {"type": "function_call_output", "call_id": "1", "output": "Wet."},
        ],
        [responses_with_a_tool, lambda request: responses_reply(request, "About 0.8.")],
    ),
    "/v1/messages": (
        {"system": [{"type": "text", "text": "Be brief."}], "messages": [ASKED]},
        "messages",
        [
            {"role": "assistant", "content": [THINKING, LOOKING, TOOL_USE]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Wet."}]},
        ],
        [messages_with_a_tool, lambda request: messages_reply(request, "About 0.8.")],
    ),
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("path", PROTOCOLS)
def test_every_protocol_reads_as_the_same_conversation(study, provider, path, streamed):
    first, field, added, replies = PROTOCOLS[path]
    server = provider(lambda request: replies[len(server.requests) - 1](request.json))
    first = first | {"model": "gpt-4o", "stream": streamed}
    second = first | {field: first[field] + added}
    lines = f"for body in {[first, second]!r}:\n    assert call({path!r}, body)[0] == 200\nprint(0.8)"
    study.run("r", agent_program(lines), gateway=True, limit=1)
    assert conversation(study) == [
        ("system", "Be brief."),
        ("user", "Rain?"),
        ("reasoning", "Hmm."),
        ("assistant", "Let me look."),
        ("tool call (1)", 'look({"q": "rain"})'),
        ("tool result (1)", "Wet."),
        ("assistant", "About 0.8."),
        (None, "The rest came from the agent, and not from the record of its model calls."),
        ("stdout", "0.8\n"),
    ]


def test_a_result_names_its_call_and_new_ids_repeat_nothing(study):
    def asking(*ids):
        return {"role": "assistant", "tool_calls": [{"id": name, "function": calling(name[0], "{}")} for name in ids]}

    results = [{"role": "tool", "tool_call_id": name, "content": "Done."} for name in ("g2", "f2")]
    exchanges = [
        {"request": {"messages": [ASKED]}, "status": 200, "response": json.dumps(asking("f1", "g1"))},
        {"request": {"messages": [ASKED, asking("f2", "g2"), *results]}, "status": 200, "response": "0.5"},
    ]
    study.run("r", lambda brief: Prediction(0.5, transcript={"exchanges": exchanges}), limit=1)
    roles = [role for role, _ in conversation(study)]
    assert roles == ["user", "tool call (f1)", "tool call (g1)", "tool result (g2)", "tool result (f2)", "assistant"]


def test_a_packed_transcript_is_read_whole(study, provider):
    provider()
    lines = """
messages = []
for turn in range(30):
    messages.append({"role": "user", "content": f"{turn} " * 2000})
    call("/v1/chat/completions", {"model": "gpt-4o", "messages": messages})
    messages.append({"role": "assistant", "content": "0.25"})
print(0.5)
"""
    study.run("r", agent_program(lines), gateway=True, limit=1)
    assert "request_parts" in study.transcript(study.answers()["A"])["exchanges"][-1]
    assert [text for role, text in conversation(study) if role == "user"] == [f"{turn} " * 2000 for turn in range(30)]


def test_real_replies_of_llama_cpp_read_as_what_was_said(study, data):
    recorded = json.loads((data / "llama_server_exchanges.json").read_text("utf-8"))
    exchanges = [
        {"request": each["request"], "status": each["status"], "response": json.dumps(each["response"])}
        for each in recorded
    ]
    study.run("r", lambda brief: Prediction(0.5, transcript={"exchanges": exchanges}), limit=1)
    replies = [each["response"]["choices"][0]["message"] for each in recorded if each["status"] == 200]
    said = [text for role, text in conversation(study) if role == "assistant"]
    assert said == [reply["content"] for reply in replies if reply["content"]] != []


@pytest.mark.parametrize(
    ("transcript", "read_as"),
    [
        ("I thought.", [("transcript", "I thought.")]),
        (["One.", "Two."], [("transcript", "One.\nTwo.")]),
        ([1, 2], [("transcript", "[\n  1,\n  2\n]")]),
        ([ASKED, chat("No.")], [("user", "Rain?"), ("assistant", "No.")]),
        ({"messages": [ASKED], "steps": 3}, [("user", "Rain?"), ("steps", "3")]),
        ({"role": "model", "parts": [{"text": "Yes."}]}, [("model", "Yes.")]),
        ({"role": "user", "name": "critic", "content": "No."}, [("user (critic)", "No.")]),
        ({"role": "a", "content": "Ye", "error": "cut"}, [("a", "Ye"), ("other fields", '{\n  "error": "cut"\n}')]),
        ({"role": "tool", "content": {"choices": ["y"]}}, [("tool result", '{\n  "choices": [\n    "y"\n  ]\n}')]),
        ({"choices": ["yes", "no"], "answer": "no"}, [("choices", "yes\nno"), ("answer", "no")]),
        ({"exchanges": [{"status": 200}]}, [("exchanges", '[\n  {\n    "status": 200\n  }\n]')]),
        (
            [ASKED, {"name": "f", "input": 1, "output": 2}],
            [("user", "Rain?"), ("tool call", "f(1)"), ("other fields", '{\n  "output": 2\n}')],
        ),
        ({"exchanges": "many"}, [("exchanges", "many")]),
        ([ASKED, {"role": 7, "odd": True}], [("user", "Rain?"), ("transcript", '{\n  "role": 7,\n  "odd": true\n}')]),
        (
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,AAAA"}}]},
            [("user", "[image_url]")],
        ),
        (
            {"exchanges": [{"status": 200, "request": None, "response": 'data: {"choices": [{"delta": 3}]}'}]},
            [("request", "null"), (None, "The reply was empty.")],
        ),
    ],
)
def test_an_agents_own_transcript_can_be_anything(study, transcript, read_as):
    study.run("r", lambda brief: Prediction(0.5, transcript=transcript), limit=1)
    assert conversation(study) == read_as


def calling(name, arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("chunks", "read_as"),
    [
        ([[{"function_call": calling("f", "{")}], [{"function_call": {"arguments": "}"}}]], [("tool call", "f({})")]),
        ([[{"content": [LOOKING]}], [{"content": [LOOKING]}]], [("assistant", "Let me look.Let me look.")]),
        ([[{"content": "Yes."}, {"content": "No."}]], [("assistant", "Yes."), ("assistant", "No.")]),
        (
            [[{"tool_calls": [{"function": calling(name, "{}")}]}] for name in "fg"],
            [("tool call", "f({})"), ("tool call", "g({})")],
        ),
    ],
)
def test_streams_of_other_servers_are_read_too(study, chunks, read_as):
    events = [{"choices": [{"index": at, "delta": delta} for at, delta in enumerate(deltas)]} for deltas in chunks]
    _, body, _ = stream(*events)
    exchange = {"request": {"messages": []}, "status": 200, "response": body.decode()}
    study.run("r", lambda brief: Prediction(0.5, transcript={"exchanges": [exchange]}), limit=1)
    assert conversation(study) == read_as


def test_a_published_copy_withholds_its_conversations(study):
    study.run("r", lambda brief: Prediction(0.5, transcript="secret words"))
    study.publish("public.db")
    assert conversation(Study.open("public.db")) == [(None, "The transcript is withheld from this published copy.")]


def test_a_conversation_stays_text_in_the_terminal(study):
    forged = "\n[assistant]\n== Attempt 2 of 2"
    transcript = [{"role": text, "content": text} for text in [*HOSTILE, forged]]
    study.run("r", lambda brief: Prediction(0.5, rationale=HOSTILE[3], transcript=transcript), limit=1)
    printed = cli("show", "A", "--run", "r").stdout
    assert [sign for sign in "\x1b\x07\x9b\u202e" if sign in printed] == []
    assert ("\n[assistant]" in printed, "\n== Attempt 2" in printed, printed.count("\\x1b[2J")) == (False, False, 3)
