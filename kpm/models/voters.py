"""Who answered: how far tastes differ, and who answers without looking.

Voter v has the utility f + g_v, where g_v is independent of all else and has ρ times the kernel
of f. Each voter also has one of a few habits, which all of their votes together reveal.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import gpytorch
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from kpm.models.priors import LogScalePrior

NOBODY = -1
"""The voter of a reading that is of f itself."""

TASTE = 0.1, 2.0
"""The prior's median and spread for ρ: from judges who all but agree, to a divided public."""

RANDOM, LEFT, RIGHT = range(3)
"""The ways to answer without looking, as the columns of `Ballots.guesses`."""

HABITS = (
    (0.82, 0.0, RANDOM),
    (0.05, 0.3, RANDOM),
    (0.08, 1.0, RANDOM),
    (0.01, 0.4, LEFT),
    (0.02, 0.98, LEFT),
    (0.01, 0.4, RIGHT),
    (0.01, 0.98, RIGHT),
)
"""For each its prior probability, its share of answers given without looking, and their way.

Most people take care, so it takes about five answers that nobody else would give to lose weight.
"""


class Taste(gpytorch.Module):
    """ρ, the variance of a voter's own taste as a `share` of the population's."""

    def __init__(self) -> None:
        super().__init__()
        self.raw_share = torch.nn.Parameter(torch.tensor(TASTE[0], dtype=torch.float64).log())
        self.register_prior("share_prior", LogScalePrior(*TASTE), Taste._get, Taste._set)

    @property
    def share(self) -> Tensor:
        return self.raw_share.exp()

    def _get(self) -> Tensor:
        return self.share

    def _set(self, value: Tensor) -> None:
        self.initialize(raw_share=value.log())


class Ballots(NamedTuple):
    """Who gave m rows.

    Attributes:
        voters: `m` numbers from 0 up, or `NOBODY`.
        guesses: `m x 3`, the probability of each row's answer in each way of not looking.
    """

    voters: Tensor
    guesses: Tensor

    def select(self, rows: Tensor) -> Ballots:
        return Ballots(self.voters[rows], self.guesses[rows])


class Votes(NamedTuple):
    """Ballots, with the log probability of each row's answer if it was given with care.

    Attributes:
        weights: How many answers each row stands for.
    """

    ballots: Ballots
    log_p: Tensor
    weights: Tensor


class Verdict(NamedTuple):
    """What votes say of their voters.

    Attributes:
        habits: `voters x HABITS` posterior probabilities.
        looked: For each set of votes, the probability that each row was given with care.
        evidence: What the habits add to the log probability of the votes.
    """

    habits: Tensor
    looked: list[Tensor]
    evidence: Tensor

    @property
    def lapses(self) -> Tensor:
        """`voters x 3`: the expected share of each one's answers that are given in each way."""
        table = self.habits.new_zeros(len(HABITS), 3)
        for row, (_, share, way) in zip(table, HABITS, strict=True):
            row[way] = share
        return self.habits @ table


def with_slips(log_p: Tensor, log_odds: Tensor, log_guess: Tensor) -> tuple[Tensor, Tensor]:
    """The log probability of an answer that may be a slip, and the probability that it was none.

    Args:
        log_p: That of the answer from a voter who looks. The three shapes broadcast.
        log_odds: The log odds that the voter does not look.
        log_guess: The log probability of the answer from a voter who does not.
    """
    careful = log_p + logsigmoid(-log_odds)
    mixed = careful.logaddexp(log_guess + logsigmoid(log_odds))
    return mixed, (careful - mixed).exp()


def judge(votes: Sequence[Votes]) -> Verdict:
    """The posterior of each voter's habit, given how well the other votes predict theirs."""
    voters, guesses = (torch.cat(each) for each in zip(*(v.ballots for v in votes), strict=True))
    log_p, weights = torch.cat([v.log_p for v in votes]), torch.cat([v.weights for v in votes])
    prior, share, way = log_p.new_tensor(HABITS).T
    named = voters != NOBODY
    mixed, looked = with_slips(log_p[:, None], share.logit(), guesses[:, way.long()].log())
    odds = mixed - log_p[:, None]
    totals = prior.log().repeat(max(int(voters.max()) + 1, 1), 1)
    totals = totals.index_add(0, voters[named], (odds * weights[:, None])[named])
    habits = totals.softmax(1)
    looked = (habits[voters] * looked).sum(1).where(named, 1.0)
    sizes = [len(each.log_p) for each in votes]
    return Verdict(habits, [*looked.split(sizes)], totals.logsumexp(1).sum())
