"""A study's ensemble of models at one moment."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.linalg import hadamard
from scipy.special import expit, softmax

from kpm.models.fitting import MOST_AXES, laplace_axes, shift
from kpm.space.parameters import Array
from kpm.surrogates.beam.beam import Beam
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.ensemble import weighing
from kpm.surrogates.ensemble.broad import refitted
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.recipes import CHAMPION, LOCAL, PLAIN
from kpm.surrogates.hyperparameters import Hyperparameters
from kpm.surrogates.scaling import LEVEL
from kpm.surrogates.sides.limits import Limits
from kpm.surrogates.spec import ModelSpec
from kpm.surrogates.state import MemberState, State, unpack

SHARE = 0.1, 0.85
"""The least and the most of the queries that the local model then gets."""

MIXED = 0.3
"""And the most in a mixed space, where it polishes one combination of the discrete settings."""


class Fit:
    """What a `state` makes of the results. Nothing in it ever changes.

    A member is built when it is first needed, unless it is among those `built` already.

    Attributes:
        relative: No result tells the level of the objective.
        beam: If there is one, it answers in place of the ensemble, which is not kept up.
    """

    limits: Limits | None = None  # the fitter adds them, if the study has any

    def __init__(
        self,
        spec: ModelSpec,
        data: Dataset,
        state: State,
        built: Mapping[str, Member],
        beam: Beam | None = None,
    ) -> None:
        self.spec, self.data, self.state, self._built = spec, data, state, dict(built)
        self.beam = beam
        self._samples: dict[str, list[Member]] = {}
        levels = (field.rows.level.abs() > LEVEL for field in data.fields if field.has_units)
        levelled = any(level.any() for level in levels)
        self.relative = not (levelled if data.fields else spec.observes_level)

    def member(self, name: str) -> Member:
        if name == PLAIN and name not in {*self._built, *self.state.members}:
            self._built[name] = refitted(Member(self.spec, self.data, PLAIN, MemberState()))
        if name not in self._built:
            member = Member(self.spec, self.data, name, self.state.members[name])
            self._built[name] = member if self.beam is None else refitted(member)
        return self._built[name]

    def modules(self, name: str) -> Hyperparameters | None:
        """A member's, if it has been built. They are never fitted again, so they can be shared."""
        return self._built[name].own if name in self._built else None

    @property
    def broad(self) -> Member:
        """The model of the whole space that is believed most, or the local one if it is alone."""
        return self.member(front(self.state.members))

    @property
    def plain(self) -> Member:
        """The unwarped model of the whole space. A local search only fits it when asked."""
        return self.member(PLAIN)

    @property
    def answer(self) -> Member:
        """The one whose optimum is recommended."""
        return self.member(self.state.answer)

    def draw(self, rng: np.random.Generator, pending: Array) -> Member:
        """The model under which to choose one query, while these unit points are `pending`.

        A descent takes one step at a time, so the rest of a batch looks elsewhere.
        """
        if rng.random() < self._local_share():
            local = self.member(LOCAL)
            busy = (
                self.spec.reads_slopes and (local.distance(pending) < 2 * local.state.reach).any()
            )
            if not busy or len(self.state.members) == 1:
                return local
        weights = self.weights()
        member = self.member(
            next(iter(weights))
            if len(weights) == 1
            else rng.choice([*weights], p=[*weights.values()])
        )
        if member.state.axes is None or not self.spec.samples_each_round:
            return member
        axes = unpack(member.state.axes)
        return _shifted(member, rng.standard_normal(len(axes)) @ axes)

    def _local_share(self) -> float:
        """If only the answer counts, the local model and the rest each get some of the queries."""
        state = self.state
        if LOCAL not in state.members or state.spent is not None:
            return 0.0
        share = float(descends(state))
        if self.spec.definition.goal == "best" and not state.members[LOCAL].patience:
            share = float(np.clip(expit(local_lead(state.members) / 2 + 1), *SHARE))
        return min(share, MIXED) if self.spec.mixed and len(state.members) > 1 else share

    def weights(self) -> dict[str, float]:
        """Those of the models of the whole space."""
        beliefs = _beliefs(self.state.members)
        return dict(zip(beliefs, softmax([*beliefs.values()]).tolist(), strict=True))

    def samples(self, member: Member) -> list[Member]:
        """Equally likely members, whose mixture carries the doubt about its hyperparameters.

        They are four opposite pairs, each a standard deviation along every axis of a Laplace
        approximation. Where there is none, the member stands for all.
        """
        if member.name not in self._samples:
            fitted = self.spec.definition.fit and member.scaling.scale
            axes = laplace_axes(member.model) if fitted else None
            self._samples[member.name] = [member]
            if axes is not None:
                moves = hadamard(MOST_AXES)[:4, : len(axes)] @ axes
                self._samples[member.name] = [_shifted(member, m) for m in (*moves, *-moves)]
        return self._samples[member.name]


def _shifted(member: Member, move: Array) -> Member:
    sample = member.changed()
    shift(sample.model, move)
    return sample


def _beliefs(members: Mapping[str, MemberState]) -> dict[str, float]:
    broad = {name: each for name, each in members.items() if name not in (LOCAL, CHAMPION)}
    return {name: weighing.belief(name, each) for name, each in broad.items()}


def front(members: Mapping[str, MemberState]) -> str:
    """The name of `Fit.broad`."""
    beliefs = _beliefs(members)
    return max(beliefs, key=beliefs.__getitem__, default=LOCAL)


def local_lead(members: Mapping[str, MemberState]) -> float:
    """By how many nats the local model is believed more than the best of the others."""
    if LOCAL not in members:
        return -np.inf
    return weighing.belief(LOCAL, members[LOCAL]) - max(_beliefs(members).values(), default=-np.inf)


def descends(state: State) -> bool:
    """Whether the local model chooses the next query."""
    if state.spent is not None or LOCAL not in state.members:
        return False
    return state.members[LOCAL].patience > 0 or local_lead(state.members) > 0
