"""What a model reads of a user: each feature's kind, and the encoder that makes it a number."""
