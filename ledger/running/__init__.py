"""What an agent and a source are, and the work of asking them: fetching, running and training."""
