"""Benchmarks. Those outside `reference` need no data but what is in this repository."""
