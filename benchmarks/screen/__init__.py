"""What the screen finds and what it wrongly drops, over many drawn worlds."""
