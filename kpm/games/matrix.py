"""Classical partial monitoring: a matrix of losses and a matrix of symbols."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpm.acquisition.mixture import Array
from kpm.games import checks
from kpm.games.linear import LinearGame
from kpm.games.structure.classification import neighbourhood
from kpm.games.structure.observability import ROUNDING, resolution, unseen


class MatrixGame(LinearGame):
    """Under outcome i, action a loses `losses[a][i]` unseen, and is shown `symbols[a][i]`.

    It is the linear game whose θ is the distribution of the outcomes, with rewards −losses and an
    indicator row for each symbol. θ lies in the simplex, so the cells do too, and its prior has
    mean 1/d and covariance I − 11ᵀ/d. This embedding is ours: that of the paper's appendix A.2
    leaves θ free. A player is told the symbol.

    Args:
        losses: `k x d`, for k actions and d outcomes.
        symbols: `k x d` words or numbers.
        names: What to call the actions in explanations.

    Raises:
        ValueError: If the two tables differ in shape, or a loss is not finite.

    Examples:
        >>> game = kpm.games.MatrixGame([[1, 0], [0, 1]], [["-", "-"], ["bad", "good"]])
        >>> game.classify().regime
        'local'
    """

    def __init__(
        self,
        losses: ArrayLike | Iterable[ArrayLike],
        symbols: Iterable[Iterable[Hashable]],
        names: Iterable[str] | None = None,
    ) -> None:
        self.losses = checks.vectors(losses, "losses")
        k, d = self.losses.shape
        rows = checks.listed(symbols, "symbols", k)
        self.symbols = [_symbols(row, action, d) for action, row in enumerate(rows)]
        self._alphabets = [{s: i for i, s in enumerate(dict.fromkeys(r))} for r in self.symbols]
        indicators = (
            np.equal.outer(np.arange(len(alphabet)), [alphabet[s] for s in row])
            for row, alphabet in zip(self.symbols, self._alphabets, strict=True)
        )
        super().__init__(-self.losses, checks.matrices(indicators, d), names=names)

    def estimator(self, a: int, b: int) -> list[dict[Hashable, float]]:
        """The v with `losses[a][i] − losses[b][i] = Σ_c v[c][symbols[c][i]]` for each outcome i.

        If action c is drawn with probability `p[c]` and shows s, `v[c][s] / p[c]` is an unbiased
        estimate of the difference (Lattimore and Szepesvári, Bandit Algorithms, equation 37.3).
        For locally observable neighbours, v is zero outside their neighbourhood.

        Raises:
            ValueError: If `a` or `b` is no action, or no symbols reveal their difference.
        """
        a, b = checks.index(a, len(self), "a"), checks.index(b, len(self), "b")
        difference = self.losses[a] - self.losses[b]
        for actions in (sorted(set(neighbourhood(self, a, b))), list(range(len(self)))):
            missing = unseen(difference, [self._spans[c] for c in actions])
            if np.linalg.norm(missing) <= resolution(self.losses):
                rows = np.concatenate([self.operators[c] for c in actions])
                weights = iter(np.linalg.lstsq(rows.T, difference)[0].tolist())
                return [
                    {symbol: next(weights) if c in actions else 0.0 for symbol in alphabet}
                    for c, alphabet in enumerate(self._alphabets)
                ]
        raise ValueError(f"no symbols reveal the difference in loss between actions {a} and {b}")

    def observe(self, action: int, theta: ArrayLike, rng: np.random.Generator) -> Hashable:
        """The symbol that `action` is shown for an outcome drawn from the distribution `theta`."""
        cumulative = np.cumsum(theta)
        return self.symbols[action][cumulative.searchsorted(rng.random() * cumulative[-1], "right")]

    def _truth(self, theta: ArrayLike) -> Array:
        return checks.distribution(theta, self.dimension, "theta")

    def _reading(self, action: int, result: Any) -> Array:
        alphabet = self._alphabets[action]
        if not isinstance(result, Hashable) or result not in alphabet:
            raise ValueError(f"action {action} shows one of {list(alphabet)}, not {result!r}")
        return (np.arange(len(alphabet)) == alphabet[result]).astype(float)

    def _standardise(self, rows: Array) -> tuple[Array, Array]:
        return rows.mean(1), rows - rows.mean(1, keepdims=True)

    def _contenders(self) -> Array:
        return np.unique(self.rewards[self._pareto], axis=0)

    def _points(self, rewards: Array) -> Array:
        """With θ ≥ 0 the hull of the losses gains a ray along each axis.

        A projective map, which keeps the faces, brings those rays in from infinity as points.
        """
        excess = rewards.max(0) - rewards
        excess[excess <= ROUNDING * np.abs(rewards).max()] = 0
        excess /= excess.sum(1).max() or 1
        return np.vstack([excess / (1 + excess.sum(1, keepdims=True)), np.eye(self.dimension)])


def _symbols(given: Any, action: int, count: int) -> list[Hashable]:
    row = list(given) if np.iterable(given) and not isinstance(given, Mapping) else []
    if len(row) != count or not all(isinstance(s, Hashable) and s == s for s in row):
        raise ValueError(
            f"action {action} needs {count} symbols, one word or number for each outcome, "
            f"not {given!r:.60}"
        )
    return row
