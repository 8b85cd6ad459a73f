"""Simulated problems for demos and benchmarks: test functions and a laser."""

from kpm.problems.bench import Bench
from kpm.problems.functions import FUNCTIONS, HELD_OUT, Function
from kpm.problems.laser import Laser

__all__ = ["FUNCTIONS", "HELD_OUT", "Bench", "Function", "Laser"]
