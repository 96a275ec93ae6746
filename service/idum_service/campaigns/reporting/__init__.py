"""What a campaign would buy, how it stands, what it earned, and the log that it leaves."""
