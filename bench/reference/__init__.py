"""Benchmarks that take the reference folder as an argument."""
