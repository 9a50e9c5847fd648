"""A model provider on loopback, with the three protocols that the gateway forwards, streamed or not."""

import json
import sys

OPENAI_KEY = "sk-the-real-openai-key"
ANTHROPIC_KEY = "sk-ant-the-real-anthropic-key"
KEY = "sk-model-0123456789"  # for a test that sets a key itself
PRICE = 0.0035  # of each of the provider's replies


def stream(*events):
    lines = []
    for event in events:
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        lines.append(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
    return 200, "".join(lines).encode(), {"Content-Type": "text/event-stream"}


def chat_reply(request, text, **message):
    head = {"id": "chat-1", "created": 1, "model": "gpt-4o"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    if not request.get("stream"):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text, **message}}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    head["object"] = "chat.completion.chunk"
    pieces = [text[at : at + 4] for at in range(0, len(text), 4)]
    chunks = [head | {"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
    chunks.append(head | {"choices": [{"index": 0, "delta": message, "finish_reason": "stop"}]})
    if request.get("stream_options", {}).get("include_usage"):
        chunks.append(head | {"choices": [], "usage": usage})
    return stream(*chunks, "[DONE]")


def responses_reply(request, text, *before):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    reply = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-4o", "error": None}
    reply |= {"status": "completed", "output": [*before, item], "usage": usage}
    if not request.get("stream"):
        return reply
    return stream(
        {"type": "response.created", "response": reply | {"output": [], "usage": None}},
        {"type": "response.output_text.delta", "delta": text, "item_id": "msg_1", "output_index": 0},
        {"type": "response.completed", "response": reply},
    )


def messages_reply(request, text, **more_usage):
    reply = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    usage = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 100, **more_usage}
    if not request.get("stream"):
        return reply | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}
    return stream(
        {"type": "message_start", "message": reply | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}},
        {"type": "message_stop"},
    )


def saying(request, text):
    """The reply to a request of any of the three."""
    reply = {"completions": chat_reply, "responses": responses_reply, "messages": messages_reply}
    return reply[request.path.partition("?")[0].rpartition("/")[2]](request.json, text)


# A program that starts quickly, and needs no SDK. `agent_program` puts its own lines after these.
CLIENT = """\
import http.client, json, os, sys
brief = json.load(sys.stdin)
config = json.loads(os.environ["AGENT_CONFIG"])

def post(url, body, key=os.environ["OPENAI_API_KEY"], timeout=None, **headers):
    _, _, host, path = url.split("/", 3)
    connection = http.client.HTTPConnection(host, timeout=timeout)
    try:
        connection.request("POST", "/" + path, json.dumps(body), {"Authorization": "Bearer " + key, **headers})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()

def call(path, body, **options):
    return post(os.environ["ANTHROPIC_BASE_URL"] + path, body, **options)

def ask(text, **options):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
    status, reply = call("/v1/chat/completions", body, **options)
    assert status == 200, f"HTTP {status}: {reply}"
    return json.loads(reply)["choices"][0]["message"]["content"]

def report(seen, probability=0.5):
    print(json.dumps({"probability": probability, "transcript": seen}))
"""


def agent_program(lines, name="agent.py"):
    with open(name, "w", encoding="utf-8") as file:
        file.write(CLIENT + lines)
    return f"cmd:{sys.executable} -S {name}"


def said_in(request):
    return request.json["messages"][-1]["content"]
