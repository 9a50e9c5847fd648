"""What the commands do: the log and the rules, put to work."""
