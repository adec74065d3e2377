"""Benchmarks beside a floor and beside other engines. docs/benchmarks.md has the method and the figures."""
