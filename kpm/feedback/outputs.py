"""Several outputs that are read together, and the known objective of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

from kpm._checks import flag, known_names, mapping, number, ordered, same_names, short
from kpm.feedback.base import Feedback
from kpm.feedback.fields import Field, Numbers

if TYPE_CHECKING:
    from torch import Tensor

    from kpm.feedback.builder import FunctionalBuilder
    from kpm.functionals import Functionals

MAX_OUTPUTS = 100

Composite = Callable[[Mapping[str, "Tensor"]], "Tensor"]
"""The objective, from a tensor of any one shape for each output."""


class Outputs(Feedback):
    """Several named numbers at `params`, of which the study's `objective` is a known function.

    They are told as a list or a dict, with None for one that is missing.

    Args:
        names: Those of the outputs, at most 100. Kinds that share a name read the same output.
        with_gradient: Tell `(values, jacobian)`, with a row of the Jacobian for each output.
        name: This and `cost`, `invasive` and `noise` are those of `Feedback`.

    Raises:
        ValueError: If the names are not distinct text.

    Examples:
        >>> screen, target = kpm.Outputs(["x", "width"]), kpm.Match({"x": 0, "width": 0.1})
        >>> study = kpm.Study({"k": (0, 1)}, screen, objective=target)
        >>> study.tell(study.ask(), {"x": 0.3, "width": None}).result
        [0.3, None]
    """

    def __init__(
        self,
        names: Sequence[str],
        *,
        with_gradient: bool = False,
        name: str | None = None,
        cost: float = 1.0,
        invasive: bool = False,
        noise: Any = None,
    ) -> None:
        super().__init__(name=name, cost=cost, invasive=invasive, noise=noise)
        self.names = ordered("names", names)
        self.with_gradient = flag("with_gradient", with_gradient)
        text = all(isinstance(each, str) and each.strip() for each in self.names)
        if not text or not 0 < len(self.names) == len(set(self.names)) <= MAX_OUTPUTS:
            raise ValueError(f"give 1 to {MAX_OUTPUTS} outputs a name each, not {short(names)}")

    def fields(self, reals: list[str]) -> Sequence[Field]:
        values = Numbers("outputs", labels=self.names, columns=self.names)
        if self.with_gradient and not reals:
            raise ValueError(f"{self.name} needs real parameters for its Jacobian")
        return [values, Jacobian(self.names, reals)] if self.with_gradient else [values]

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Sequence[Functionals]:
        """What it reads of each output."""
        return [f.value(x), f.gradient(x)] if self.with_gradient else [f.value(x)]

    def _outputs(self) -> list[str]:
        return self.names

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "names": self.names, "with_gradient": self.with_gradient}


class Jacobian(Numbers):
    """A gradient for each output. Both the rows and their entries may be dicts by name."""

    def __init__(self, outputs: list[str], reals: list[str]) -> None:
        columns = [f"d_{output}_{real}" for output in outputs for real in reals]
        super().__init__("jacobian", (len(outputs), len(reals)), columns=columns)
        self._rows = {name: Numbers(f"the gradient of {name}", labels=reals) for name in outputs}

    def parse(self, told: Any) -> Any:
        if isinstance(told, Mapping):
            same_names("jacobian row", told, self._rows)
            told = [row.parse(told[name]) for name, row in self._rows.items()]
        return super().parse(told)


@dataclass(frozen=True)
class Match:
    """The distance of some outputs from their `targets`, as an objective that is minimised.

    Args:
        targets: By the name of each output that counts.
        norm: 1 adds the distances up, 2 is Euclid's, and `math.inf` takes the largest.

    Raises:
        ValueError: If there is no target, or `norm` is less than 1.

    Examples:
        >>> kpm.Match({"x": 0, "y": 1}, norm=1)({"x": torch.tensor(3.0), "y": torch.tensor(0.0)})
        tensor(4.)
    """

    targets: Mapping[str, float]
    norm: float = 2

    def __post_init__(self) -> None:
        given = mapping("targets", self.targets)
        targets = {name: number(f"the target of {name}", given[name]) for name in given}
        norm = math.inf if self.norm in (math.inf, "inf") else number("norm", self.norm)
        if not targets or norm < 1:
            raise ValueError(f"Match needs targets and a norm of at least 1, not {short(self)}")
        vars(self).update(targets=targets, norm=norm)

    def __call__(self, outputs: Mapping[str, Tensor]) -> Tensor:
        import torch

        misses = [(outputs[name] - target).abs() for name, target in self.targets.items()]
        if self.norm == math.inf:
            return reduce(torch.maximum, misses)
        if self.norm == 1:
            return reduce(torch.add, misses)
        total = reduce(torch.add, (miss**self.norm for miss in misses))
        return total.clamp_min(torch.finfo(total.dtype).tiny) ** (1 / self.norm)


def checked(objective: Any, outputs: list[str]) -> str | Composite:
    """An objective of these outputs: one of their names, a `Match` or a function."""
    if not outputs:
        raise ValueError(
            f"objective must be a Stencil or None, not {short(objective)}, unless some feedback "
            "is kpm.Outputs"
        )
    if objective is None and len(outputs) == 1:
        return outputs[0]
    if isinstance(objective, str | Match):
        used = [objective] if isinstance(objective, str) else list(objective.targets)
        known_names("output", used, outputs)
    elif not callable(objective):
        raise ValueError(
            "with several outputs, objective= is a kpm.Match, the name of one, or a function of "
            f"them, not {short(objective)}"
        )
    return objective
