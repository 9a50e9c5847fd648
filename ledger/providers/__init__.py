"""Talking to outside services. `apis/` has one module for each model API, and the other modules are shared."""
