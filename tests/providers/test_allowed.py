"""What a request to each model API may hold, for the gateway to forward it."""

from ledger.providers.apis import BY_PATH
from ledger.providers.apis.allowed import NotAllowed

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"


def user(*content):
    return [{"role": "user", "content": list(content)}]


PICTURE = "data:image/png;base64,AAAA"
REFUSED = [
    (CHAT, {"web_search_options": {}}),
    (CHAT, {"model": "gpt-4o-search-preview"}),
    (CHAT, {"model": "openai/gpt-4o:online"}),
    (CHAT, {"plugins": [{"id": "web"}]}),
    (CHAT, {"model": "grok-3-deepsearch"}),
    (CHAT, {"tools": [{"type": "function", "googleSearch": {}}]}),
    (MESSAGES, {"tools": [{"googleSearch": {}}]}),
    (RESPONSES, {"tool_choice": {"type": "web_search_preview"}}),
    (RESPONSES, {"tool_choice": {"type": "allowed_tools", "tools": [{"type": "mcp"}]}}),
    (RESPONSES, {"instructions": [{"type": "item_reference", "id": "msg_1"}]}),
    (RESPONSES, {"input": [{"type": "function_call", "id": "fc_1"}]}),
    (CHAT, {"messages": [{"role": "user", "images": ["https://example.org/a.png"]}]}),
    (CHAT, {"messages": user({"type": "text", "text": "x", "image_url": "https://example.org/a.png"})}),
    (CHAT, {"messages": user({"type": "input_audio", "input_audio": {"data": "https://example.org/a.wav"}})}),
    (
        MESSAGES,
        {"messages": user({"type": "search_result", "content": [{"type": "image", "source": {"type": "url"}}]})},
    ),
    (CHAT, {"an_option_of_next_year": True}),
    (CHAT, {"tools": [{"type": "web_search"}]}),
    (CHAT, {"tools": {"type": "web_search"}}),
    (CHAT, {"messages": user({"type": "image_url", "image_url": {"url": "https://example.org/a.png"}})}),
    (CHAT, {"messages": user({"type": "image_url", "image_url": "https://example.org/a.png"})}),
    (CHAT, {"messages": user({"type": "file", "file": {"file_data": "https://example.org/a.pdf"}})}),
    (CHAT, {"messages": user({"type": "file", "file": {"file_id": "file-1"}})}),
    (CHAT, {"messages": user({"type": "video_url", "video_url": {"url": "https://example.org"}})}),
    (CHAT, {"messages": [{"role": "assistant", "audio": {"id": "audio_1"}}]}),
    *[(RESPONSES, {"tools": [{"type": name}]}) for name in ("web_search_2027", "mcp", "code_interpreter", "clock")],
    (RESPONSES, {"tools": [{"type": "namespace", "tools": [{"type": "file_search"}]}]}),
    (RESPONSES, {"input": [{"type": "additional_tools", "role": "developer", "tools": [{"type": "web_search"}]}]}),
    (RESPONSES, {"input": [{"type": "configuration_update", "tools": [{"type": "web_search"}]}]}),
    *[(RESPONSES, {name: "x"}) for name in ("previous_response_id", "conversation", "prompt", "background")],
    (RESPONSES, {"input": [{"id": "msg_1"}]}),
    (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1", "content": "x"}]}),
    (RESPONSES, {"input": [{"type": "reasoning", "id": "rs_elsewhere", "summary": []}]}),
    (RESPONSES, {"input": user({"type": "input_file", "file_url": "https://example.org/a.pdf"})}),
    (RESPONSES, {"input": [{"type": "function_call_output", "output": [{"type": "input_image", "file_id": "f"}]}]}),
    *[(MESSAGES, {"tools": [{"type": name}]}) for name in ("web_fetch_20260318", "advisor_20260301", "mcp_toolset")],
    *[(MESSAGES, {name: [{}]}) for name in ("mcp_servers", "container", "fallbacks", "thread")],
    (MESSAGES, {"messages": user({"type": "image", "source": {"type": "url", "url": "https://example.org"}})}),
    (
        MESSAGES,
        {"messages": user({"type": "tool_result", "content": [{"type": "document", "source": {"type": "file"}}]})},
    ),
    (MESSAGES, {"messages": user({"type": "tool_addition", "tool": {}})}),
]
ALLOWED = [
    (CHAT, {"tools": [{"type": "function", "function": {"name": "web_search", "parameters": {"file_id": "x"}}}]}),
    (CHAT, {"messages": user({"type": "text", "text": "See https://example.org"}), "web_search_options": None}),
    (CHAT, {"messages": user({"type": "image_url", "image_url": {"url": PICTURE, "detail": "low"}})}),
    (CHAT, {"messages": [{"role": "assistant", "content": None, "audio": None}], "enable_search": False, "min_p": 0}),
    (
        RESPONSES,
        {"input": "Hello", "background": False, "tools": [{"type": "namespace", "tools": [{"type": "custom"}]}]},
    ),
    (RESPONSES, {"input": [{"type": "reasoning", "id": "rs_own"}, {"type": "function_call_output", "output": "1"}]}),
    (RESPONSES, {"input": [{"type": "item_reference", "id": "rs_own"}]}),
    (RESPONSES, {"input": [{"type": "reasoning", "id": "rs_2", "encrypted_content": "x"}]}),
    (MESSAGES, {"tools": [{"name": "search"}, {"type": "bash_20250124"}], "system": [{"type": "text", "text": "x"}]}),
    (MESSAGES, {"messages": user({"type": "document", "source": {"type": "base64", "data": "AAAA"}})}),
]


def test_only_what_is_known_to_stay_off_the_live_web_is_allowed():
    def is_allowed(path, request):
        try:
            BY_PATH[path].check(request, {"rs_own"})
        except NotAllowed:
            return False
        return True

    assert [each for each in REFUSED if is_allowed(*each)] == []
    assert [each for each in ALLOWED if not is_allowed(*each)] == []
