"""The Model Context Protocol over HTTP, with no sessions and one tool."""

import json
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")  # a client of a later one falls back to the last
_NO_SUCH_METHOD = -32601
_BAD_PARAMETERS = -32602
# Agents put these into their prompts. Were a word changed, their runs would not reproduce.
_SERVER = {"name": "eval-ledger", "version": "1"}
_TOOL = {
    "name": "search",
    "description": "Search an archive of the documents that were available by today.",
    "inputSchema": {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "A few keywords, or a question."}},
        "required": ["query"],
    },
}


def reply_to(message: Json, search: Callable[[Any], Json]) -> Json | None:
    """None for a notification. `search` takes a query, and returns "documents" or an "error"."""
    if "id" not in message:
        return None
    return {"jsonrpc": "2.0", "id": message["id"]} | _outcome(message, search)


def _outcome(message: Json, search: Callable[[Any], Json]) -> Json:
    match message:
        case {"method": "initialize", "params": {"protocolVersion": asked}}:
            version = asked if asked in _VERSIONS else _VERSIONS[-1]
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": _SERVER}}
        case {"method": "ping"}:
            return {"result": {}}
        case {"method": "tools/list"}:
            return {"result": {"tools": [_TOOL]}}
        case {"method": "tools/call", "params": {"name": "search", "arguments": dict(arguments)}}:
            found = search(arguments.get("query"))
            content = [{"type": "text", "text": json.dumps(found, ensure_ascii=False)}]
            return {"result": {"content": content, "structuredContent": found, "isError": "error" in found}}
        case {"method": "tools/call"}:
            return {"error": {"code": _BAD_PARAMETERS, "message": 'The one tool is "search", which takes a "query".'}}
    return {"error": {"code": _NO_SUCH_METHOD, "message": "There is no such method."}}
