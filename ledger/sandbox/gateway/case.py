"""The gateway of one case: its addresses, its keys, and what each request is handed to."""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import orjson

from ledger.agents.base import Failure
from ledger.agents.briefs import Brief
from ledger.evidence.lookups import is_about_one_search
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import LedgerError
from ledger.providers.exchanges import RecordedExchange, request_text
from ledger.providers.sse import is_a_stream
from ledger.sandbox.gateway import mcp
from ledger.sandbox.gateway.server import HttpReply, HttpRequest

Json = dict[str, Any]
_SEARCH_STATUSES: dict[str, int] = {Code.BAD_INPUT: 400, Code.SEARCH_LIMIT: 403, Code.SEARCH_FAILED: 502}
_LONGEST_PATH = 200  # that is recorded


class CaseEnded(Exception):
    """The case cannot go on. Its process is killed and not told, so that it cannot answer with a guess instead."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class ModelCall(NamedTuple):
    number: int  # from 1, in the order in which they came
    path: str
    request: Json | None  # None if it is no POST of a JSON object within the limits
    text: str  # of the request
    http: HttpRequest


class ModelCalls(Protocol):
    def answer(self, call: ModelCall) -> RecordedExchange:
        """Raises CaseEnded."""


class CaseGateway:
    def __init__(self, brief: Brief, calls: ModelCalls, token: str, *, can_search: bool) -> None:
        self.ended_by: BaseException | None = None
        self._brief = brief
        self._calls = calls
        self._can_search = can_search
        self._openai_key = f"sk-case-{token}"
        self._anthropic_key = f"sk-ant-case-{token}"
        self._folder = f"/{token}"  # a search needs no key, so its address is the secret
        self._lock = threading.Lock()
        self._calls_so_far = 0

    def variables(self, url: str) -> dict[str, str]:
        """For a process that finds the gateway at `url`."""
        variables = {
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_BASE": f"{url}/v1",  # its older name, which some frameworks read
            "OPENAI_API_KEY": self._openai_key,
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": self._anthropic_key,
        }
        if self._can_search:
            variables["AGENT_SEARCH_URL"] = f"{url}{self._folder}/search"
            variables["AGENT_MCP_URL"] = f"{url}{self._folder}/mcp"
        return variables

    def handle(self, request: HttpRequest, kill: Callable[[], None]) -> HttpReply | None:
        try:
            return self._route(request)
        except BaseException as error:
            self.end(error, kill)
            return None

    def end(self, error: BaseException, kill: Callable[[], None]) -> None:
        """The error is raised again on the case's own thread."""
        stops_the_run = isinstance(error, CaseEnded) and error.failure.stop is not None
        if self.ended_by is None or stops_the_run:  # such as a browsed reply that was still under way
            self.ended_by = error
        kill()

    def _route(self, request: HttpRequest) -> HttpReply | None:
        path = request.path.rstrip("/")
        if self._can_search and path in (f"{self._folder}/search", f"{self._folder}/mcp"):
            if request.method != "POST":
                return HttpReply(405, error_body(Code.BAD_INPUT, "send a POST.").encode())
            return self._mcp(request) if path.endswith("/mcp") else self._plain_search(request)
        if not self._has_a_key(request):
            problem = "send this case's key, which is in OPENAI_API_KEY or ANTHROPIC_API_KEY."
            return HttpReply(401, error_body(Code.BAD_KEY, problem).encode())

        with self._lock:
            self._calls_so_far += 1
            number = self._calls_so_far
        if not path.startswith("/v1/"):  # some libraries take it that every base address ends in /v1
            path = f"/v1{path}"
        body = _object_in(request)
        exchange = self._calls.answer(ModelCall(number, path[:_LONGEST_PATH], body, request_text(body), request))
        return _reply_from(exchange)._replace(is_held_back=exchange.unheard)

    def _has_a_key(self, request: HttpRequest) -> bool:
        given = [request.headers.get("authorization", "").rpartition(" ")[2], request.headers.get("x-api-key", "")]
        keys = (self._openai_key, self._anthropic_key)
        return any(secrets.compare_digest(word.encode(), key.encode()) for word in given for key in keys)

    def _plain_search(self, request: HttpRequest) -> HttpReply:
        found = self._search((_object_in(request) or {}).get("query"))
        return HttpReply(_SEARCH_STATUSES[found["error"]["code"]] if "error" in found else 200, orjson.dumps(found))

    def _mcp(self, request: HttpRequest) -> HttpReply:
        message = _object_in(request)
        if message is None:
            return HttpReply(400, error_body(Code.BAD_INPUT, "send one JSON-RPC message.").encode())
        reply = mcp.reply_to(message, self._search)
        return HttpReply(202) if reply is None else HttpReply(200, orjson.dumps(reply))

    def _search(self, query: Any) -> Json:
        try:
            return {"documents": [document.model_dump(mode="json") for document in self._brief.search(query)]}
        except LedgerError as error:
            if not is_about_one_search(error):
                raise CaseEnded(Failure("interrupted", str(error))) from None
            return {"error": {"code": error.code, "message": error.message}}


def _object_in(request: HttpRequest) -> Json | None:
    if request.method == "POST" and request.body is not None:
        with suppress(ValueError):
            if isinstance(found := jsontext.loads(request.body, jsontext.MAX_INNER_DEPTH), dict):
                return found
    return None


def error_body(code: Code, problem: str) -> str:
    """In a shape that the SDKs of both providers read."""
    error = {"type": "invalid_request_error", "code": code.value, "message": f"eval-ledger's gateway: {problem}"}
    return request_text({"type": "error", "error": error})


def _reply_from(exchange: RecordedExchange) -> HttpReply:
    """What the agent gets depends on the record alone, so that it gets the same when it is run again."""
    if exchange.status is None or exchange.response is None or (exchange.result == "failed" and exchange.status < 400):
        return HttpReply(502, error_body(Code.NO_SERVICE, "the provider gave no whole reply.").encode())
    content_type = "text/event-stream" if is_a_stream(exchange.response) else "application/json"
    return HttpReply(exchange.status, exchange.response.encode(), content_type)
