"""The two models behind every estimate of an effect: the propensity, and the expected outcome."""
