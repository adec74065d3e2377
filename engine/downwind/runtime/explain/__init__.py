"""Answers "why is this not running?". Each subject gets one Finding, which names those behind it."""
