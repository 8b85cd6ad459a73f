"""The built-in kinds of feedback. Each also takes the arguments of `Feedback`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from kpm._checks import count, flag, known_names, number, ordered
from kpm.feedback import offsets as geometry
from kpm.feedback.base import Feedback
from kpm.feedback.choices import Pick, Rank
from kpm.feedback.fields import Binned, Field, Numbers, Outcome, Symmetric
from kpm.feedback.outputs import Outputs
from kpm.space.parameters import Array
from kpm.space.space import Space

if TYPE_CHECKING:
    from torch import Tensor

    from kpm.feedback.builder import FunctionalBuilder
    from kpm.functionals import Functionals

MAX_HESSIAN, MAX_BINS = 20, 1024
"""Past these, a few results would have more rows than one Cholesky factor should."""

CAMERA_CALIBRATION, MAX_CALIBRATION = 0.1, 3.0
"""A camera's scale is seldom known better than the first. Past the second, percent are meant."""


class Value(Feedback):
    """The objective at `params`, told as a number. Its arguments are those of `Feedback`.

    Examples:
        >>> kpm.Study({"x": (0, 1)}, kpm.Value(noise=0.1)).add({"x": 0.5}, 3).result
        3.0
    """

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Functionals:
        return f.value(x)


class Silent(Feedback):
    """Earns the reward and observes nothing. It is told as None.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, [kpm.Silent(), kpm.Screen([0.0, 0.1])])
        >>> study.add({"x": 0.5}, feedback="silent").status
        'done'
    """

    def fields(self, reals: list[str]) -> Sequence[Field]:
        return []

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Sequence[Functionals]:
        return []


class Gradient(Feedback):
    """Partial derivatives in your units: a sequence in the space's order, or a dict by name.

    Args:
        wrt: The real parameters that are differentiated, in the order told. By default, all.
        with_value: Tell `(value, gradient)`.
        name: This and `cost`, `invasive` and `noise` are those of `Feedback`.

    Raises:
        ValueError: In `Study`, if `wrt` names anything but real parameters.

    Examples:
        >>> study = kpm.Study({"x": (0, 1), "y": (0, 1)}, kpm.Gradient(with_value=True))
        >>> study.tell(study.ask(), (3, {"x": 1, "y": None})).result
        [3.0, [1.0, None]]
    """

    def __init__(
        self,
        wrt: Sequence[str] | None = None,
        *,
        with_value: bool = False,
        name: str | None = None,
        cost: float = 1.0,
        invasive: bool = False,
        noise: Any = None,
    ) -> None:
        super().__init__(name=name, cost=cost, invasive=invasive, noise=noise)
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
        name: This and `cost`, `invasive` and `noise` are those of `Feedback`.

    Raises:
        ValueError: In `Study`, if there are too many real parameters, or none.

    Examples:
        >>> kpm.Study({"x": (0, 1)}, kpm.Hessian()).add({"x": 0.5}, [[-2]]).result
        [[-2.0]]
    """

    def __init__(
        self,
        *,
        with_value: bool = False,
        with_gradient: bool = False,
        name: str | None = None,
        cost: float = 1.0,
        invasive: bool = False,
        noise: Any = None,
    ) -> None:
        super().__init__(name=name, cost=cost, invasive=invasive, noise=noise)
        self.with_value = flag("with_value", with_value)
        self.with_gradient = flag("with_gradient", with_gradient)

    def fields(self, reals: list[str]) -> Sequence[Field]:
        if not 0 < len(reals) <= MAX_HESSIAN:
            raise ValueError(
                f"{self.name} needs 1 to {MAX_HESSIAN} real parameters, not {len(reals)}"
            )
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

    A judge may instead tell the probability of "a", as a float.

    Args:
        likelihood: "probit", or the paper's "least-squares".
        reward: What a duel earns: the "average" of its points, or the "first".
        allow_self: Let a point duel itself, which is how regret stops growing in the paper.
        name: This and `cost`, `invasive` and `noise` are those of `Feedback`.

    Raises:
        ValueError: If `likelihood` or `reward` is none of those.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Duel())
        >>> study.tell(study.ask(), "tie").result
        'tie'
    """

    points = 2

    def __init__(
        self,
        *,
        likelihood: str = "probit",
        reward: str = "average",
        allow_self: bool = False,
        name: str | None = None,
        cost: float = 1.0,
        invasive: bool = False,
        noise: Any = None,
    ) -> None:
        super().__init__(name=name, cost=cost, invasive=invasive, noise=noise)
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

    def _is_unordered(self) -> bool:
        return self._choices["reward"] == "average"


