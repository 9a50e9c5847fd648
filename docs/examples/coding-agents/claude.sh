# Claude Code as an agent; tried with 2.1.358.
# The brief comes on stdin, and the last line printed is the answer.
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1  # no telemetry, and no updates
claude -p "Search, and forecast this. End with a line that has only the probability." \
  --allowedTools mcp__ledger__search --disallowedTools WebSearch WebFetch \
  --mcp-config '{"mcpServers": {"ledger": {"type": "http", "url": "'"$AGENT_MCP_URL"'"}}}'
