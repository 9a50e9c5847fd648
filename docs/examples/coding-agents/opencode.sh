# OpenCode as an agent; tried with 1.19.5.
# The brief comes on stdin, and the last line printed is the answer.
export OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_SHARE=1
export OPENCODE_CONFIG_CONTENT='{"mcp": {"ledger": {"type": "remote", "url": "'"$AGENT_MCP_URL"'"}}}'
opencode run --pure -m openai/gpt-5.4 "Search, and forecast this. End with a line that has only the probability."
