"""The built-in kinds of feedback. Each also takes the arguments of `Feedback`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from kpm.study.checks import count, flag, known_names, ordered
from kpm.study.feedback import offsets as geometry
from kpm.study.feedback.base import Feedback
from kpm.study.feedback.fields import Binned, Field, Numbers, Outcome, Symmetric
from kpm.study.space.space import Space

if TYPE_CHECKING:
    from torch import Tensor

    from kpm.functionals import Functionals
    from kpm.study.feedback.builder import FunctionalBuilder


class Value(Feedback):
    """The objective at `params`, told as a number."""

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Functionals:
        return f.value(x)


class Silent(Feedback):
    """Earns the reward and observes nothing. It is told as None."""

    def fields(self, reals: list[str]) -> Sequence[Field]:
        return []

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Sequence[Functionals]:
        return []


class Gradient(Feedback):
    """Partial derivatives in your units: a sequence in the space's order, or a dict by name.

    Args:
        wrt: The real parameters that are differentiated, in the order told. By default, all.
        with_value: Tell `(value, gradient)`.
    """

    def __init__(
        self, wrt: Sequence[str] | None = None, *, with_value: bool = False, **common: Any
    ) -> None:
        super().__init__(**common)
        self.wrt = None if wrt is None else ordered("wrt", wrt)
        self.with_value = flag("with_value", with_value)

    def fields(self, reals: list[str]) -> Sequence[Field]:
        names = reals if self.wrt is None else self.wrt
        known_names("real parameter", names, dict.fromkeys(reals))
        if not names or len(set(names)) < len(names):
            raise ValueError(f"{self.name} needs real parameters, each once, not {names}")
        gradient = Numbers("gradient", labels=names, columns=[f"d_{name}" for name in names])
        return [Numbers(), gradient] if self.with_value else [gradient]

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Sequence[Functionals]:
        return [f.value(x)] * self.with_value + [f.gradient(x, self.wrt)]

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "wrt": self.wrt, "with_value": self.with_value}


class Hessian(Feedback):
    """The matrix of second derivatives in your units, over at most 20 real parameters.

    Args:
        with_value: Tell `(value, hessian)`.
        with_gradient: Tell `(gradient, hessian)`, or with both `(value, gradient, hessian)`.
    """

    def __init__(
        self, *, with_value: bool = False, with_gradient: bool = False, **common: Any
    ) -> None:
        super().__init__(**common)
        self.with_value = flag("with_value", with_value)
        self.with_gradient = flag("with_gradient", with_gradient)

    def fields(self, reals: list[str]) -> Sequence[Field]:
        if not 0 < len(reals) <= 20:
            raise ValueError(f"{self.name} needs 1 to 20 real parameters, not {len(reals)}")
        lower = [Numbers()] * self.with_value + [*Gradient().fields(reals)] * self.with_gradient
        return [*lower, Symmetric("hessian", (len(reals), len(reals)))]

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Sequence[Functionals]:
        return (
            [f.value(x)] * self.with_value + [f.gradient(x)] * self.with_gradient + [f.hessian(x)]
        )

    def _options(self) -> dict[str, Any]:
        more = {"with_value": self.with_value, "with_gradient": self.with_gradient}
        return {**super()._options(), **more}


class Duel(Feedback):
    """Which is better: "a" (`params`), "b" (`other`) or "tie", whatever `maximize` says.

    Args:
        likelihood: "probit", or the paper's "least-squares".
        reward: What a duel earns: the "average" of its points, or the "first".
        allow_self: Let a point duel itself, which is how regret stops growing in the paper.
    """

    points = 2

    def __init__(
        self,
        *,
        likelihood: str = "probit",
        reward: str = "average",
        allow_self: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        if reward not in ("average", "first"):
            raise ValueError(f"reward must be 'average' or 'first', not {reward!r}")
        self._field, self.allow_self = (
            Outcome(likelihood=likelihood),
            flag("allow_self", allow_self),
        )
        self._choices = {"likelihood": likelihood, "reward": reward, "allow_self": self.allow_self}

    def fields(self, reals: list[str]) -> Sequence[Field]:
        return [self._field]

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Functionals:
        return f.value(x).sum(x.new_tensor([1, -1]))

    def reward(self, f: FunctionalBuilder, x: Tensor) -> Functionals:
        return super().reward(f, x[..., :1, :] if self._choices["reward"] == "first" else x)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), **self._choices}


class Screen(Feedback):
    """f at `params + offset`, one number for each row of `offsets`. It is invasive by default.

    Offsets of shape height x width x parameters take an image. More than `bins` pixels are
    averaged over an even grid of at most that many cells, each read as f at its centroid, so the
    cells should be smaller than the features of f.
    """

    def __init__(
        self, offsets: ArrayLike, *, bins: int = 100, invasive: bool = True, **common: Any
    ) -> None:
        super().__init__(invasive=invasive, **common)
        self.offsets, self.bins = geometry.checked(offsets), count("bins", bins, 1, 1024)
        self._nodes = self.offsets.reshape(-1, self.offsets.shape[-1])
        self._field = Numbers("screen", self.offsets.shape[:-1])
        if len(self._nodes) > bins:
            cells, self._nodes = geometry.binned(self._nodes, self.bins)
            self._field = Binned("screen", self.offsets.shape[:-1], cells)

    def fields(self, reals: list[str]) -> Sequence[Field]:
        return [self._field]

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Functionals:
        return f.at(x, self._nodes)

    def _check(self, space: Space) -> None:
        geometry.on_cube(self.offsets, space)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "offsets": self.offsets.tolist(), "bins": self.bins}


BUILT_IN: dict[str, type[Feedback]] = {
    kind.__name__: kind for kind in (Value, Silent, Gradient, Hessian, Duel, Screen)
}
