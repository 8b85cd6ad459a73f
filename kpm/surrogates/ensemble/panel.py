"""A fit's voters: each one's own view of it, and how much care each takes."""

from __future__ import annotations

from copy import copy

import numpy as np

from kpm.feedback.records import Voter
from kpm.models.voters import LEFT, RANDOM, RIGHT
from kpm.space.parameters import Array
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.fit import Fit

CARELESS = 0.3
"""A voter who is expected to look at fewer of their questions than this share is named."""

WAYS = {RANDOM: "clicks at random", LEFT: "clicks on the left", RIGHT: "clicks on the right"}


class VoterFit(Fit):
    """A fit in which the objective is one voter's or, unless it is their `own`, only the answers.

    One who has not answered yet has the population's taste, with more doubt.
    """

    def __init__(self, whole: Fit, voter: str, own: bool) -> None:
        super().__init__(whole.spec, whole.data, whole.state, {})
        self.limits = whole.limits
        names = [*whole.data.voters, voter]
        self.whole, self._number, self._own = whole, names.index(voter), own

    def member(self, name: str) -> Member:
        if name not in self._built:
            self._built[name] = self._seen(self.whole.member(name))
        return self._built[name]

    def draw(self, rng: np.random.Generator, pending: Array) -> Member:
        return self._seen(self.whole.draw(rng, pending))

    def samples(self, member: Member) -> list[Member]:
        if member.name not in self._samples:
            whole = self.whole.member(member.name)
            self._samples[member.name] = [
                member if each is whole else self._seen(each) for each in self.whole.samples(whole)
            ]
        return self._samples[member.name]

    def _seen(self, member: Member) -> Member:
        view = copy(member)
        view.model = member.model.seen_by(self._number, self._own)
        vars(view).pop("process", None)
        return view


def voters(fit: Fit) -> list[Voter]:
    """In the order of their first results. Their care is judged by a model of the whole space."""
    fit = fit.whole if isinstance(fit, VoterFit) else fit
    verdict = fit.broad.model.verdict() if fit.data.has_panel else None
    lapses = np.zeros((0, 3)) if verdict is None else verdict.lapses.cpu().numpy()
    judged, found = dict(zip(fit.data.voters, lapses, strict=False)), []
    for name, count in fit.data.voters.items():
        ways = judged.get(name, np.zeros(1))
        reliability = 1 - float(ways.sum())
        habit = WAYS[int(ways.argmax())] if reliability < CARELESS else ""
        found.append(Voter(name, count, reliability, habit))
    return found
