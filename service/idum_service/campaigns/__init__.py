"""Campaigns: one budget that cannot be overspent, and proof of what it earned."""
