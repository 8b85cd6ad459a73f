"""Batches of linear functionals: weighted sums of values and derivatives of f at known points.

Everything that can be earned or measured is one. Start from `value`, `difference`, `gradient`,
`directional` or `hessian`, then add, scale, `sum` and `stack` them.
"""

from kpm.functionals.operators import (
    Functionals,
    difference,
    directional,
    gradient,
    hessian,
    stack,
    value,
)

__all__ = ["Functionals", "difference", "directional", "gradient", "hessian", "stack", "value"]
