"""Relax a surface and a molecule by KPMin and by ASE's optimisers, and count the force calls.

It needs ASE: pip install "kpm-ids[molecules]". EMT is only a toy for the molecule's atoms, but any
calculator will do in its place.
"""

from ase.build import add_adsorbate, fcc111, molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.optimize import BFGS, BFGSLineSearch

from kpm.integrations.ase import KPMin


class CountingEMT(EMT):
    calls = 0

    def calculate(self, *args, **kwargs):
        self.calls += 1
        super().calculate(*args, **kwargs)


surface = fcc111("Pt", (2, 2, 3), vacuum=8)
add_adsorbate(surface, "O", 1.8, "fcc")
surface.set_constraint(FixAtoms(mask=surface.get_tags() == 3))

results = {}
for name, start in {"O on Pt(111)": surface, "ammonia": molecule("NH3")}.items():
    start.rattle(0.1, seed=0)
    for optimizer in (KPMin, BFGSLineSearch, BFGS):
        atoms = start.copy()
        atoms.calc = CountingEMT()
        optimizer(atoms, logfile=None).run(fmax=0.01)
        calls, energy = results[name, optimizer] = atoms.calc.calls, atoms.get_potential_energy()
        print(f"{name:<13} {optimizer.__name__:<15} {calls:3} force calls, {energy:.4f} eV")
