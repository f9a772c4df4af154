"""The load generator of `bench.versus_kueue`."""
