"""Uplift metrics and their intervals, as pure functions on arrays."""
