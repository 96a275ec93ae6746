"""The database, which holds the truth: its tables, migrations and connections."""
