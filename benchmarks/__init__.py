"""The benchmark: `python -m benchmarks --help`."""
