"""The `idum` command: it parses, makes one call, and prints."""
