"""How narrow and how honest a readout is, and how soon a harmful campaign pauses."""
