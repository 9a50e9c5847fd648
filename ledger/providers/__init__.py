"""HTTP, and each model API's requests, streams, errors and usage."""
