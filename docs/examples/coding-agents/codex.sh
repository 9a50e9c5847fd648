# Codex CLI as an agent; tried with 0.177.4. It needs Node, in /usr or in a mount.
# Its own sandbox cannot start inside ours, so use this only with --sandbox.
# The brief comes on stdin, and the last line printed is the answer.
export CODEX_API_KEY="$OPENAI_API_KEY"
codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -m gpt-5.5 \
  -c "openai_base_url=$OPENAI_BASE_URL" -c "mcp_servers.ledger.url=$AGENT_MCP_URL" \
  -c web_search=disabled -c analytics.enabled=false -c check_for_update_on_startup=false \
  "Search, and forecast this. End with a line that has only the probability."
