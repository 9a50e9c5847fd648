"""The gateway of one case: its URLs, its keys, and the routing of its requests.

A lookup is a POST of JSON to the address in its variable, which is set only if the run has a source of that kind. A
request may also name its "source". The tools at AGENT_MCP_URL take and give the same JSON.

    AGENT_SEARCH_URL   {"query": "rain", "k": 3}   {"documents": [DOCUMENT, ...]}       "k" is optional
    AGENT_SERIES_URL   {"name": "US"}              {"points": [["2025-01-04", 17721.0], ...], "names": []}
                       {} or {"name": "*"}         {"points": [], "names": ["US", ...]}
    AGENT_PAGE_URL     {"title": "Seattle"}        {"page": DOCUMENT} or {"page": null}

A DOCUMENT is {id, text, indexed_at, title, url}. An error is {"error": {code, message}}, with the status that
`RECOVERABLE_ERRORS` gives it.
"""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import orjson

from ledger.agents.base import Failure
from ledger.agents.briefs import Brief, look_up
from ledger.agents.lookups import RECOVERABLE_ERRORS, is_recoverable
from ledger.evidence.kinds import SEARCH, Kinds, Lookup, LookupKind, LookupResult
from ledger.kernel import formats, jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import LedgerError
from ledger.providers import apis, others
from ledger.providers.apis.base import Endpoint
from ledger.providers.apis.responses import Responses
from ledger.providers.exchanges import RecordedExchange, request_text
from ledger.providers.matching import request_key
from ledger.providers.sse import EVENT_STREAM, is_stream
from ledger.sandbox.gateway import mcp
from ledger.sandbox.gateway.server import JSON, HttpReply, HttpRequest

Json = dict[str, Any]
ERROR_PREFIX = "eval-ledger's gateway: "
_MAX_PATH_LENGTH = 200  # a longer path is truncated in the record


