"""The Model Context Protocol over HTTP, with no sessions. Each kind of lookup that a case is offered is one tool."""

import json
from collections.abc import Callable
from typing import Any

from ledger.evidence.kinds import Kinds, LookupKind

Json = dict[str, Any]
CallTool = Callable[[LookupKind[Any], Json], Json]  # takes a tool's arguments, and returns its result or an "error"
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")  # a client of a later one falls back to the last
_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602
# Agents put these replies into their prompts. If a word changed, their runs would not reproduce.
_SERVER = {"name": "eval-ledger", "version": "1"}


def reply_to(message: Json, kinds: Kinds, call_tool: CallTool) -> Json | None:
    """Return the reply to a JSON-RPC message, or None if the message is a notification."""
    if "id" not in message:
        return None
    return {"jsonrpc": "2.0", "id": message["id"]} | _result_or_error(message, kinds, call_tool)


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
    return {
        "name": kind.name,
        "description": kind.description,
        "inputSchema": {
            "type": "object",
            "properties": {kind.argument: {"type": "string", "description": kind.argument_description}},
            "required": [kind.argument],
        },
    }


def _usage(kinds: Kinds) -> str:
    tools = "; ".join(f'"{kind.name}", which takes a "{kind.argument}"' for kind in kinds)
    return f"The one tool is {tools}." if len(kinds) == 1 else f"The tools are {tools}."
