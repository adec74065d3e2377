"""Runs DAG files that were written for Airflow 1.10, 2 or 3, without Airflow."""
