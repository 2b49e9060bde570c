"""Pruned heads, against scikit-learn's fits on every subset of the columns."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import scipy.special
import toys
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from test_sparse_head import kkt, problem

import hypcbm_nb as hc
from hypcbm_nb.sparse import pruning
from hypcbm_nb.sparse.problem import Penalty, pose
from hypcbm_nb.sparse.solver import solve

SECOND_CLASS = [[False], [True]]


def correlated(seed):
    """Two classes, from columns in unlike units that can partly stand in for each other."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 6)) + rng.normal(size=(2000, 3)).repeat(2, 1)
    y = rng.random(2000) < scipy.special.expit(X @ rng.permutation([0.9, -0.7, 0.5, 0.35, -0.25, 0.15]))
    return X * rng.uniform(0.2, 5, 6), y


def loss_with(X, y, columns):
    part = X[:, list(columns)]
    return log_loss(y, LogisticRegression(C=np.inf, solver="newton-cholesky").fit(part, y).predict_proba(part))


@pytest.mark.parametrize("seed", range(3))
def test_a_cost_is_what_a_refit_without_that_weight_loses(seed):
    X, y = correlated(seed)
    posed, penalty = pose(X, y, None, None, SECOND_CLASS, "cpu"), Penalty(1e-6, 0.99)
    costs = pruning.removal_costs(posed, solve(posed, posed.origin(), penalty, 1e-2, 100), penalty).numpy()
    order = costs[1].argsort()
    losses = [loss_with(X, y, order[gone:]) for gone in range(4)]
    assert costs[1, order[:3]] == pytest.approx(np.maximum.accumulate(np.diff(losses)), rel=0.2)
    assert (costs[0] == -1).all()


@pytest.mark.parametrize("seed", range(3))
def test_pruning_finds_the_best_subset(seed):
    X, y = correlated(seed)
    head = hc.fit_path(X, y, [1.5], allowed=SECOND_CLASS, prune=True)[1.5]
    best = min(combinations(range(6), 3), key=lambda columns: loss_with(X, y, columns))
    assert tuple(head.weight[1].nonzero()[:, 0].tolist()) == best


@pytest.mark.parametrize("shift", [0.6, -1.0], ids=["sparse", "dense"])
@pytest.mark.parametrize("positive", [False, True])
def test_a_pruned_head_keeps_its_limits_and_fits_better(shift, positive):
    (X, y), allowed = problem(shift=shift), np.random.default_rng(0).random((5, 30)) < 0.8
    plain, cut = (hc.fit_path(X, y, (0.1, 2, 4), allowed=allowed, positive=positive, prune=p) for p in (False, True))
    assert not cut[0.1].weight.any()
    for budget in (2, 4):
        head, kept = cut[budget], cut[budget].weight.numpy() != 0
        assert budget - 0.5 < head.budget <= budget and not kept[~allowed].any()
        assert head.converged and kkt(X, y, head, kept, positive) < 0.011
        assert head.weight.min() == 0 or not positive
        assert log_loss(y, head.logits(X).softmax(1)) < log_loss(y, plain[budget].logits(X).softmax(1))


def test_a_model_stays_pruned_through_saving_budgets_and_edits(train, tmp_path):
    plain, model = (hc.HypCBM(toys.bank(), toys.backbone(), 1, budgets=(), prune=p).fit(train) for p in (False, True))
    model = hc.load(model.save(tmp_path / "m.safetensors"), backbone=toys.backbone()).use_training_data(train)
    before, strongest = model.coef_.copy(), model.concepts_[np.abs(model.coef_).max(0).argmax()]
    assert model.head_.lam < plain.head_.lam / 2
    assert model.with_budget(2).head_.lam < plain.with_budget(2).head_.lam / 2
    for each in (plain, model):
        each.ban(strongest)
    assert model.head_.lam < plain.head_.lam / 2 and 0 < model.head_.budget <= 1
    assert not model.coef_[:, model.concepts_.index(strongest)].any()
    model.undo()
    assert np.array_equal(model.coef_, before)


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_model_keeps_the_elastic_net_that_it_was_fitted_with(version):
    file = Path(__file__).parent / "fixtures" / f"format-{version}" / "HypCBM.safetensors"
    assert hc.HypCBM().prune and not hc.load(file, backbone=toys.backbone()).prune
