"""Replies of a chat completions server that these tests share."""

from servers import chat

GOOD = chat({"probability": 0.7})


def rejection(message, status=400, **fields):
    return status, {"error": {"message": message, "type": "invalid_request_error", **fields}}
