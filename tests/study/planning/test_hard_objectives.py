"""Objectives that one stationary Gaussian model gets confidently wrong. All are minimised."""

import numpy as np

import kpm

SQUARE, BRANIN, WIDE = [(0, 1)] * 2, [(-5, 10), (0, 15)], [(-2, 2)] * 2


def branin(x):
    valley = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10 - 5 / (4 * np.pi)


def goldstein_price(point):
    x, y = point
    a = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    b = 18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2
    return a * (30 + (2 * x - 3 * y) ** 2 * b) - 3


def bowl(x):
    return (x[0] - 0.3) ** 2 + (x[1] - 0.4) ** 2


def penalised(x):
    return 1e5 if x.sum() > 1.2 else bowl(x)


def wall(x):
    return np.expm1(30 * ((x[0] - 0.3) ** 2 + (x[1] - 0.6) ** 2))


def slope(f, x):
    return np.array([f(x + 1e-20j * e).imag / 1e-20 for e in np.eye(len(x))])


def point(params):
    return np.array([*params.values()])


def run(box, feedback, read, budget, seed=0, **options):
    space = {f"x{i}": side for i, side in enumerate(box)}
    study = kpm.Study(space, feedback, maximize=False, seed=seed, **options)
    for _ in range(budget):
        query = study.ask()
        study.tell(query, read(query.id, *map(point, query.points)))
    return study


def values(f, box, budget, **options):
    return run(box, kpm.Value(), lambda _, x: f(x), budget, **options)


def mistyped(**options):
    return run(BRANIN, kpm.Value(), lambda i, x: (branin(x) + 0.4) * 100 ** (i == 9), 30, **options)


def garbled(**options):
    def read(i, x):
        return np.random.default_rng(0).normal(0, 2000, 2) if i == 9 else slope(branin, x)

    return run(BRANIN, kpm.Gradient(), read, 25, **options)


def steep_slopes(**options):
    return run(WIDE, kpm.Gradient(), lambda _, x: slope(goldstein_price, x), 30, **options)


def careless(**options):
    def read(i, a, b):
        return "a" if i % 3 == 0 or bowl(a) < bowl(b) else "b"

    return run(SQUARE, kpm.Duel(), read, 45, **options)


CASES = {
    "penalty": (lambda **o: values(penalised, SQUARE, 20, **o), penalised, 1e-5),
    "goldstein-price": (lambda **o: values(goldstein_price, WIDE, 40, **o), goldstein_price, 1),
    "its slopes": (steep_slopes, goldstein_price, 1),
    "wall": (lambda **o: values(wall, SQUARE, 30, **o), wall, 0.01),
    "mistyped": (mistyped, branin, 1e-3),
    "garbled": (garbled, branin, 1e-3),
    "careless": (careless, bowl, 0.01),
}
