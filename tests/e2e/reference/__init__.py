"""End-to-end tests on other projects' data. Each takes the reference folder as an argument."""
