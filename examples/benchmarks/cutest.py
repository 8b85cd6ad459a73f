"""`kpm.minimize` beside SciPy on CUTEst, in the translation S2MPJ that optiprofiler ships.

A run counts the points evaluated until one is feasible and has made nearly all of the progress
that SciPy makes in five times the budget. Another local minimum counts as unsolved.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
from optiprofiler.problem_libs.s2mpj import s2mpj_load, s2mpj_select
from scipy import optimize

import kpm
from examples.benchmarks import tables
from examples.benchmarks.harness import Result, Suite

BUDGET = 100
SIZES = {"mindim": 2, "maxdim": 12, "maxcon": 6}


class Finished(BaseException):
    """It ends a run from inside the objective."""


class Problem:
    """One problem, with a record of the value at each new point: infinite if it is infeasible."""

    def __init__(self, name: str, budget: int, enough: float = -np.inf) -> None:
        p = self.problem = s2mpj_load(name)
        self.budget, self.enough, self.values = budget, enough, dict[bytes, float]()
        self.arguments = {"x0": p.x0.clip(p.xl, p.xu), "jac": True, "constraints": []}
        if np.isfinite([p.xl, p.xu]).any():
            self.arguments["bounds"] = optimize.Bounds(p.xl, p.xu)
        for count, kind, parts in (
            (p.m_linear_ub, optimize.LinearConstraint, (p.aub, -np.inf, p.bub)),
            (p.m_linear_eq, optimize.LinearConstraint, (p.aeq, p.beq, p.beq)),
            (p.m_nonlinear_ub, optimize.NonlinearConstraint, (p.cub, -np.inf, 0, p.jcub)),
            (p.m_nonlinear_eq, optimize.NonlinearConstraint, (p.ceq, 0, 0, p.jceq)),
        ):
            self.arguments["constraints"] += [kind(*parts)] if count else []

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value = self.problem.fun(x)
        counts = np.isfinite(value) and self.problem.maxcv(x) <= 1e-4
        self.values[x.tobytes()] = value if counts else np.inf
        if self.values[x.tobytes()] <= self.enough or len(self.values) >= self.budget:
            raise Finished
        return value, self.problem.grad(x)

    def run(self, method: Callable[["Problem"], object]) -> list[float]:
        with suppress(Finished):
            method(self)
        return [*self.values.values()]


def by_scipy(problem: Problem) -> None:
    """SLSQP under constraints, and else L-BFGS-B."""
    constrained = bool(problem.arguments["constraints"])
    options = {"ftol": 1e-14} if constrained else {"ftol": 0, "gtol": 0}
    method = "SLSQP" if constrained else "L-BFGS-B"
    optimize.minimize(
        problem, method=method, options=options | {"maxiter": 999}, **problem.arguments
    )


def by_kpm(problem: Problem) -> None:
    kpm.minimize(problem, goal="local", budget=BUDGET, tol=1e-14, seed=0, **problem.arguments)


@cache
def enough(name: str) -> float:
    """All but 1e-5 of the progress, or 1e-4 of that and of the value under constraints."""
    best = min((problem := Problem(name, 5 * BUDGET)).run(by_scipy))
    progress = abs(problem.problem.fun(problem.arguments["x0"]) - best)
    slack = 1e-4 * max(progress, abs(best)) if problem.arguments["constraints"] else 1e-5 * progress
    return best + slack


def play(method: Callable[[Problem], object], name: str, seed: int) -> Result:
    if not np.isfinite(wanted := enough(name)):  # SciPy found no feasible point, so any will do
        wanted = np.finfo(float).max
    problem, start = Problem(name, BUDGET, wanted), time.process_time()
    values = problem.run(method)
    solved, each = values[-1] <= wanted, (time.process_time() - start) / len(values)
    return {"calls": len(values) if solved else BUDGET, "solved": solved, "s a call": each}


def report(runs: pd.DataFrame) -> str:
    header = ["method", "problems", "solved", "calls, geometric mean", "s a call, median"]
    rows = []
    for name, own in runs.groupby("method"):
        calls, seconds = np.exp(np.log(own.calls).mean()), own["s a call"].median()
        rows.append([name, len(own), int(own.solved.sum()), f"{calls:.1f}", f"{seconds:.3f}"])
    return tables.markdown(header, rows)


def suite(kinds: str, every: int) -> Suite:
    """So few of the small problems of these kinds, by name, without those with no objective."""
    names = sorted(s2mpj_select({"ptype": kinds, **SIZES}))
    return Suite(play, {"kpm": by_kpm, "scipy": by_scipy}, names[::every], range(1), report)


SUITES = {"cutest": suite("ub", 5), "cutest-constrained": suite("n", 6)}
