"""The rattled structures: one set to tune on, and another to report on."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100, fcc110, fcc111, molecule
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.cluster import Icosahedron, Octahedron
from ase.constraints import FixAtoms

RATTLE = {"metals": 0.15, "molecules": 0.08}
"""The standard deviation of each starting coordinate about the ideal structure, in Å."""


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
