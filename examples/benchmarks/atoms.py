"""Force calls to relax rattled metals and molecules, and the energy left with noisy forces.

One calculator counts the calls of every method, and stops it.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from ase import Atoms, optimize, units
from ase.build import add_adsorbate, bulk, fcc100, fcc110, fcc111, molecule
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.cluster import Icosahedron, Octahedron
from ase.constraints import FixAtoms

from examples.benchmarks import tables
from examples.benchmarks.harness import Result, Suite, peak_memory
from kpm.integrations.ase import KPMin

RATTLE = {"metals": 0.15, "molecules": 0.08}
"""The standard deviation of each starting coordinate about the ideal structure, in Å."""
FMAX = 0.01
"""A run with exact forces ends at the first geometry where no force exceeds this, in eV/Å."""
MOST_CALLS = 150
"""A run with exact forces has failed after this many calls."""
NOISE, NOISY_CALLS = 0.05, 25
"""A noisy run has this standard deviation on each force component, in eV/Å, and this many calls."""
ENDLESS = 10_000
"""More steps than any run has force calls."""


class Structure(NamedTuple):
    family: str
    build: Callable[[], Atoms]

    def start(self, seed: int) -> Atoms:
        atoms = self.build()
        atoms.rattle(RATTLE[self.family], seed=seed)
        return atoms

    def calculator(self) -> Calculator:
        if self.family == "metals":
            return EMT()
        from tblite.ase import TBLite

        return TBLite(method="GFN2-xTB", verbosity=0)


def surface(face: Callable, metal: str, size: tuple, adsorbate: str, site: str) -> Atoms:
    """An atom 1.8 Å above a slab whose bottom layer is fixed."""
    slab = face(metal, size, vacuum=8.0)
    add_adsorbate(slab, adsorbate, 1.8, site)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() == size[2]))
    return slab


def vacancy(metal: str, size: tuple) -> Atoms:
    return bulk(metal, cubic=True).repeat(size)[1:]


def alloy(build: Callable[[], Atoms], guest: str) -> Atoms:
    """With a third of the atoms, drawn at random, replaced by `guest`."""
    atoms = build()
    atoms.symbols[np.random.default_rng(0).permutation(len(atoms))[: len(atoms) // 3]] = guest
    return atoms


def chain(backbone: str) -> Atoms:
    """A saturated zigzag of carbons and oxygens, which turns easily about each of its bonds."""
    places = np.array([(1.23 * i, 0.85 * (i % 2), 0) for i in range(-1, len(backbone) + 1)])
    atoms = Atoms(backbone, places[1:-1])
    for i, element in enumerate(backbone):
        for side in (0.89, -0.89) * (element == "C"):
            atoms += Atoms("H", [places[i + 1] + (0, 0.63 if i % 2 else -0.63, side)])
    return atoms + Atoms("H2", places[[1, -2]] + 0.73 * (places[[0, -1]] - places[[1, -2]]))


def metals(builders: dict[str, Callable[[], Atoms]]) -> dict[str, Structure]:
    return {name: Structure("metals", build) for name, build in builders.items()}


def molecules(names: str) -> dict[str, Structure]:
    return {name: Structure("molecules", partial(molecule, name)) for name in names.split()}


SETS = {
    "tuning": metals(
        {
            "Cu13": partial(Icosahedron, "Cu", 2),
            "Au13": partial(Icosahedron, "Au", 2),
            "O on Pt(111)": partial(surface, fcc111, "Pt", (2, 2, 3), "O", "fcc"),
            "C on Cu(100)": partial(surface, fcc100, "Cu", (2, 2, 3), "C", "hollow"),
            "Cu15 vacancy": partial(vacancy, "Cu", (2, 2, 1)),
        }
    )
    | molecules("CH3CH2OH C6H6 CH3CONH2 trans-butane C4H4S"),
    "reporting": metals(
        {
            "Ag19": partial(Octahedron, "Ag", 3),
            "CuAu13": partial(alloy, partial(Icosahedron, "Cu", 2), "Au"),
            "PdAg38": partial(alloy, partial(Octahedron, "Pd", 4, 1), "Ag"),
            "Ni55": partial(Icosahedron, "Ni", 3),
            "N on Pd(111)": partial(surface, fcc111, "Pd", (3, 3, 3), "N", "hcp"),
            "Au on Ag(110)": partial(surface, fcc110, "Ag", (2, 3, 4), "Au", "hollow"),
            "NiPt32": partial(alloy, lambda: bulk("Ni", a=3.66, cubic=True).repeat(2), "Pt"),
            "Al47 vacancy": partial(vacancy, "Al", (3, 2, 2)),
        }
    )
    | molecules("CH3CH2OCH3 C2H6CHOH CH3CH2NH2 HCOOCH3 C2H6SO butadiene C5H5N CH3CH2SH")
    | {
        "octane": Structure("molecules", partial(chain, "CCCCCCCC")),
        "diglyme": Structure("molecules", partial(chain, "COCCOCCOC")),
    },
}


class Finished(BaseException):
    """Ends a run. It is no `Exception`, which an optimiser may take for a failed calculation."""


class Meter(Calculator):
    """Counts the geometries that `inner` is asked about, and adds noise to their forces."""

    implemented_properties = ("energy", "free_energy", "forces")

    def __init__(self, inner: Calculator, noise: float, most: int, seed: int) -> None:
        super().__init__()
        self.inner, self.noise, self.most = inner, noise, most
        self.rng = np.random.default_rng(seed)
        self.calls, self.seconds, self.converged = 0, 0.0, False
        self.energies: list[float] = []

    def calculate(self, atoms: Atoms, properties: list[str], system_changes: list[str]) -> None:
        if self.calls == self.most:
            raise Finished
        super().calculate(atoms, properties, system_changes)
        start, probe = time.process_time(), atoms.copy()
        probe.calc = self.inner
        forces, energy = probe.get_forces(apply_constraint=False), probe.get_potential_energy()
        self.calls, self.seconds = self.calls + 1, self.seconds + time.process_time() - start
        self.energies.append(energy)
        if not self.noise and np.linalg.norm(probe.get_forces(), axis=1).max() < FMAX:
            self.converged = True
            raise Finished
        forces = self.rng.normal(forces, self.noise)
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}


def ase_optimiser(make: Callable, atoms: Atoms, noise: float, calls: int) -> None:
    make(atoms, logfile=None).run(fmax=1e-9, steps=ENDLESS)


def sella(atoms: Atoms, noise: float, calls: int) -> None:
    from sella import Sella

    ase_optimiser(partial(Sella, order=0, internal=True), atoms, noise, calls)


def berny(atoms: Atoms, noise: float, calls: int) -> None:
    from berny import Berny, Geometry

    geometry = Geometry(atoms.get_chemical_symbols(), atoms.positions)
    search = Berny(geometry, maxsteps=ENDLESS, gradientmax=1e-12, gradientrms=1e-12)
    for geometry in search:
        atoms.positions = geometry.coords
        gradient = -atoms.get_forces() * units.Bohr / units.Hartree
        search.send((atoms.get_potential_energy() / units.Hartree, gradient))


def kpmin(atoms: Atoms, noise: float, calls: int) -> None:
    KPMin(atoms, noise=noise or None, logfile=None).run(fmax=1e-9, steps=calls - 1)


METHODS = {"kpm": kpmin, "Berny": berny, "Sella": sella} | {
    name: partial(ase_optimiser, getattr(optimize, name))
    for name in ("BFGSLineSearch", "GPMin", "BFGS", "FIRE")
}
PEERS = {
    "metals": ("BFGSLineSearch", "GPMin"),
    "molecules": ("Berny", "Sella"),
    "noisy": ("BFGS", "FIRE"),
}


def relax(method: Callable, structure: Structure, seed: int, noise: float, calls: int) -> Result:
    """The calls and the last energy, or with noise the energy above the minimum nearby."""
    atoms, start, reason = structure.start(seed), time.process_time(), None
    atoms.calc = meter = Meter(structure.calculator(), noise, calls, seed)
    with suppress(Finished):
        try:
            method(atoms, noise, calls)
        except RuntimeError as failure:  # how ASE's optimisers give up
            if method is kpmin:
                raise
            reason = str(failure)
    seconds = (time.process_time() - start - meter.seconds) / max(meter.calls, 1)
    atoms.calc = structure.calculator()
    energy, result = atoms.get_potential_energy(), {"ms": 1000 * seconds, "gave up": reason}
    if not noise:
        return {"calls": meter.calls, "converged": meter.converged, "eV": energy} | result
    optimize.BFGS(atoms, logfile=None).run(fmax=FMAX / 5, steps=MOST_CALLS)
    return {"meV above the minimum": 1000 * (energy - atoms.get_potential_energy())} | result


def play(method: Callable, problem: str, seed: int) -> Result:
    setting, name = problem.split("/")
    noise, calls = (NOISE, NOISY_CALLS) if setting == "noisy" else (0.0, MOST_CALLS)
    return relax(method, (SETS["tuning"] | SETS["reporting"])[name], seed, noise, calls)


def play_size(method: Callable, problem: str, seed: int) -> Result:
    layers, calls = SIZES[problem]
    cell = partial(bulk("Cu", cubic=True).repeat, (5, 5, layers))
    structure = Structure("metals", partial(alloy, cell, "Au"))
    return relax(method, structure, seed, 0.0, calls) | {"GiB": peak_memory()}


def report(runs: pd.DataFrame) -> str:
    """The means for each structure and then for each setting."""
    if "eV" in runs:
        lowest = runs.groupby(["problem", "seed"]).eV.transform("min")
        runs = runs.assign(**{"meV above the lowest": 1000 * (runs.eV - lowest)}).drop(columns="eV")
    return f"{tables.by_measure(runs)}\n\n{tables.by_measure(runs, ['setting', 'method'])}"


def suits(method: str, problem: str) -> bool:
    return method in ("kpm", *PEERS[problem.partition("/")[0]])


def suite(structures: dict[str, Structure]) -> Suite:
    problems = [f"{each.family}/{name}" for name, each in structures.items()]
    problems += [f"noisy/{name}" for name, each in structures.items() if each.family == "metals"]
    return Suite(play, METHODS, problems, range(2), report, suits)


SIZES = {
    f"{100 * n} atoms, {calls} calls": (n, calls)
    for n, calls in [(1, 5), (1, 12), (1, 30), (3, 30)]
}
"""The hundreds of atoms, and the most force calls. GPMin slows as it goes, so it gets few."""
SUITES = {
    "atoms": suite(SETS["reporting"]),
    "atoms-tuning": suite(SETS["tuning"]),
    "atoms-sizes": Suite(
        play_size,
        {name: METHODS[name] for name in ("kpm", "GPMin")},
        SIZES,
        range(1),
        suits=lambda method, problem: (method == "kpm") == problem.endswith("30 calls"),
        isolated=True,
    ),
}
