"""Timetables and assets: when a DAG should run. The present time is always an input."""
