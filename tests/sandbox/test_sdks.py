"""Programs on real SDKs, written with no thought of the ledger: run in the sandbox, and again with the servers gone.

The models are stand-ins. These versions have passed: openai 3.76.1, anthropic 2.25.0, pydantic-ai 2.85.0, openai-agents
0.30.0, LangChain 1.7.1, mcp 2.4.1, Node 20's `fetch`, and google-genai 3.12.0, whose request is refused.
"""

import json
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from providers import chat_reply, saying
from searching_model import responses_reply, searching_model
from studies import CORPUS, jsonl, write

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
    assert [model.id for model in client.models.list()] == ["gpt-4o"]
    assert client.embeddings.create(model="text-embedding-3-small", input=prompt).data[0].embedding == [0.5]
    compacted = client.responses.compact(model="gpt-4o", input=prompt).output
    shell = {"type": "shell", "environment": {"type": "local"}}
    first = client.responses.create(model="gpt-4o", input=compacted, tools=[shell])
    client.responses.create(model="gpt-4o", input="Go on.", previous_response_id=first.id)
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
    for mode in ("auto", "legacy", "2026-07-28"):
        async with mcp.Client(os.environ["AGENT_MCP_URL"], mode=mode) as client:
            (tool,) = (await client.list_tools()).tools
            found += (await client.call_tool(tool.name, {"query": "happen"})).structured_content["documents"]
            assert (await client.call_tool(tool.name, {})).is_error
    print(len(found) / 12)

asyncio.run(main())
"""


TOOL_RUNNER = """
import asyncio, os, anthropic, mcp
from anthropic.lib.tools.mcp import async_mcp_tool

async def agent(brief):
    async with mcp.Client(os.environ["AGENT_MCP_URL"]) as server:
        tools = [async_mcp_tool(tool, server.session) for tool in (await server.list_tools()).tools]
        messages = [{"role": "user", "content": brief.question}]
        runner = anthropic.AsyncAnthropic().beta.messages.tool_runner(
            model="claude-sonnet-4-5", max_tokens=100, tools=tools, messages=messages
        )
        return float((await runner.until_done()).content[-1].text)
"""
OPENAI_AGENTS = """
import os, agents, agents.mcp
agents.set_tracing_disabled(True)

async def agent(brief):
    async with agents.mcp.MCPServerStreamableHttp({"url": os.environ["AGENT_MCP_URL"]}) as server:
        @agents.function_tool
        async def ledger_search(query: str) -> str:
            "Search the news."
            return (await server.call_tool("search", {"query": query})).content[0].text

        forecaster = agents.Agent(name="forecaster", model="gpt-5.4", tools=[ledger_search])
        return float((await agents.Runner.run(forecaster, brief.question)).final_output)
"""
LANGCHAIN = """
from langchain.agents import create_agent

def agent(brief):
    def search(query: str) -> str:
        "Search the news."
        return " ".join(document.text for document in brief.search(query))

    said = create_agent("openai:gpt-4o", [search]).invoke({"messages": brief.question})
    return float(said["messages"][-1].text)
"""


def answer(request):
    match request.path:
        case "/v1/models":
            return {"data": [{"id": "gpt-4o"}]}
        case "/v1/embeddings":
            return {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1000}}
        case "/v1/responses/compact":
            return responses_reply(request.json, [{"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA"}])
        case "/v1/messages" if "thread" in request.json:
            return searching_model(request)
        case "/v1/responses" if "ledger" in str(request.json.get("tools")):
            return searching_model(request)
        case "/v1/responses":
            return saying(request, "0.25")
    if "tools" in request.json and request.json["messages"][-1]["role"] != "tool":
        call = {"name": "search", "arguments": json.dumps({"query": "happen"})}
        return chat_reply(request.json, None, tool_calls=[{"id": "call_1", "type": "function", "function": call}])
    return saying(request, "0.25")


def needs(module):
    return [pytest.mark.peer, pytest.mark.skipif(find_spec(module) is None, reason=f"{module} is not installed")]


@pytest.mark.parametrize(
    ("agent", "file", "source", "requests", "searches"),
    [
        ("agent.py:agent", "agent.py", OPENAI, 9, 0),
        ("agent.py:agent", "agent.py", TOOL_RUNNER, 2, 1),
        ("cmd:python agent.py", "agent.py", ANTHROPIC, 2, 0),
        ("agent.py:agent", "agent.py", PYDANTIC_AI, 2, 1),
        ("cmd:node agent.mjs", "agent.mjs", NODE, 1, 1),
        ("cmd:python agent.py", "agent.py", MCP, 0, 3),
        pytest.param("agent.py:agent", "agent.py", OPENAI_AGENTS, 2, 1, marks=needs("agents")),
        pytest.param("agent.py:agent", "agent.py", LANGCHAIN, 2, 1, marks=needs("langchain_openai")),
    ],
    ids=["openai", "tool-runner", "anthropic", "pydantic-ai", "node", "mcp", "openai-agents", "langchain"],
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
    assert (len(server.requests), made) == (requests, searches)
    answers = [request for request in server.requests if not request.path.endswith(("models", "embeddings"))]
    assert study.answers()["A"]["usage"]["output"] == 100 * len(answers)
    assert "cost" in study.answers()["A"]["usage"]
    assert not any(b"did happen" in request.raw for request in server.requests)

    server.stop()
    os.remove(file)
    os.remove("corpus.jsonl")
    assert study.reproduce("r", mount=mount).counts == {"matched": 1, "differed": 0, "diverged": 0}


@pytest.mark.peer
@pytest.mark.parametrize("key", [None, "its-own"])
def test_googles_client_is_told_the_compatible_endpoint(study, monkeypatch, key):
    pytest.importorskip("google.genai")
    monkeypatch.setenv("GEMINI_API_KEY", "made-up-for-a-test")
    asks = f"client = genai.Client(api_key={key!r})\n    client.models.generate_content(model='m', contents='x')"
    write("agent.py", f"from google import genai\ndef agent(brief):\n    {asks}")
    result = study.run("r", "agent.py:agent", sandbox=True, limit=1)
    assert any("generativelanguage.googleapis.com/v1beta/openai" in note for note in result.notes)
