"""Finds DAGs in files and folders."""
