"""Benchmarks. They need no data but what is in this repository."""
