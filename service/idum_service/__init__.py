"""The HTTP service, and the users' features behind it."""
