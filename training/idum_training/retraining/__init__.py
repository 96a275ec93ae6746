"""The weekly loop: learn from every log and campaign, and promote on evidence."""
