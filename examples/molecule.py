"""Relax a water molecule from its forces alone. It needs ASE: pip install ".[molecules]".

EMT is a toy potential for these atoms, so its water is not quite the real one.
"""

from ase import Atoms
from ase.calculators.emt import EMT
from ase.optimize import BFGS

import kpm


def water(x1, x2, y2):
    """O at the origin, one H on the x axis and the other in the plane, in ångström."""
    return Atoms("OHH", [(0, 0, 0), (x1, 0, 0), (x2, y2, 0)], calculator=EMT())


def gradient(query):
    force = water(**query.params).get_forces()
    return {"x1": -force[1, 0], "x2": -force[2, 0], "y2": -force[2, 1]}


def describe(name, atoms):
    bonds = "{:.3f} and {:.3f} Å".format(*atoms.get_distances(0, [1, 2]))
    angle, energy = atoms.get_angle(1, 0, 2), atoms.get_potential_energy()
    print(f"{name:<5} bonds {bonds}, angle {angle:.1f}°, energy {energy:.4f} eV")


space = {"x1": (0.8, 1.5), "x2": (-0.8, 0.2), "y2": (0.7, 1.5)}
study = kpm.Study(space, kpm.Gradient(noise=0), maximize=False, goal="best", seed=0)
best = study.optimize(gradient, budget=25)
describe("kpm", water(**best.params))

reference = water(1.0, -0.3, 1.0)
BFGS(reference, logfile=None).run(fmax=1e-4)
describe("BFGS", reference)
