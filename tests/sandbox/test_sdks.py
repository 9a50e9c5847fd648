"""Programs on real SDKs, written with no thought of the ledger: run in the sandbox, and again with the servers gone."""

import json
import os
import shutil
from pathlib import Path

import pytest

from providers import chat_reply, saying
from studies import CORPUS, jsonl, write

pytestmark = pytest.mark.slow

pytestmark = pytest.mark.usefixtures("bubblewrap")

OPENAI = """
import datetime, openai
client = openai.OpenAI()

def agent(brief):
    prompt = f"It is {datetime.datetime.now()}. {brief.question}"
    chat = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
    said = [client.chat.completions.create(**chat).choices[0].message.content]
    said.append("".join(c.choices[0].delta.content or "" for c in client.chat.completions.create(**chat, stream=True)))
    said.append(client.responses.create(model="gpt-4o", input=prompt).output_text)
    events = client.responses.create(model="gpt-4o", input=prompt, stream=True)
    said.append("".join(event.delta for event in events if event.type == "response.output_text.delta"))
    try:
        client.responses.create(model="gpt-4o", input=prompt, tools=[{"type": "web_search"}])
    except openai.BadRequestError as error:
        assert error.code == "live-web"
        return sum(map(float, said)) / 4
"""
ANTHROPIC = """
import anthropic, json, sys
ask = {"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": [{"role": "user", "content": sys.stdin.read()}]}
client = anthropic.Anthropic()
whole = client.messages.create(**ask).content[0].text
with client.messages.stream(**ask) as stream:
    print((float(whole) + float(stream.get_final_text())) / 2)
"""
PYDANTIC_AI = """
from pydantic_ai import Agent, RunContext
forecaster = Agent("openai-chat:gpt-4o")

@forecaster.tool
def search(context: RunContext, query: str) -> list[str]:
    "Search the news."
    return [document.text for document in context.deps.search(query)]

def agent(brief):
    return float(forecaster.run_sync(brief.question, deps=brief).output)
"""
NODE = """
const post = async (url, body) => {
  const headers = { authorization: `Bearer ${process.env.OPENAI_API_KEY}` };
  return (await fetch(url, { method: "POST", headers, body: JSON.stringify(body) })).json();
};
const { documents } = await post(process.env.AGENT_SEARCH_URL, { query: "happen" });
const messages = [{ role: "user", content: `${process.env.AGENT_TODAY}: ${documents[0].text}` }];
const reply = await post(`${process.env.OPENAI_BASE_URL}/chat/completions`, { model: "gpt-4o", messages });
console.log(reply.choices[0].message.content);
"""
MCP = """
import asyncio, os, mcp

async def main():
    found = []
    for mode in ("auto", "legacy"):
        async with mcp.Client(os.environ["AGENT_MCP_URL"], mode=mode) as client:
            (tool,) = (await client.list_tools()).tools
            found += (await client.call_tool(tool.name, {"query": "happen"})).structured_content["documents"]
            assert (await client.call_tool(tool.name, {})).is_error
    print(len(found) / 8)

asyncio.run(main())
"""


def answer(request):
    if "tools" in request.json and request.json["messages"][-1]["role"] != "tool":
        call = {"name": "search", "arguments": json.dumps({"query": "happen"})}
        return chat_reply(request.json, None, tool_calls=[{"id": "call_1", "type": "function", "function": call}])
    return saying(request, "0.25")


@pytest.mark.parametrize(
    ("agent", "file", "source", "requests", "searches"),
    [
        ("agent.py:agent", "agent.py", OPENAI, 4, 0),
        ("cmd:python agent.py", "agent.py", ANTHROPIC, 2, 0),
        ("agent.py:agent", "agent.py", PYDANTIC_AI, 2, 1),
        ("cmd:node agent.mjs", "agent.mjs", NODE, 1, 1),
        ("cmd:python agent.py", "agent.py", MCP, 0, 2),
    ],
    ids=["openai", "anthropic", "pydantic-ai", "node", "mcp"],
)
def test_an_unchanged_program_runs_sandboxed_and_reproduces(study, provider, agent, file, source, requests, searches):
    mount = []
    if "node" in agent:
        node = Path(shutil.which("node") or (None if os.environ.get("CI") else pytest.skip("node is not on PATH")))
        mount = [] if node.resolve().is_relative_to("/usr") else [node.resolve().parent.parent]
    server = provider(answer)
    write(file, source)
    study.run("r", agent, sandbox=True, mount=mount, source=f"corpus:{jsonl('corpus.jsonl', CORPUS)}", limit=1)
    assert [data["probability"] for data in study.answers().values()] == [0.25], study.data("prediction.failed")
    made = len(study.data("evidence.fetched") + study.data("evidence.reused"))
    assert (len(server.requests), made, study.answers()["A"]["usage"]["output"]) == (requests, searches, 100 * requests)
    assert not any(b"did happen" in request.raw for request in server.requests)

    server.stop()
    os.remove(file)
    os.remove("corpus.jsonl")
    assert study.reproduce("r", mount=mount).counts == {"matched": 1, "differed": 0, "diverged": 0}
