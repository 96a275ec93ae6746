"""The network of IDUM (Sun et al., ICML 2025)."""
