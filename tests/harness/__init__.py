"""What the end-to-end tests and the benchmarks share: a control plane and its controllers."""
