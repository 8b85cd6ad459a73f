"""Spread a conductor over a heated plate, from an adjoint solver's gradients, beside L-BFGS-B.

The plate is held cold along the middle of one edge. Each of its 36 tiles has a log conductivity,
and the cost is the mean squared temperature plus the price of the material.
"""

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import splu

import kpm

TILES, CELLS, PRICE = 6, 24, 0.05

step = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(CELLS - 1, CELLS))
same = sparse.eye_array(CELLS)
cold = sparse.eye_array(CELLS**2).tocsr()[CELLS // 3 : CELLS // 2]
faces = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step), cold]).tocsr()
spread = np.eye(TILES).repeat(CELLS // TILES, 0)
shares = sparse.diags_array(1 / abs(faces).sum(1)) @ abs(faces) @ np.kron(spread, spread)


def cost(x):
    """One solve for the temperatures, and one adjoint solve for all 36 derivatives."""
    conductance = np.exp(shares @ x)
    solver = splu((faces.T @ sparse.diags_array(conductance) @ faces).tocsc())
    temperature = solver.solve(np.full(CELLS**2, 1 / CELLS**2))
    adjoint = solver.solve(2 * temperature / CELLS**2, trans="T")
    slope = -(conductance * (faces @ temperature) * (faces @ adjoint)) @ shares
    material = PRICE * np.exp(x) / len(x)
    return np.mean(temperature**2) + material.sum(), slope + material


start = np.zeros(TILES**2)
ours = optimize.minimize(cost, start, jac=True, method=kpm.minimize, options={"gtol": 1e-5})
theirs = optimize.minimize(
    cost, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-5, "ftol": 0}
)
for name, result in {"kpm": ours, "L-BFGS-B": theirs}.items():
    print(f"{name:<9} {result.nfev:3} solves, cost {result.fun:.6f}")
print("Conductivity, with the cold edge on top:")
print(np.exp(ours.x).reshape(TILES, TILES).round(1))
