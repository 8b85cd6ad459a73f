"""Force calls to relax cells, to scan a torsion and to find a band of least energy.

Every method stops at 0.01 eV/Å, and a band at 0.05. None of these chose any of KPMin's constants.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100, fcc111
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms, FixInternals
from ase.data import covalent_radii
from ase.filters import FrechetCellFilter
from ase.mep import NEB
from ase.optimize import BFGS, FIRE
from ase.optimize.precon import PreconLBFGS
from ase.spacegroup import crystal
from scipy.sparse.csgraph import connected_components

from examples.benchmarks.atoms import FMAX, MOST_CALLS, Finished, alloy
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.molecules import Tally, published, xtb
from kpm.integrations.ase import KPMin

CELLS = {
    "SiC": (partial(bulk, "SiC", "zincblende", a=4.36, cubic=True), partial(xtb, version=1)),
    "quartz": (
        partial(
            crystal, ["Si", "O"], [(0.470, 0, 2 / 3), (0.414, 0.268, 0.785)], spacegroup=154,
            cellpar=[4.92, 4.92, 5.41, 90, 90, 120],
        ),
        partial(xtb, version=1),
    ),
    "CuAu32": (partial(alloy, lambda: bulk("Cu", a=3.8, cubic=True) * 2, "Au"), lambda _: EMT()),
}  # fmt: skip


class CellMeter(Tally):
    """Ends a run once no force exceeds `FMAX`, nor any stress times the volume of one atom."""

    implemented_properties = ("energy", "free_energy", "forces", "stress")

    def calculate(self, atoms: Atoms, properties: list[str], system_changes: list[str]) -> None:
        super().calculate(atoms, properties, system_changes)
        self.results |= {"stress": self.inner.get_stress(atoms)}
        self.results["free_energy"] = self.energy = self.results["energy"]
        pulls = np.abs(self.results["stress"]) * atoms.get_volume() / len(atoms)
        self.converged = max(*np.linalg.norm(self.results["forces"], axis=1), *pulls) < FMAX
        if self.converged or self.calls == MOST_CALLS:
            raise Finished


def filtered(make: Callable, atoms: Atoms) -> None:
    make(FrechetCellFilter(atoms), logfile=None).run(1e-9)


def preconditioned(atoms: Atoms) -> None:
    PreconLBFGS(atoms, logfile=None, precon="Exp", variable_cell=True).run(1e-9, smax=1e-9)


def play_cell(method: Callable, problem: str, seed: int) -> Result:
    """From atoms that are rattled by 0.05 Å, in a cell that is strained by 3%."""
    build, calculator = CELLS[problem]
    atoms, strain = build(), np.random.default_rng(seed).normal(0, 0.03, (3, 3))
    atoms.set_cell(atoms.cell @ (np.eye(3) + (strain + strain.T) / 2), scale_atoms=True)
    atoms.rattle(0.05, seed=seed)
    atoms.calc = meter = CellMeter(calculator(atoms))
    with suppress(Finished):
        method(atoms)
    return {"calls": meter.calls, "converged": meter.converged, "eV": meter.energy}


def central_torsion(atoms: Atoms) -> tuple[list[int], np.ndarray]:
    """Four heavy atoms about the bond that cuts a molecule most evenly, and a mask of one side."""
    radii, heavy = covalent_radii[atoms.numbers], atoms.numbers > 1
    bonded, found = atoms.get_all_distances() < 1.3 * np.add.outer(radii, radii), []
    np.fill_diagonal(bonded, False)
    for j, k in np.argwhere(np.triu(bonded)).tolist():
        cut = bonded.copy()
        cut[j, k] = cut[k, j] = False
        side = (labels := connected_components(cut)[1]) == labels[k]
        if not side[j] and (cut[[j, k]] & heavy).any(1).all():
            first, last = (cut[[j, k]] & heavy).argmax(1).tolist()
            found.append((abs(side.mean() - 0.5), [first, j, k, last], side))
    return min(found, key=lambda each: each[0])[1:]


def scan_kpmin(atoms: Atoms, torsion: list[int]) -> Callable[[], bool]:
    optimizer = KPMin(atoms, logfile=None)

    def relax() -> bool:
        atoms.set_constraint(FixInternals(dihedrals_deg=[[None, torsion]]))
        return optimizer.run(FMAX, MOST_CALLS)

    return relax


def scan_sella(atoms: Atoms, torsion: list[int]) -> Callable[[], bool]:
    from sella import Constraints, Sella

    def relax() -> bool:
        (held := Constraints(atoms)).fix_dihedral(tuple(torsion))
        sella = Sella(atoms, order=0, internal=True, constraints=held, logfile=None)
        return sella.run(FMAX, MOST_CALLS)

    return relax


def play_scan(method: Callable, problem: str, seed: int) -> Result:
    """The start is relaxed with its torsion held, and then each of three turns by 15°."""
    atoms, calls, converged = published(problem), [], True
    atoms.calc = meter = Tally(xtb(atoms))
    torsion, side = central_torsion(atoms)
    relax = method(atoms, torsion)
    for _ in range(4):
        converged &= bool(relax())
        calls.append(meter.calls)
        energy, atoms.constraints = atoms.get_potential_energy(), []
        atoms.rotate_dihedral(*torsion, 15, mask=side)
    later = (calls[-1] - calls[0]) / 3
    return {"first calls": calls[0], "calls a point": later, "converged": converged, "eV": energy}


BANDS = {
    "Au on Al(100)": (fcc100, "Al", "Au", "hollow", "hollow", (1, 0)),
    "O on Pt(111)": (fcc111, "Pt", "O", "fcc", "hcp", (0, 0)),
}


def band(problem: str) -> NEB:
    """An adatom's hop, with three images between its relaxed ends."""
    face, metal, adatom, *sites, offset = BANDS[problem]
    ends = [face(metal, (2, 2, 3), vacuum=5.0) for _ in sites]
    for slab, site, shift in zip(ends, sites, (None, offset), strict=True):
        add_adsorbate(slab, adatom, 1.7, site, offset=shift)
        slab.set_constraint(FixAtoms(mask=slab.get_tags() > 1))
        slab.calc = EMT()
        BFGS(slab, logfile=None).run(FMAX)
    neb = NEB([ends[0], *(ends[0].copy() for _ in range(3)), ends[1]], method="improvedtangent")
    neb.interpolate()
    for image in neb.images[1:-1]:
        image.calc = Tally(EMT())
    return neb


def play_band(method: Callable, problem: str, seed: int) -> Result:
    converged = method(neb := band(problem), logfile=None).run(0.05, MOST_CALLS)
    middle: Calculator = neb.images[2].calc
    calls, energies = middle.calls, [each.get_potential_energy() for each in neb.images]
    return {"calls": calls, "converged": bool(converged), "barrier": max(energies) - energies[0]}


SCANS = "baker/benzidine", "baker/menthone", "baker/mesityl_oxide", "baker-tuning/histidine"
SUITES = {
    "cells": Suite(
        play_cell,
        {
            "kpm": partial(filtered, KPMin),
            "PreconLBFGS": preconditioned,
            "BFGS": partial(filtered, BFGS),
        },
        CELLS,
        range(2),
    ),
    "scans": Suite(play_scan, {"kpm": scan_kpmin, "Sella": scan_sella}, SCANS, range(1)),
    "bands": Suite(play_band, {"kpm": KPMin, "BFGS": BFGS, "FIRE": FIRE}, BANDS, range(1)),
}
