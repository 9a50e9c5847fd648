"""Server-sent events, in which a model's reply is streamed."""

import json
import re
from contextlib import suppress
from typing import Any

_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)


def is_a_stream(text: str) -> bool:
    return _DATA.search(text) is not None  # JSON has no bare line that begins so


def events_in(text: str) -> list[dict[str, Any]]:
    """Those that are JSON objects."""
    events = []
    for data in _DATA.findall(text):
        with suppress(ValueError, RecursionError):
            events.append(json.loads(data))
    return [event for event in events if isinstance(event, dict)]
