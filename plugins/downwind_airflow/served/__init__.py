"""Airflow's helpers and constants that the engine has no counterpart for."""
