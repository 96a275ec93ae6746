"""Checks on a log before any model is fitted. A leak stops the run; the rest are findings."""
