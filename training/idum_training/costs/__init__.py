"""Learn what each arm is expected to cost for each user."""
