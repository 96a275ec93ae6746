"""The served graph: scores, out-of-distribution and support checks, and the drift reference."""
