from typing import Any

from ledger.agents.chat import Chat as ChatRequests  # MOVED
from ledger.agents.chat import Completion as Completion  # MOVED
from ledger.agents.chat import LiveChat
from ledger.agents.chat import RecordedChat as RecordedChat  # MOVED

__all__ = ["ChatCompletions", "ChatRequests", "Completion", "RecordedChat"]


# MOVED: agents/model.py is to call LiveChat itself. Then delete this file.
def ChatCompletions(model: str, config: dict[str, Any], options: Any, timeout: float, stop: Any) -> LiveChat:
    retries, rate = options.checked_retries(), options.checked_rate()
    return LiveChat(model, config, base_url=options.base_url, timeout=timeout, retries=retries, rate=rate, stop=stop)
