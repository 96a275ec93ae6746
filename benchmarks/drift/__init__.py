"""The drift benchmark: `python -m benchmarks.drift --help`."""
