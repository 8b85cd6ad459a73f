"""A run is one method on one rattled structure. One calculator counts and stops them all."""

import time
import warnings
from contextlib import suppress

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.optimize import BFGS

from examples.benchmarks.atoms.methods import METHODS
from examples.benchmarks.atoms.structures import Structure

FMAX = 0.01
"""A run with exact forces ends at the first geometry where none passes this, in eV/Å."""

MOST_CALLS = 150
"""Or it has failed after this many."""

NOISE, NOISY_CALLS = 0.05, 25
"""A noisy run has this standard deviation on each force component, in eV/Å, and this many calls."""


class Finished(BaseException):
    """Ends a run. It is no `Exception`, which an optimiser may take for a failed calculation."""


class Meter(Calculator):
    """Counts the geometries that `inner` is asked about, and adds noise to their forces."""

    implemented_properties = ("energy", "free_energy", "forces")

    def __init__(self, inner: Calculator, noise: float, most: int, seed: int) -> None:
        super().__init__()
        self.inner, self.noise, self.most, self.rng = (
            inner,
            noise,
            most,
            np.random.default_rng(seed),
        )
        self.calls, self.seconds, self.converged = 0, 0.0, False

    def calculate(self, atoms: Atoms, properties: list[str], system_changes: list[str]) -> None:
        if self.calls == self.most:
            raise Finished
        super().calculate(atoms, properties, system_changes)
        start, probe = time.process_time(), atoms.copy()
        probe.calc = self.inner
        forces, energy = probe.get_forces(apply_constraint=False), probe.get_potential_energy()
        self.calls, self.seconds = self.calls + 1, self.seconds + time.process_time() - start
        if not self.noise and np.linalg.norm(probe.get_forces(), axis=1).max() < FMAX:
            self.converged = True
            raise Finished
        forces = self.rng.normal(forces, self.noise)
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}


def measure(setting: str, method: str, structure: Structure, seed: int) -> dict:
    """The calls and the last energy; with noise, also its excess over the minimum nearby."""
    noise, calls = (NOISE, NOISY_CALLS) if setting == "noisy" else (0.0, MOST_CALLS)
    atoms, start, error = structure.start(seed), time.process_time(), None
    atoms.calc = meter = Meter(structure.calculator(), noise, calls, seed)
    with warnings.catch_warnings(action="ignore"), suppress(Finished):
        try:
            METHODS[method].relax(atoms, noise, calls)
        except RuntimeError as failure:  # how ASE's optimisers give up
            error = str(failure)
    seconds = (time.process_time() - start - meter.seconds) / max(meter.calls, 1)
    atoms.calc = structure.calculator()
    energy = atoms.get_potential_energy()
    result = {"calls": meter.calls, "converged": meter.converged, "energy": energy, "error": error}
    if noise:
        BFGS(atoms, logfile=None).run(fmax=FMAX / 5, steps=MOST_CALLS)
        result["excess"] = energy - atoms.get_potential_energy()
    return result | {"seconds_per_call": seconds}
