"""Deferred tasks, and what ends their waits."""
