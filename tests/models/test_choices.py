"""Picks, ranks and voters against sampling and dense algebra."""

from itertools import product

import numpy as np
import pytest
import torch
from gpytorch.kernels import RBFKernel, ScaleKernel
from torch.testing import assert_close

from kpm.functionals import difference, layout, value
from kpm.models import Evidence, FunctionalGP, Gaussian, Probit, Readings
from kpm.models.ordering import Ordering
from kpm.models.posterior import inference
from kpm.models.posterior.panel import ByVoter
from kpm.models.voters import HABITS, NOBODY, Ballots, Taste, Votes, judge

X = torch.tensor([[0.1], [0.35], [0.6], [0.9]], dtype=torch.float64)
FIRST, SECOND = (side.tolist() for side in torch.triu_indices(4, 4, 1))


def kernel():
    made = ScaleKernel(RBFKernel()).double()
    return made.initialize(outputscale=2.0, **{"base_kernel.lengthscale": 0.2})


def attentive(*options):
    likelihood = Ordering(*options)
    likelihood.raw_lapse.data.fill_(-50)
    return likelihood


def asked(answers):
    """The model of these lists of leaders among X."""
    places = torch.full((len(answers), 4), 4.0)
    for row, leaders in zip(places, answers, strict=True):
        row[leaders] = torch.arange(len(leaders)).float()
    rows = layout.differences(X.expand(len(answers), 4, 1), FIRST, SECOND).flatten()
    values = (places[:, SECOND] - places[:, FIRST]).sign().flatten()
    return FunctionalGP([Readings(rows, values, attentive(4, True))], kernel())


@pytest.mark.parametrize("answers", [[[2]], [[3, 0, 1]], [[1], [1, 3], [0]]])
@torch.no_grad()
def test_the_posterior_and_the_evidence_agree_with_rejection_sampling(answers):
    """One pass over the inequalities is good to a tenth of the prior variance, which is 2."""
    rng, model = np.random.default_rng(0), asked(answers)
    prior = kernel()(X).to_dense().numpy()
    f, kept = rng.multivariate_normal(np.zeros(4), prior, 400_000), True
    for leaders in answers:
        order = np.argsort(-f - rng.normal(0, 0.5**0.5, f.shape))
        kept &= (order[:, : len(leaders)] == leaders).all(1)
    posterior = model.posterior(X).distribution
    assert posterior.mean.numpy() == pytest.approx(f[kept].mean(0), abs=0.1)
    assert posterior.covariance_matrix.numpy() == pytest.approx(np.cov(f[kept].T), abs=0.2)
    _, _, lapse_prior, get, _ = next(model.likelihoods[0].named_priors())
    evidence = Evidence(model)() * 6 * len(answers) - lapse_prior.log_prob(
        get(model.likelihoods[0])
    )
    assert evidence.item() == pytest.approx(np.log(kept.mean()), abs=0.08)


@torch.no_grad()
def test_two_options_are_a_duel():
    rows, values = difference(X[[0, 1, 0]], X[[2, 3, 3]]), torch.tensor([1.0, -1, -1])
    ours, duels = (
        FunctionalGP([Readings(rows, values, e)], kernel()) for e in (attentive(2), Probit())
    )
    assert_close(ours.posterior(X).mean, duels.posterior(X).mean, atol=1e-5, rtol=0)
    belief = torch.tensor([[0.0, 1.0, -3.0], [0.1, 4.0, 1.0]]).double()
    assert_close(attentive(2).precision(*belief), Probit().precision(*belief))


@torch.no_grad()
def test_a_pick_is_expected_to_explain_what_sampled_picks_do():
    rng, mean = np.random.default_rng(0), np.array([0.5, 0.0, -1.0, 0.3])
    prior, pairs = kernel()(X).to_dense().numpy(), np.eye(4)[FIRST] - np.eye(4)[SECOND]
    f = rng.multivariate_normal(mean, prior, 200_000)
    winner = (f + rng.normal(0, 0.5**0.5, f.shape)).argmax(1)
    left = sum(np.cov(f[winner == i].T) * (winner == i).mean() for i in range(4))
    belief = torch.tensor(pairs @ mean), torch.tensor(np.diag(pairs @ prior @ pairs.T))
    told = pairs.T * Ordering(4).precision(*belief).numpy() @ pairs
    assert np.linalg.inv(np.linalg.inv(prior) + told) == pytest.approx(left, abs=0.05)


@torch.no_grad()
def test_a_tie_draws_the_leaders_together_and_leaves_a_loser_alone():
    before, after = (asked([[0, 1, 2]] * 4 + [[]] * n).posterior(X).mean[:, 0] for n in (0, 3))
    assert 0 < after[0] - after[1] < 0.7 * (before[0] - before[1])
    assert after[1] - after[3] > 0.9 * (before[1] - before[3])


@pytest.mark.parametrize("by_voter", [False, True])
@torch.no_grad()
def test_tastes_follow_the_kernel_on_points_and_voters(by_voter, monkeypatch):
    monkeypatch.setattr(inference, "DENSE_ROWS", 0 if by_voter else 2000)
    torch.manual_seed(0)
    x, y, voters = X[torch.arange(24) % 4], torch.randn(24).double(), torch.arange(24) // 5 - 1
    readings = Readings(value(x), y, Gaussian(0.3), ballots=Ballots(voters, torch.ones(24, 3)))
    model = FunctionalGP([readings], kernel(), taste=Taste().initialize(raw_share=np.log(0.5)))
    assert isinstance(model.process.updates[0], ByVoter) == by_voter
    for voter in (NOBODY, 2, 9):
        who, points = torch.cat([voters, torch.full((4,), voter)]), torch.cat([x, X])
        joint = kernel()(points).to_dense() * (1 + 0.5 * ((who[:, None] == who) & (who >= 0)))
        gain = torch.linalg.solve(joint[:24, :24] + 0.3 * torch.eye(24), joint[:24, 24:]).T
        view = model if voter == NOBODY else model.seen_by(voter, own=True)
        found = view.posterior(X).distribution
        assert_close(found.mean, gain @ y)
        assert_close(view.process.mean(value(X)), gain @ y)
        assert_close(found.covariance_matrix, joint[24:, 24:] - gain @ joint[:24, 24:])
    noisy = joint[:24, :24] - (rows := joint[:24, :24]) @ torch.linalg.solve(
        rows + 0.3 * torch.eye(24), rows
    )
    assert_close(model.process.updates[0].marginals()[1], noisy.diagonal())


def test_habits_agree_with_listing_which_answers_were_looked_at():
    p, guesses = np.array([0.9, 0.05, 0.4]), np.array([[0.5, 1, 0], [0.5, 1, 0], [0.5, 0, 1]])
    cases = np.array([*product([0, 1], repeat=3)])
    joint = np.array(
        [
            prior * np.where(cases, (1 - share) * p, share * guesses[:, way]).prod(1)
            for prior, share, way in HABITS
        ]
    )
    ballots = Ballots(torch.zeros(3).long(), torch.tensor(guesses))
    verdict = judge([Votes(ballots, torch.tensor(p).log(), torch.ones(3))])
    assert verdict.habits[0].numpy() == pytest.approx(joint.sum(1) / joint.sum())
    assert verdict.looked[0].numpy() == pytest.approx(joint.sum(0) @ cases / joint.sum())
    assert verdict.evidence.item() == pytest.approx(np.log(joint.sum() / p.prod()))
