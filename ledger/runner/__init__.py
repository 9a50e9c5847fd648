"""Running an agent: planning a run, asking, recording, budgets and training."""
