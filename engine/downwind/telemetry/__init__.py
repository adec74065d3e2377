"""Metrics and their recent history, the engine's events, and the masking of secrets."""
