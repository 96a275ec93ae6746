"""Drift windows and Prometheus metrics."""
