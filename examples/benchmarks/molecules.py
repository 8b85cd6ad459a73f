"""Force calls to relax published molecules, with and without a cheap model.

The molecules are the sets of Baker and of Birkholz and Schlegel, as pyberny ships them. A problem's
setting is its set, with "-tuning" if KPMin's constants were chosen on it.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files

import numpy as np
import pandas as pd
from ase import Atoms, units
from ase.calculators.calculator import Calculator
from ase.io import read

from examples.benchmarks import tables
from examples.benchmarks.atoms import ENDLESS, FMAX, MOST_CALLS, Finished, Meter, berny
from examples.benchmarks.harness import Result, Suite
from kpm.integrations.ase import KPMin

FOLDERS = {"baker": "baker_shajan_2023", "birkholz": "birkholz_schlegel"}
NAMES = {
    "baker-tuning": "acanil01 achtar10 benzaldehyde dimethylpentane disilyl_ether ethanol furan "
    "histidine hydroxysulfane methylamine",
    "baker": "acetone acetylene allene ammonia benzene benzidine caffeine difluorobenzene_13 "
    "difluoronaphthalene_15 difuropyrazine ethane hydroxybicyclopentane_2 menthone mesityl_oxide "
    "naphthalene neopentane pterin trifluorobenzene_135 trisilacyclohexane_135 water",
    "birkholz-tuning": "bisphenol_a diisobutyl_phthalate easc inosine_cation vitamin_c zn_edta",
    "birkholz": "artemisinin avobenzone azadirachtin cetirizine codeine estradiol maltose "
    "mg_porphin ochratoxin_a penicillin_v raffinose sphingomyelin tamoxifen",
}
PUBLISHED = [f"{setting}/{name}" for setting, names in NAMES.items() for name in names.split()]


def published(problem: str) -> Atoms:
    setting, name = problem.split("/")
    folder = files("berny") / "benchmarks" / FOLDERS[setting.removesuffix("-tuning")]
    atoms = read(folder / f"{name}.xyz")
    atoms.info["charge"] = json.loads((folder / "reference.json").read_text())[name]["charge"]
    return atoms


def xtb(atoms: Atoms, version: int = 2) -> Calculator:
    from tblite.ase import TBLite

    charge = atoms.info.get("charge", 0)
    return TBLite(method=f"GFN{version}-xTB", charge=charge, accuracy=0.1, verbosity=0)


class HartreeFock(Calculator):
    """In the basis STO-3G, from PySCF."""

    implemented_properties = ("energy", "forces")

    def calculate(self, atoms: Atoms, properties: list[str], system_changes: list[str]) -> None:
        from pyscf import gto

        super().calculate(atoms, properties, system_changes)
        nuclei = list(zip(atoms.symbols, atoms.positions, strict=True))
        field = gto.M(atom=nuclei, basis="sto-3g", verbose=0).RHF().run()
        forces = -field.Gradients().kernel() * units.Hartree / units.Bohr
        self.results = {"energy": field.e_tot * units.Hartree, "forces": forces}


def hartree_fock(atoms: Atoms) -> Calculator:
    return HartreeFock()


class Tally(Calculator):
    """Counts the calls and the seconds of a cheap model."""

    implemented_properties = ("energy", "forces")

    def __init__(self, inner: Calculator) -> None:
        super().__init__()
        self.inner, self.calls, self.seconds = inner, 0, 0.0

    def calculate(self, atoms: Atoms, properties: list[str], system_changes: list[str]) -> None:
        super().calculate(atoms, properties, system_changes)
        start = time.process_time()
        self.results = {name: self.inner.get_property(name, atoms) for name in ("energy", "forces")}
        self.calls, self.seconds = self.calls + 1, self.seconds + time.process_time() - start


def kpmin(atoms: Atoms, prior: Calculator | None) -> None:
    KPMin(atoms, logfile=None, prior=prior).run(fmax=1e-9, steps=ENDLESS)


def kpmin_after(atoms: Atoms, prior: Calculator) -> None:
    """After a free relaxation under the cheap model, as Berny has."""
    first = atoms.copy()
    first.calc = prior
    KPMin(first, logfile=None).run(FMAX, MOST_CALLS)
    atoms.positions = first.positions
    kpmin(atoms, prior)


def berny_after(atoms: Atoms, prior: Calculator | None) -> None:
    """After a free relaxation under the cheap model, if there is one."""
    if prior is not None:
        first = atoms.copy()
        first.calc = Meter(prior, 0, MOST_CALLS, 0)
        with suppress(Finished):
            berny(first, 0, MOST_CALLS)
        atoms.positions = first.positions
    berny(atoms, 0, MOST_CALLS)


def play(costly: Callable, cheap: int | None, method: Callable, problem: str, seed: int) -> Result:
    atoms = published(problem)
    prior = None if cheap is None else Tally(xtb(atoms, cheap))
    atoms.calc = meter = Meter(costly(atoms), 0, MOST_CALLS, seed)
    start = time.process_time()
    with suppress(Finished):
        method(atoms, prior)
    own = time.process_time() - start - meter.seconds - (prior.seconds if prior else 0)
    return (
        {"calls": meter.calls, "converged": meter.converged, "eV": meter.energies[-1]}
        | {"first step down": meter.energies[:2][-1] <= meter.energies[0]}
        | {"ms": 1000 * own / meter.calls}
        | ({"cheap calls": prior.calls} if prior else {})
    )


def report(runs: pd.DataFrame) -> str:
    """Each problem, then each setting: the calls in all, and their ratio to the peer's."""
    peer = runs[runs.method == "Berny"].groupby("problem")[["calls", "eV"]].mean()
    theirs = peer.reindex(runs.problem).set_index(runs.index)
    runs = runs.assign(**{"meV above the peer": 1000 * (runs.eV - theirs.eV)}).drop(columns="eV")
    lines = [
        f"- {setting}, {method}: {own.calls.sum():.0f} calls on {len(own)} problems, and "
        f"{np.exp(np.log(own.calls / theirs.calls[own.index]).mean()):.2f} of the peer's "
        "as a geometric mean."
        for (setting, method), own in runs.groupby(["setting", "method"])
    ]
    by_setting = tables.by_measure(runs, ["setting", "method"])
    return "\n\n".join([tables.by_measure(runs), by_setting, "\n".join(lines)])


METHODS = {"kpm": kpmin, "Berny": berny_after}
WITH_PRIOR = METHODS | {"kpm-after": kpmin_after}
SMALL = "acetone achtar10 ethanol furan histidine hydroxybicyclopentane_2 mesityl_oxide methylamine"
SUITES = {
    "molecules": Suite(partial(play, xtb, None), METHODS, PUBLISHED, range(1), report),
    "molecules-prior": Suite(
        partial(play, xtb, 1),
        WITH_PRIOR,
        [p for p in PUBLISHED if "birkholz" in p],
        range(1),
        report,
    ),
    "molecules-hf": Suite(
        partial(play, hartree_fock, 2),
        WITH_PRIOR,
        [p for p in PUBLISHED if p.partition("/")[2] in SMALL.split()],
        range(1),
        report,
    ),
}