class Screen(Feedback):
    """f at `params + offset`, one number for each row of `offsets`. It is invasive by default.

    Offsets of shape height x width x parameters take an image. More than `bins` pixels are
    averaged over an even grid of at most that many cells, each read as f at its centroid, so the
    cells should be smaller than the features of f.

    Args:
        offsets: In your units, with a number for each parameter along the last axis.
        bins: The most cells that the model reads.
        calibration: The true offsets are `offsets @ (I + E)`, and this is the standard deviation of
            E's entries: 1 if the mounting is unknown. The study then looks for one spot in each
            image, and learns the map. By default it does so with 0.1 for an image, where it can.
        name: This and `cost`, `invasive` and `noise` are those of `Feedback`.

    Raises:
        ValueError: If the offsets are not rows of finite numbers, or are too many. In `Study`, if
            a `calibration` cannot be learned there.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, [kpm.Value(), kpm.Screen([-0.1, 0.0, 0.1])])
        >>> study.add({"x": 0.5}, [1, 3, 2], feedback="screen").result
        [1.0, 3.0, 2.0]
    """

    def __init__(
        self,
        offsets: ArrayLike,
        *,
        bins: int = 100,
        calibration: float | None = None,
        name: str | None = None,
        cost: float = 1.0,
        invasive: bool = True,
        noise: Any = None,
    ) -> None:
        super().__init__(name=name, cost=cost, invasive=invasive, noise=noise)
        self.offsets, self.bins = geometry.checked(offsets), count("bins", bins, 1, MAX_BINS)
        self.calibration = None if calibration is None else number("calibration", calibration)
        if not 0 <= (self.calibration or 0) <= MAX_CALIBRATION:
            raise ValueError(
                f"calibration must be from 0 to {MAX_CALIBRATION:g}, not {calibration}: it is a "
                "share, such as 0.3 for 30%"
            )
        self._nodes = self.offsets.reshape(-1, self.offsets.shape[-1])
        self._field = Numbers("screen", self.offsets.shape[:-1])
        if len(self._nodes) > bins:
            cells, self._nodes = geometry.binned(self._nodes, self.bins)
            self._field = Binned("screen", self.offsets.shape[:-1], cells)

    def fields(self, reals: list[str]) -> Sequence[Field]:
        return [self._field]

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Functionals:
        return f.at(x, self._nodes)

    def _view(self) -> tuple[Array, float | None]:
        usual = CAMERA_CALIBRATION if self.offsets.ndim > 2 else None
        return self.offsets, usual if self.calibration is None else self.calibration

    def _with_offsets(self, change: Callable[[Any], Any]) -> Feedback:
        screen = copy(self)
        screen.offsets, screen._nodes = change(self.offsets), change(self._nodes)
        return screen

    def _check(self, space: Space) -> None:
        geometry.on_cube(self.offsets, space)

    def _options(self) -> dict[str, Any]:
        more = {} if self.calibration is None else {"calibration": self.calibration}
        return {
            **super()._options(),
            "offsets": geometry.packed(self.offsets),
            "bins": self.bins,
        } | more


BUILT_IN: dict[str, type[Feedback]] = {
    kind.__name__: kind
    for kind in (Value, Silent, Gradient, Hessian, Duel, Pick, Rank, Screen, Outputs)
}
