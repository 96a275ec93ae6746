"""Find the features whose link to the effect does not hold from one environment to the next."""
