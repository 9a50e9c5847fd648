"""What the errors of OpenAI's chat completions mean, and those of the servers that imitate it."""

import re
from contextlib import suppress
from typing import Any

from ledger.providers.errors import KEY_REFUSED, OUT_OF_CREDIT, ServerError, Service, Treatment

_ABOUT_THE_FORMAT = re.compile(
    r"response.?(format|mime)|schema|json.?(object|mode)|structured.?output|grammar|guided|requested parameters"
    r"|\b(minimum|maximum)\b(?! (context|length|number|of|token|size|allowed))|maxLength|maxItems",
    re.IGNORECASE,
)


def first_choice(reply: dict[str, Any]) -> dict[str, Any]:
    match reply.get("choices"):
        case [dict(choice), *_]:
            return choice
    return {}


def refuses_the_format(error: ServerError) -> bool:
    """No code says so, and every server has its own words. A gateway quotes its provider's deep in the body."""
    return error.status in (400, 404, 422, 500) and _ABOUT_THE_FORMAT.search(error.body) is not None


class ChatService(Service):
    def error_in(self, body: Any) -> object:
        if isinstance(body, list) and body:  # Gemini wraps its error in a list
            body = body[0]
        if not isinstance(body, dict):
            return None
        # A gateway that fails after it has begun to answer puts the error inside the choice.
        choice = first_choice(body)
        return body.get("error") or choice.get("error") or choice.get("finish_reason") == "error"

    def is_usable(self, reply: dict[str, Any]) -> bool:
        """A reply with no choices is a proxy's passing fault."""
        return not self.error_in(reply) and bool(first_choice(reply))

    def wait_asked_in(self, error: object) -> float | None:
        """Gemini gives it in the body, as "34s"."""
        details = error.get("details") if isinstance(error, dict) else None
        for detail in details if isinstance(details, list) else []:
            with suppress(TypeError, KeyError, ValueError):
                return max(0.0, float(str(detail["retryDelay"]).removesuffix("s")))
        return None

    def treatment(self, error: ServerError) -> Treatment:
        if error.status == 400:
            said = error.said.lower()
            if error.code in ("content_filter", "content_policy_violation", "invalid_prompt"):
                return Treatment(cause="refusal")
            if "credit balance is too low" in said:  # Claude
                return OUT_OF_CREDIT
            if "API_KEY_INVALID" in error.body or re.search(r"api key (not valid|expired)|valid api key", said):
                return KEY_REFUSED  # Gemini
        return super().treatment(error)
