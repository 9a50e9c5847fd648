"""The model providers beside OpenAI: how to know their keys, and how to call them through OpenAI's API."""

import re

# The words by which their clients' variables are known, as in GEMINI_API_KEY.
_NAMES = """
    ai21 ai_gateway aiml anyscale ark avian azure_ai azure_api baseten bedrock cerebras claude cloudflare_api co codex
    cohere dashscope databricks deepinfra deepseek fireworks friendli gemini genai google groq hf hugging_face
    huggingface huggingfacehub hyperbolic kimi litellm llama llm minimax mistral moonshot nebius novita nvidia ollama
    opencode openrouter perplexity perplexityai portkey pplx qwen replicate sambanova siliconflow together togetherai
    vertex vertexai voyage watsonx xai zai zhipu zhipuai
""".split()
_NAME = re.compile(rf"(?<![a-z0-9])({'|'.join(_NAMES)})(?![a-z0-9])", re.IGNORECASE)
_KEY_VARIABLE = re.compile(r"KEY|(?<![A-Z])TOKEN(?!S|IZER)|CREDENTIALS", re.IGNORECASE)
_KEY_IN_AN_ERROR = re.compile(r"api.?key", re.IGNORECASE)

_CLAUDE = "https://api.anthropic.com/v1"
_GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
COMPATIBLE_URLS = {
    "anthropic": _CLAUDE,
    "claude": _CLAUDE,
    "gemini": _GEMINI,
    "google": _GEMINI,
    "ollama": "http://localhost:11434/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
ADVICE = (
    "For another provider, use OpenAI's client, and set your OPENAI_BASE_URL to the provider's compatible endpoint. "
    f"Gemini's is {_GEMINI}"
)


def client_variables(url: str) -> dict[str, str]:
    """Point Gemini's client at the gateway, where it gets the advice, and not at a server that nothing records."""
    return {"GOOGLE_GEMINI_BASE_URL": url}


def is_key_variable(name: str) -> bool:
    """This goes by a list of names, so a rare provider's key may still reach an agent."""
    return _NAME.search(name) is not None and _KEY_VARIABLE.search(name) is not None


def misses_a_key(error: str) -> bool:
    """Return whether an agent's error seems to come from the client of such a provider, which has no key."""
    return _NAME.search(error) is not None and _KEY_IN_AN_ERROR.search(error) is not None
