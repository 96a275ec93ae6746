"""The default model: teachers that learn the effect, and an IDUM network that learns from them."""
