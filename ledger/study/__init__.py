"""One module for each step of a study. Each joins the writer and the verifier to the edges that the step needs."""