class CaseEnded(Exception):
    """The case cannot go on. Its process is killed and not told, so that it cannot answer with a guess instead."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


@dataclass(frozen=True)
class ModelCall:
    number: int  # from 1, in order of arrival
    path: str
    request: Json | None  # None unless it has the endpoint's method, and for a POST a JSON object within the limits
    text: str  # `request`, as it is recorded
    http: HttpRequest

    @cached_property
    def key(self) -> bytes:
        """It is the same for calls that one reply could answer."""
        return request_key(self.path, self.text)


class ModelCalls(Protocol):
    def answer(self, call: ModelCall) -> RecordedExchange:
        """Forward or replay a call. Raise CaseEnded if the case cannot go on."""


class CaseGateway:
    """Routes one case's HTTP requests: lookups to its brief, and everything else to `calls`."""

    def __init__(self, brief: Brief, kinds: Kinds, calls: ModelCalls, token: str, format: int) -> None:
        """`kinds` are the kinds of lookup that get an endpoint and an MCP tool.

        It answers as the gateway of that format did, since an agent may put any word of an answer into a request.
        """
        self._is_todays = format >= formats.TODAYS_GATEWAY
        self.ended_by: BaseException | None = None
        self._brief = brief
        self._kinds = kinds
        self._calls = calls
        self._keys = {server: f"{server.key_prefix}case-{token}" for server in apis.SERVERS}
        # A lookup needs no key, so the token in its path is the secret.
        self._lookup_paths = {f"/{token}/{kind.name}": kind for kind in kinds}
        self._mcp_path = f"/{token}/mcp" if kinds else None
        self._lock = threading.Lock()
        self._call_count = 0

    def variables(self, url: str) -> dict[str, str]:
        """Return the environment variables for a process that reaches the gateway at `url`."""
        variables: dict[str, str] = {}
        for server, key in self._keys.items():
            variables |= server.client_variables(url, key)
        if self._is_todays:
            variables |= others.client_variables(url)
        for path, kind in self._lookup_paths.items():
            variables[kind.url_variable] = url + path
        if self._mcp_path is not None:
            variables["AGENT_MCP_URL"] = url + self._mcp_path
        return variables

    def handle(self, request: HttpRequest, kill: Callable[[], None]) -> HttpReply | None:
        try:
            return self._route(request)
        except BaseException as error:
            self.end(error, kill)
            return None

    def end(self, error: BaseException, kill: Callable[[], None]) -> None:
        """Kill the case's process, and keep the error so that the case's own thread can raise it."""
        stops_the_run = isinstance(error, CaseEnded) and error.failure.stop is not None
        if self.ended_by is None or stops_the_run:  # such as a browsed reply that was still in flight
            self.ended_by = error
        kill()

    def _route(self, request: HttpRequest) -> HttpReply | None:
        path = request.path.rstrip("/")
        if path == self._mcp_path or path in self._lookup_paths:
            if request.method != "POST":
                return HttpReply(405, error_body(Code.BAD_INPUT, "send a POST.").encode())
            if path == self._mcp_path:
                return self._serve_mcp(request)
            return self._serve_lookup(self._lookup_paths[path], request)
        if not path.startswith("/v1/"):  # some libraries assume that every base URL ends in /v1
            path = f"/v1{path}"
        return self._serve_model_call(path[:_MAX_PATH_LENGTH], request)

    def _serve_model_call(self, path: str, request: HttpRequest) -> HttpReply:
        if not self._has_key(request):
            if self._is_todays and forwarded_to(path, request) is None:
                return HttpReply(404, error_body(Code.BAD_INPUT, not_forwarded(request)).encode())
            problem = "send this case's key, which is in OPENAI_API_KEY or ANTHROPIC_API_KEY."
            return HttpReply(401, error_body(Code.BAD_KEY, problem).encode())
        if self._is_todays and "upgrade" in request.headers and request.method == "GET" and path == Responses.path:
            # Codex CLI tries a WebSocket first. This status makes it use a POST at once.
            return HttpReply(426, error_body(Code.BAD_INPUT, "send a POST.").encode())

        with self._lock:
            self._call_count += 1
            number = self._call_count
        endpoint = apis.endpoint_for(path)
        if self._is_todays and endpoint is not None and endpoint.method == "GET":
            body = endpoint.request_in(request.query) if request.method == "GET" else None
        else:
            body = _json_body(request)
        exchange = self._calls.answer(ModelCall(number, path, body, request_text(body), request))
        reply = _reply_from(exchange)._replace(is_held_back=exchange.unheard)
        begun_as = request.client.begun_as
        if begun_as is not None and not exchange.unheard and (reply.status, reply.content_type) != (200, begun_as):
            problem = (
                f"the provider's reply (HTTP {exchange.status}) came after the gateway had begun to send a good one"
            )
            raise CaseEnded(Failure("service", f"{problem}: {exchange.response!s:.300}"))
        return reply

    def _has_key(self, request: HttpRequest) -> bool:
        given = [request.headers.get("authorization", "").rpartition(" ")[2], request.headers.get("x-api-key", "")]
        keys = self._keys.values()
        return any(secrets.compare_digest(word.encode(), key.encode()) for word in given for key in keys)

    def _serve_lookup(self, kind: LookupKind[Any], request: HttpRequest) -> HttpReply:
        found = self._look_up(kind, _json_body(request) or {})
        status = RECOVERABLE_ERRORS[found["error"]["code"]] if "error" in found else 200
        return HttpReply(status, orjson.dumps(found))

    def _serve_mcp(self, request: HttpRequest) -> HttpReply:
        message = _json_body(request)
        if message is None:
            return HttpReply(400, error_body(Code.BAD_INPUT, "send one JSON-RPC message.").encode())
        reply = mcp.reply_to(message, self._kinds, self._look_up, may_be_stateless=self._is_todays)
        return HttpReply(202) if reply is None else HttpReply(reply.status, orjson.dumps(reply.message))

    def _look_up(self, kind: LookupKind[Any], arguments: Json) -> Json:
        """Return the result as JSON, or else an "error" that the agent can go on after."""
        query: Any = arguments.get(kind.argument)  # the brief checks these
        if arguments.keys() <= {"source"}:
            query = kind.default_query
        lookup = Lookup(kind, query)
        if self._is_todays:
            lookup = Lookup(kind, query, arguments.get("source"), arguments.get("k") if kind == SEARCH else None)
        try:
            result: LookupResult = look_up(self._brief, lookup)
        except LedgerError as error:
            if not is_recoverable(error):
                raise CaseEnded(Failure("interrupted", str(error))) from None
            return {"error": {"code": error.code, "message": error.message}}
        return result.model_dump(mode="json")


def _json_body(request: HttpRequest) -> Json | None:
    if request.method == "POST" and request.body is not None:
        with suppress(ValueError):
            if isinstance(found := jsontext.loads(request.body, jsontext.MAX_INNER_DEPTH), dict):
                return found
    return None


def forwarded_to(path: str, request: HttpRequest) -> Endpoint | None:
    """Return the endpoint at this path, if it takes the request's method."""
    endpoint = apis.endpoint_for(path)
    return endpoint if endpoint is not None and endpoint.method == request.method else None


def not_forwarded(request: HttpRequest) -> str:
    known = ", ".join(f"{endpoint.method} {endpoint.path}" for endpoint in apis.ENDPOINTS)
    return f"{request.method:.10} {request.path:.{_MAX_PATH_LENGTH}} is not forwarded, only {known}. {others.ADVICE}"


def error_body(code: Code, problem: str) -> str:
    """Return an error as JSON, in a shape that both providers' SDKs can read."""
    error = {"type": "invalid_request_error", "code": code.value, "message": ERROR_PREFIX + problem}
    return request_text({"type": "error", "error": error})


def _reply_from(exchange: RecordedExchange) -> HttpReply:
    """Build the agent's reply from the record alone, so that a reproduction gives it the same reply."""
    if exchange.status is None or exchange.response is None or (exchange.result == "failed" and exchange.status < 400):
        return HttpReply(502, error_body(Code.NO_SERVICE, "the provider gave no whole reply.").encode())
    content_type = EVENT_STREAM if is_stream(exchange.response) else JSON
    return HttpReply(exchange.status, exchange.response.encode(), content_type)
