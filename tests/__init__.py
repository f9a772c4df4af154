"""Tests that drive the built binary. See docs/testing.md."""
