"""Campaigns, decisions, exclusions and outcomes in the database."""
