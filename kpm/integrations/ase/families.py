"""The families of internal coordinates, and what is expected of the energy along each.

Energies are in eV and lengths in Å. The numbers of covalent molecules maximise the marginal
likelihood of relaxations under GFN2-xTB, of the benchmarks' tuning sets and some of the G2 set.
Those of metals and straight angles, and the polynomials of contacts, are typical values.

A "link" joins a ligand to a metal atom, and a "surface" pair an adsorbate to a metal. A "span"
joins the ends of an angle, and a "line" is a straight angle. A "twist" is a torsion between atoms
with at most three bonds. A "hydrogen" pair can form a hydrogen bond, and a "place" is Cartesian.
"""

from __future__ import annotations

from typing import NamedTuple


class Family(NamedTuple):
    """Coordinates z of one sort. A distance r enters as z = exp(-a (r - b)), so that a spring on
    it is a Morse potential.

    Attributes:
        stiffness: The second derivative along a typical one, the unit of the next three.
        spring: The mean and standard deviation of the spring's stiffness.
        alike: The standard deviation of a pull toward the mean of the coordinates of its kind.
        own: That of the slope of a coordinate's own term, and the term's lengthscale in z.
        shared: The squared inverse lengthscales in the terms of an atom, a bond and the whole.
        reach: How far a step may change z at first.
        rates: The stiffness falls like exp(-rate · t) with each trait t that `Topology` gives.
        terms: The polynomials in z that all of a kind share: their coefficients from z to z⁴,
            and the mean and standard deviation of their size.
    """

    stiffness: float
    spring: tuple[float, float]
    alike: float
    own: tuple[float, float]
    shared: tuple[float, float, float]
    reach: float
    rates: tuple[float, ...] = ()
    terms: tuple[tuple[tuple[float, float, float, float], float, float], ...] = ()


Z1, Z2, Z3, Z4 = (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)
COS2, COS3, MORSE = (0, 2, 0, 0), (-3, 0, 4, 0), (0, -0.5, 0, 0.25)

FAMILIES = {
    "bond": Family(
        5.3, (1.0, 0.11), 0.055, (0.0074, 0.32), (0.45, 0.31, 0.0052), 0.5,
        (-0.018, -0.17, 1.2), ((Z1, -0.015, 0.025),),
    ),
    "link": Family(
        4.1, (1.0, 0.61), 0.48, (0.065, 1.1), (0.31, 0.1, 0.018), 0.5,
        (), ((Z1, 0, 1.6), (Z2, 0, 1.0)),
    ),
    "surface": Family(
        4.0, (0.4, 0.4), 0, (0.03, 1.0), (0.3, 0, 0.02), 0.5,
        (), ((MORSE, 0.3, 2), (Z1, 0, 2), (Z2, 0, 2), (Z3, 0, 2)),
    ),
    "metal": Family(
        2.0, (0.1, 0.1), 0, (0.03, 0.5), (0.1, 0, 0.03), 0.5,
        (), ((MORSE, 0.7, 2), (Z1, 0, 2), (Z2, 0, 2), (Z3, 0, 2)),
    ),
    "span": Family(
        4.9, (1.0, 0.15), 0.079, (0.0052, 0.54), (1.0, 0, 0.0058), 0.5,
        (0.46, -0.3, 1.2), ((Z1, 0.019, 0.032),),
    ),
    "angle": Family(
        4.3, (1.0, 0.16), 0.12, (0.0052, 0.56), (0.58, 1.3, 0.0069), 0.3,
        (0.33, 0.14, -0.11, -0.073), ((Z1, 0.28, 0.5),),
    ),
    "line": Family(
        1.5, (1, 0.4), 0, (0.1, 0.5), (0.3, 0.3, 0.03), 0.4,
        (), (),
    ),
    "torsion": Family(
        0.023, (1.0, 0.34), 0, (0.12, 0.89), (0.075, 3.2, 0.28), 0.6,
        (4.7, -0.38, -0.49), ((COS2, -0.0091, 0.012), (COS3, 0.0044, 0.0027)),
    ),
    "twist": Family(
        0.14, (1.0, 0.49), 0, (0.11, 0.4), (0.02, 0.087, 0.1), 0.5,
        (9.6, -0.028, 0.043), ((COS2, -0.023, 0.041),),
    ),
    "plane": Family(
        0.05, (1.0, 0.3), 0, (0.28, 0.36), (0.16, 0.17, 0.029), 0.5,
        (0.23,), ((Z2, 0.26, 0.55),),
    ),
    "contact": Family(
        0.27, (0.74, 0.7), 0, (0.21, 1.1), (1.9, 0, 0.016), 0.7,
        (0.89, -0.22, -0.2), ((Z1, 0, 0.01), (Z2, 0, 0.008), (Z4, 0.002, 0.001)),
    ),
    "hydrogen": Family(
        0.18, (0.38, 0.42), 0, (0.36, 1.7), (2.1, 0, 0.23), 0.6,
        (), ((Z1, -0.0023, 0.032), (Z2, -0.01, 0.034), (Z4, -0.00056, 0.003)),
    ),
    "place": Family(
        1.0, (1, 1.0), 0, (0.3, 1.0), (0, 0, 0.1), 1.5,
        (), (),
    ),
}  # fmt: skip

AMPLITUDES = 0.0005, 0.00034, 0.0019
"""The variances of the terms of an atom, a bond and the whole."""

EMBEDDING = (2, 3), 5.0
"""The powers of z in a metal atom's density of neighbours, and the standard deviation of the
energy for each unit of its root."""
