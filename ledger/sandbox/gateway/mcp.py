"""The Model Context Protocol over HTTP, with no sessions. Each kind of lookup that a case is offered is one tool."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from ledger.evidence.kinds import Kinds, LookupKind

Json = dict[str, Any]
CallTool = Callable[[LookupKind[Any], Json], Json]  # takes a tool's arguments, and returns its result or an "error"
# A client of a later one that sends `initialize` falls back to the last.
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS_VERSION = "2026-07-28"  # it has no handshake, and each request names the version
_NEVER_CACHED = {"cacheScope": "private", "ttlMs": 0}
_UNSUPPORTED_VERSION = -32022
_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602
# Agents put these replies into their prompts. If a word changed, their runs would not reproduce.
_SERVER = {"name": "eval-ledger", "version": "1"}


class McpReply(NamedTuple):
    status: int  # of HTTP
    message: Json


def reply_to(message: Json, kinds: Kinds, call_tool: CallTool, *, may_be_stateless: bool) -> McpReply | None:
    """Return the reply to a JSON-RPC message, or None if the message is a notification."""
    if "id" not in message:
        return None
    envelope = {"jsonrpc": "2.0", "id": message["id"]}
    match message:
        case {"params": {"_meta": {"io.modelcontextprotocol/protocolVersion": version}}} if (
            may_be_stateless and version not in _VERSIONS
        ):
            reply = _stateless(message, version, kinds, call_tool)
            return reply._replace(message=envelope | reply.message)
    return McpReply(200, envelope | _result_or_error(message, kinds, call_tool))


def _stateless(message: Json, version: object, kinds: Kinds, call_tool: CallTool) -> McpReply:
    """In this revision a result says more about itself, and an error has a status of its own."""
    supported = [*_VERSIONS, _STATELESS_VERSION]
    if version != _STATELESS_VERSION:
        data = {"requested": version, "supported": supported}
        return McpReply(400, {"error": {"code": _UNSUPPORTED_VERSION, "message": "Use another version.", "data": data}})
    if message.get("method") == "server/discover":
        answer: Json = {"result": {"supportedVersions": supported, "capabilities": {"tools": {}}}}
    else:
        answer = _result_or_error(message, kinds, call_tool)
    if "error" in answer:
        return McpReply(404 if answer["error"]["code"] == _METHOD_NOT_FOUND else 400, answer)
    result = answer["result"] | {"resultType": "complete", "_meta": {"io.modelcontextprotocol/serverInfo": _SERVER}}
    if message["method"] in ("server/discover", "tools/list"):
        result |= _NEVER_CACHED
    return McpReply(200, {"result": result})


def _result_or_error(message: Json, kinds: Kinds, call_tool: CallTool) -> Json:
    tools = {kind.name: kind for kind in kinds}
    match message:
        case {"method": "initialize", "params": {"protocolVersion": asked}}:
            version = asked if asked in _VERSIONS else _VERSIONS[-1]
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": _SERVER}}
        case {"method": "ping"}:
            return {"result": {}}
        case {"method": "tools/list"}:
            return {"result": {"tools": [_tool(kind) for kind in kinds]}}
        case {"method": "tools/call", "params": {"name": str(name), "arguments": dict(arguments)}} if name in tools:
            found = call_tool(tools[name], arguments)
            content = [{"type": "text", "text": json.dumps(found, ensure_ascii=False)}]
            return {"result": {"content": content, "structuredContent": found, "isError": "error" in found}}
        case {"method": "tools/call"}:
            return {"error": {"code": _INVALID_PARAMS, "message": _usage(kinds)}}
    return {"error": {"code": _METHOD_NOT_FOUND, "message": "There is no such method."}}


def _tool(kind: LookupKind[Any]) -> Json:
    properties: Json = {kind.argument: {"type": "string", "description": kind.argument_description}}
    if kind.offers_a_choice:
        properties["source"] = {"type": "string", "enum": list(kind.sources), "description": kind.source_description}
    return {
        "name": kind.name,
        "description": kind.description,
        "inputSchema": {"type": "object", "properties": properties, "required": [kind.argument]},
    }


def _usage(kinds: Kinds) -> str:
    tools = "; ".join(f'"{kind.name}", which takes a "{kind.argument}"' for kind in kinds)
    return f"The one tool is {tools}." if len(kinds) == 1 else f"The tools are {tools}."
