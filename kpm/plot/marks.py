"""Queries as marks. A mark's shape follows from the functionals that were read, not their kind."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse.linalg import lsqr

from kpm.acquisition.floors import TINY
from kpm.functionals import layout
from kpm.functionals.terms import Block, Term
from kpm.study import Observation, Outcome, inspection
from kpm.study.internal import Array, Definition

Shape = Literal["dot", "grid", "segment", "arrow", "ring", "visit", "failed", "pending"]


class Mark(NamedTuple):
    """What one part of a query did, at `n x d` points of the unit cube.

    | shape | functionals | `numbers` |
    |---|---|---|
    | dot | the objective at one point | its reading |
    | grid | values at several points, or sums of them | each point's reading of f, or NaN |
    | segment | the difference between two points | 1 for the better point, else 0 |
    | arrow | first derivatives | the gradient on the cube, as far as it was read |
    | ring | anything else, such as second derivatives | |
    | visit, failed, pending | none | |
    """

    shape: Shape
    points: Array
    numbers: Array = np.empty(0)


def marks(definition: Definition, record: Observation) -> Iterator[Mark]:
    kind, unit_x = definition.kinds[record.feedback], definition.space.encode(record.points)
    if record.status in ("failed", "pending"):
        yield Mark(record.status, unit_x)
        return
    if not kind.fields or kind.outputs:
        yield Mark("visit", unit_x)
        return
    operators = inspection.operators(definition, kind.name, unit_x)
    told = zip(kind.fields, kind.split(record.result), strict=True)
    result = kind.join([_verdict(p) if isinstance(f, Outcome) else p for f, p in told])
    for has_units, rows, read in zip(kind.has_units, operators, kind.readings(result), strict=True):
        better = -1 if has_units and not definition.maximize else 1
        parts = np.split(read, np.cumsum(layout.sizes(rows))[:-1])
        for block, readings in zip(layout.blocks(rows.flatten()), parts, strict=True):
            if not has_units and readings.any():  # beside a verdict, 0 is a pair left undecided
                readings = np.where(readings == 0, np.nan, readings)
            if np.isnan(readings).all():
                continue
            for mark in _block_marks(block, readings, better):
                if not has_units and mark.shape in ("dot", "grid"):
                    mark = mark._replace(numbers=mark.numbers * np.nan)  # only a sign was told
                elif mark.shape == "dot" and not np.isclose(mark.points, unit_x).all(1).any():
                    mark = mark._replace(shape="grid")
                yield mark


def _verdict(told: str | float) -> str:
    """A probability is drawn as the side that it favours."""
    return told if isinstance(told, str) else "a" if told > 0.5 else "b" if told < 0.5 else "tie"


def _block_marks(block: Block, readings: Array, better: int) -> Iterator[Mark]:
    read, orders = ~np.isnan(readings), {term.order for term in block}
    everywhere = np.unique(np.vstack([term.points.numpy() for term in block]), axis=0)
    if orders == {1} and len(everywhere) == 1:
        slopes = np.sum([_slopes(term) for term in block], 0)
        yield Mark("arrow", everywhere, _gradient(slopes[read], readings[read]))
        return
    if orders != {0}:
        yield Mark("ring", everywhere)
        return
    points = np.hstack([term.points[term.indices()].numpy() for term in block])[read]
    weights, readings = np.hstack([term.weights.numpy() for term in block])[read], readings[read]
    if weights.shape[1] == 1 and weights.all():
        yield Mark("dot" if len(read) == 1 else "grid", points[:, 0], readings / weights[:, 0])
    elif weights.shape[1] == 2 and np.allclose(weights[:, 0], -weights[:, 1], atol=0):
        for ends, signs, reading in zip(points, weights, readings, strict=True):
            yield Mark("segment", ends, (signs * reading * better > 0) * 1.0)
    else:
        yield Mark("grid", everywhere, np.full(len(everywhere), np.nan))


def _slopes(term: Term) -> Array:
    """`m x d`: first derivatives applied to each coordinate function."""
    directions = term.directions[0].expand(len(term.points), -1, -1)
    return term.apply(directions.flatten(0, 1)).numpy()


def _gradient(slopes: Array, readings: Array) -> Array:
    """The smallest gradient that explains the readings. Partial derivatives take one iteration."""
    norms = np.linalg.norm(slopes, axis=1).clip(TINY)
    return lsqr(slopes / norms[:, None], readings / norms)[0]
