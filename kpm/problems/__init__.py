"""Simulated problems for demos and benchmarks: test functions and a laser."""

from kpm.problems.bench import Bench
from kpm.problems.functions import FUNCTIONS, MORE_FUNCTIONS, Function
from kpm.problems.laser import Laser
from kpm.problems.steering import Steering

__all__ = ["FUNCTIONS", "MORE_FUNCTIONS", "Bench", "Function", "Laser", "Steering"]
