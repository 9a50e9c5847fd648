"""Which of a case's calls the gateway refuses, in a run and again in its reproduction."""

from collections.abc import Sequence
from typing import NamedTuple

from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.providers.apis import state
from ledger.providers.apis.allowed import Checker, ForeignState, NotAllowed
from ledger.providers.exchanges import MAX_REQUEST, RecordedExchange
from ledger.sandbox.gateway.case import ModelCall, error_body, forwarded_to, not_forwarded


class Refusal(NamedTuple):
    code: Code
    problem: str

    def of(self, call: ModelCall) -> RecordedExchange:
        """Return the exchange in which the call gets this refusal."""
        body = error_body(self.code, self.problem)
        return RecordedExchange(path=call.path, request=call.text, status=400, response=body, result="refused")


class CallRules(NamedTuple):
    """What a run pins of its gateway."""

    max_calls: int | None  # which also counts those that are refused, or are answered from the record
    allowed_fields: Sequence[str]
    allowed_models: Sequence[str] = ()  # with none, any

    def pins(self) -> dict[str, object]:
        pins: dict[str, object] = {"max_calls": self.max_calls}
        if self.allowed_fields:  # else they stay as an earlier release wrote them
            pins["allowed_fields"] = sorted(set(self.allowed_fields))
        if self.allowed_models:
            pins["allowed_models"] = sorted(set(self.allowed_models))
        return pins


class Guard:
    """Checks the calls of one attempt at one case."""

    def __init__(self, rules: CallRules, format: int = formats.NEWEST) -> None:
        self._max_calls = rules.max_calls
        self._models = sorted(set(rules.allowed_models))
        self._own_state: set[str] = set()
        self._checker = Checker(
            own_state=self._own_state,
            allowed_fields=rules.allowed_fields,
            checks_opaque_values=format >= formats.TODAYS_GATEWAY,
        )

    def refusal(self, call: ModelCall) -> Refusal | None:
        """Return why the call is refused, or None if it may be forwarded."""
        endpoint = forwarded_to(call.path, call.http)
        if endpoint is None:
            return Refusal(Code.BAD_INPUT, not_forwarded(call.http))
        if call.request is None:
            return Refusal(Code.BAD_INPUT, f"POST a JSON object of up to {MAX_REQUEST >> 20} MiB.")
        if self._max_calls is not None and call.number > self._max_calls:
            return Refusal(Code.CALL_LIMIT, f"this case has used its calls (--max-calls {self._max_calls}).")
        if self._models and endpoint.method == "POST" and call.request.get("model") not in self._models:
            asked = f'the model "{call.request.get("model")!s:.100}" is not allowed'
            return Refusal(Code.BAD_INPUT, f"{asked}, only {', '.join(self._models)} (--allow-model).")
        try:
            endpoint.check(call.request, self._checker)
        except NotAllowed as error:
            return Refusal(Code.LIVE_WEB, f"{error}. {_advice_on(error, call)}")
        return None

    def note(self, exchange: RecordedExchange) -> None:
        """Remember the state in a reply that the agent gets, so that a later request may send it back."""
        self._own_state.update(state.handed_out(exchange.response or "", exchange.request))


def _advice_on(error: NotAllowed, call: ModelCall) -> str:
    if isinstance(error, ForeignState):
        return "Send back only what this case's own replies held."
    if error.field is not None:
        return (
            f"If you know that it is harmless, start a new run with --allow-field {error.field:.60}, "
            "after `ledger close NAME --abandon` for this one."
        )
    if call.http.is_from_codex and "web_search" in str(error):
        return "Pass Codex CLI -c web_search=disabled. To search as of the cutoff, give it the server at AGENT_MCP_URL."
    return "Drop it. To search as of the cutoff, use a tool of your own that calls brief.search or its URL."
