"""Simulated campaign logs whose true uplift is known."""

from idum_training.simulation.sample import Sample
from idum_training.simulation.worlds import WORLDS, simulate

__all__ = ["WORLDS", "Sample", "simulate"]
