"""Spread a conductor over a heated plate, from an adjoint solver's gradients, beside L-BFGS-B.

The plate is held cold along the middle of one edge. Each of its 36 tiles has a log conductivity,
and the cost is the mean squared temperature plus the price of the material. The same solver on a
mesh with a quarter of the cells serves as the prior.
"""

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import splu

import kpm

TILES, FINE, COARSE, PRICE = 6, 24, 12, 0.05


def solver(cells):
    """The cost and its gradient, on a mesh that is so many cells wide."""
    step = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(cells - 1, cells))
    same = sparse.eye_array(cells)
    cold = sparse.eye_array(cells**2).tocsr()[cells // 3 : cells // 2]
    faces = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step), cold]).tocsr()
    spread = np.eye(TILES).repeat(cells // TILES, 0)
    shares = sparse.diags_array(1 / abs(faces).sum(1)) @ abs(faces) @ np.kron(spread, spread)

    def cost(x):
        """One solve for the temperatures, and one adjoint solve for all 36 derivatives."""
        conductance = np.exp(shares @ x)
        factor = splu((faces.T @ sparse.diags_array(conductance) @ faces).tocsc())
        temperature = factor.solve(np.full(cells**2, 1 / cells**2))
        adjoint = factor.solve(2 * temperature / cells**2, trans="T")
        slope = -(conductance * (faces @ temperature) * (faces @ adjoint)) @ shares
        material = PRICE * np.exp(x) / len(x)
        return np.mean(temperature**2) + material.sum(), slope + material

    return cost


cost, coarse, start = solver(FINE), solver(COARSE), np.zeros(TILES**2)
ours = kpm.minimize(cost, start, jac=True, prior=coarse, gtol=1e-5)
alone = kpm.minimize(cost, start, jac=True, gtol=1e-5)
theirs = optimize.minimize(
    cost, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-5, "ftol": 0}
)
for name, result in {"kpm with the coarse mesh": ours, "kpm": alone, "L-BFGS-B": theirs}.items():
    print(f"{name:<24} {result.nfev:3} fine solves, cost {result.fun:.6f}")
print("Conductivity, with the cold edge on top:")
print(np.exp(ours.x).reshape(TILES, TILES).round(1))
