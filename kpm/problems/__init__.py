"""Simulated problems for demos and benchmarks: test functions and a laser."""

from kpm.problems.functions import FUNCTIONS, HELD_OUT, Function
from kpm.problems.laser import Laser

__all__ = ["FUNCTIONS", "HELD_OUT", "Function", "Laser"]
