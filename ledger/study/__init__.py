"""One module for each step of a study. Each takes its command's settings, and joins the parts that it needs."""
