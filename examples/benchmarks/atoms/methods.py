"""The optimisers. Each moves `atoms` until its calculator stops it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ase import Atoms, optimize, units

ENDLESS = 10_000
"""More steps than any run has force calls."""


def ase_optimiser(make: Callable, atoms: Atoms, noise: float, calls: int) -> None:
    make(atoms, logfile=None).run(fmax=1e-9, steps=ENDLESS)


def sella(atoms: Atoms, noise: float, calls: int, internal: bool) -> None:
    from sella import Sella

    ase_optimiser(partial(Sella, order=0, internal=internal), atoms, noise, calls)


def berny(atoms: Atoms, noise: float, calls: int) -> None:
    from berny import Berny, Geometry

    geometry = Geometry(atoms.get_chemical_symbols(), atoms.positions)
    search = Berny(geometry, maxsteps=ENDLESS, gradientmax=1e-12, gradientrms=1e-12)
    for geometry in search:
        atoms.positions = geometry.coords
        gradient = -atoms.get_forces() * units.Bohr / units.Hartree
        search.send((atoms.get_potential_energy() / units.Hartree, gradient))


def kpmin(atoms: Atoms, noise: float, calls: int) -> None:
    from kpm.integrations.ase import KPMin

    KPMin(atoms, noise=noise or None, logfile=None).run(fmax=1e-9, steps=calls - 1)


class Method(NamedTuple):
    relax: Callable[[Atoms, float, int], None]
    settings: tuple[str, ...]


METHODS = {
    "BFGSLineSearch": Method(partial(ase_optimiser, optimize.BFGSLineSearch), ("metals",)),
    "GPMin": Method(partial(ase_optimiser, optimize.GPMin), ("metals",)),
    "Berny": Method(berny, ("molecules",)),
    "Sella": Method(partial(sella, internal=True), ("molecules",)),
    "BFGS": Method(partial(ase_optimiser, optimize.BFGS), ("noisy",)),
    "FIRE": Method(partial(ase_optimiser, optimize.FIRE), ("noisy",)),
    "KPMin": Method(kpmin, ("metals", "molecules", "noisy")),
}
