"""Synthetic studies whose true matches are known."""

from featmatch.simulation.design import Design
from featmatch.simulation.studies import Simulation, simulate

__all__ = ["Design", "Simulation", "simulate"]
