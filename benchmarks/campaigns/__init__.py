"""Campaign benchmarks: `python -m benchmarks.campaigns`."""
