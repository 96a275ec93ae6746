"""Simulated campaign logs whose true uplift is known."""

from idum_training.simulation.simulated_log import SimulatedLog
from idum_training.simulation.worlds import WORLDS, simulate

__all__ = ["WORLDS", "SimulatedLog", "simulate"]
