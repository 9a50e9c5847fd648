"""One reader for cases, outcomes, predictions and corpora, however they were saved."""
