"""Which of a case's calls the gateway refuses. A reproduction works that out again, and takes no refusal on trust."""

from typing import Any, NamedTuple

from ledger.kernel.codes import Code
from ledger.providers import apis
from ledger.providers.apis.allowed import NotAllowed
from ledger.providers.exchanges import MAX_REQUEST, RecordedExchange
from ledger.sandbox.gateway.case import ModelCall, error_body


class Refusal(NamedTuple):
    code: Code
    problem: str

    def of(self, call: ModelCall) -> RecordedExchange:
        """Return the exchange in which the call gets this refusal."""
        body = error_body(self.code, self.problem)
        return RecordedExchange(path=call.path, request=call.text, status=400, response=body, result="refused")


class Guard:
    """Checks the calls of one attempt at one case."""

    def __init__(self, max_calls: int | None) -> None:
        self._max_calls = max_calls
        self._stored_ids: set[str] = set()

    def refusal(self, call: ModelCall) -> Refusal | None:
        """Return why the call is refused, or None if it may be forwarded."""
        if call.path not in apis.BY_PATH:
            return Refusal(Code.BAD_INPUT, f"{call.path} is not forwarded, only {', '.join(apis.BY_PATH)}.")
        if call.request is None:
            return Refusal(Code.BAD_INPUT, f"POST a JSON object of up to {MAX_REQUEST >> 20} MiB.")
        if self._max_calls is not None and call.number > self._max_calls:
            return Refusal(Code.CALL_LIMIT, f"this case has used its calls (--max-calls {self._max_calls}).")
        try:
            apis.BY_PATH[call.path].check(call.request, self._stored_ids)
        except NotAllowed as error:
            advice = "Drop it. To search as of the cutoff, use a tool of your own that calls brief.search or its URL."
            return Refusal(Code.LIVE_WEB, f"{error}. {advice}")
        return None

    def note(self, reply: dict[str, Any]) -> None:
        """Remember the ids in a recorded reply, so that a later request may refer to them."""
        self._stored_ids.update(apis.stored_ids(reply))
