"""Synthetic studies whose true matches are known."""

from featmatch.simulation.population import Design
from featmatch.simulation.studies import Simulation, simulate

__all__ = ["Design", "Simulation", "simulate"]
