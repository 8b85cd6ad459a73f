"""Wall time through each interface that users call, on a small input and one ten times as large.

Each case runs in a new process, with the threads that users get by default or with one.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import kpm
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import cube, named, point

ROUNDS = 10
OPEN = ExitStack()
"""What a case leaves running until it has been timed."""
rng = np.random.default_rng(0)


def seconds(work: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start) / times


def height(x: np.ndarray) -> float:
    return float(np.sin(3 * x).sum() - x @ x + 0.02 * rng.normal())


def slope(x: np.ndarray) -> np.ndarray:
    return rng.normal(3 * np.cos(3 * x) - 2 * x, 0.02)


def vote(a: np.ndarray, b: np.ndarray) -> str:
    return "a" if height(a) > height(b) else "b"


def filled(study: kpm.Study, read: Callable, results: int, points: int = 1) -> Callable[[], object]:
    """Add results at random settings in 4 dimensions, and return one round."""
    for x in rng.random((results, points, 4)):
        study.add([*map(named, x)], read(*x))
    return lambda: study.tell(query := study.ask(), read(*map(point, query.points)))


def values(size: int) -> Callable[[], object]:
    return filled(kpm.Study(cube(4), kpm.Value(), seed=0), height, 100 * size)


def gradients(size: int) -> Callable[[], object]:
    return filled(kpm.Study(cube(4), kpm.Gradient(), seed=0), slope, 20 * size)


def duels(size: int) -> Callable[[], object]:
    return filled(kpm.Study(cube(4), kpm.Duel(), seed=0), vote, 30 * size, 2)


def outputs(size: int) -> Callable[[], object]:
    """2 and 20 of them."""
    names, matrix = [f"y{i}" for i in range(2 * size)], rng.normal(size=(2 * size, 4))
    study = kpm.Study(cube(4), kpm.Outputs(names), objective=kpm.Match(dict.fromkeys(names, 0.2)))
    return filled(study, lambda x: rng.normal(np.sin(matrix @ x), 0.01), 20)


def scipy(size: int) -> Callable[[], object]:
    """Ten points of a descent in 5 and 50 dimensions."""
    from scipy.optimize import rosen, rosen_der

    return lambda: kpm.minimize(rosen, np.zeros(5 * size), jac=rosen_der, budget=10, seed=0)


def xopt(size: int) -> Callable[[], object]:
    from xopt import VOCS, Evaluator, Xopt

    from kpm.integrations.gest import Generator

    vocs = VOCS(variables={name: [0, 1] for name in cube(4)}, objectives={"f": "MAXIMIZE"})
    evaluator = Evaluator(function=lambda p: {"f": height(np.array([p[n] for n in cube(4)]))})
    run = Xopt(generator=Generator(vocs, seed=0), evaluator=evaluator)
    run.evaluate_data([named(x) for x in rng.random((20 * size, 4))])
    return run.step


def ase(size: int) -> Callable[[], object]:
    """A step of `KPMin` on 12 and 120 rattled copper atoms, with the call of EMT."""
    from ase.build import fcc111
    from ase.calculators.emt import EMT

    from kpm.integrations.ase import KPMin

    atoms = fcc111("Cu", (2, 2, 3) if size == 1 else (5, 6, 4), vacuum=6)
    atoms.rattle(0.15, seed=0)
    atoms.calc = EMT()
    steps = KPMin(atoms, logfile=None).irun(fmax=1e-9)
    next(steps)
    return lambda: next(steps)


def page(size: int) -> Callable[[], object]:
    """From a vote to the next pair over HTTP, with no time to think, after 30 and 300 votes."""
    import httpx

    from kpm.app.web.server import serving
    from kpm.app.web.views import Views

    study = kpm.Study(cube(4), kpm.Duel(), storage=Path(tempfile.mkdtemp(), "study.kpm"), seed=0)
    filled(study, vote, 30 * size, 2)
    link = OPEN.enter_context(serving(study, Views(study, None), key="key"))
    client, tab = httpx.Client(base_url=link, timeout=60), {"voter": "0" * 8, "name": "ann"}

    def click() -> None:
        question = client.post("api/question", json=tab).raise_for_status().json()
        (query,) = (each for each in study.pending if each.id == question["id"])
        answer = {"study": question["study"], "query": query.id}
        answer["entries"] = [[vote(*map(point, query.points))]]
        client.post("api/answer", json=tab | answer).raise_for_status()

    return click


def camera(size: int) -> Callable[[], object]:
    """Reopening a study with a camera and a clock after 20 and 200 rounds, up to its `best()`."""
    machine = kpm.problems.Steering.random(0, mounted=True, jumps=3)
    study = machine.study(0, storage=(path := Path(tempfile.mkdtemp(), "study.kpm")))
    for now in range(20 * size):
        study.tell(query := study.ask(context={"time": now}), machine.measure(query, rng))
    return lambda: kpm.Study.load(path).best(context={"time": 20 * size})


def command(size: int) -> Callable[[], object]:
    """`kpm ask`, on 10 and 100 values."""
    path = Path(tempfile.mkdtemp(), "study.kpm")
    filled(kpm.Study(cube(4), kpm.Value(), storage=path, seed=0), height, 10 * size)()
    ask = [Path(sys.executable).with_name("kpm"), "ask", path]
    return lambda: subprocess.run(ask, check=True, capture_output=True)


def gpytorch(size: int) -> Callable[[], object]:
    """The import that no command with a model can avoid."""
    return lambda: subprocess.run([sys.executable, "-c", "import gpytorch"], check=True)


EVERY = values, gradients, duels, outputs, camera, scipy, xopt, ase, page, command, gpytorch
CASES = {case.__name__: case for case in EVERY}
SLOW = (scipy, command, gpytorch)


def play(threads: str | None, problem: str, seed: int) -> Result:
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    env |= {} if threads is None else {"OMP_NUM_THREADS": threads}
    run = [sys.executable, "-m", __name__, *problem.split("/")]
    done = subprocess.run(run, env=env, check=True, capture_output=True, text=True)
    first, later = map(float, done.stdout.split()[-2:])
    return {"first, s": first, "later, s": later}


PROBLEMS = [f"{name}/{size}" for name in CASES for size in (1, 10)][:-1]
SUITES = {"interfaces": Suite(play, {"default threads": None, "one": "1"}, PROBLEMS, range(1))}

if __name__ == "__main__":
    case = CASES[sys.argv[1]]
    filled(kpm.Study(cube(4), kpm.Value()), height, 5)()  # so that no import is timed
    with OPEN:
        work = case(int(sys.argv[2]))
        print(seconds(work), seconds(work, 3 if case in SLOW else ROUNDS))
