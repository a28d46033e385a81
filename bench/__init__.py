"""The benchmarks that are written in Python."""
