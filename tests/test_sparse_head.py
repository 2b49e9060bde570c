import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression

import hypcbm_nb as hc
from hypcbm_nb.sparse import design, lasso, local_model, solver
from hypcbm_nb.sparse.problem import Penalty, pose


def problem(rows=400, columns=30, classes=5, shift=0.6, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return (0.6 * rng.normal(size=(classes, columns))[y] + rng.normal(size=(rows, columns)) - shift).clip(0), y


def objective(X, y, weight, bias, lam, shares=None):
    weight, bias = np.asarray(weight, float), np.asarray(bias, float)
    losses = -scipy.special.log_softmax(X @ weight.T + bias, 1)[np.arange(len(y)), y]
    return np.average(losses, weights=shares) + lam * (0.99 * np.abs(weight).sum() + 0.005 * (weight**2).sum())


def kkt(X, y, head, allowed=True, positive=False):
    """The optimality residual, from the definition."""
    weight = head.weight.double().numpy()
    errors = scipy.special.softmax(X @ weight.T + head.bias.double().numpy(), 1) - np.eye(len(weight))[y]
    slope = errors.T @ X / len(y) + 0.01 * head.lam * weight
    pull = (-slope if positive else np.abs(slope)) * allowed
    gaps = np.where(weight != 0, np.abs(slope + 0.99 * head.lam * np.sign(weight)), pull - 0.99 * head.lam)
    return max(gaps.max(), np.abs(errors.mean(0)).max()) / head.lam


@pytest.mark.parametrize("lam", [3e-2, 2e-3])
@pytest.mark.parametrize("shift", [0.6, -1.0], ids=["sparse", "dense"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_objective_matches_converged_saga(lam, shift, dtype):
    X, y = problem(shift=shift)
    peer = LogisticRegression(solver="saga", l1_ratio=0.99, C=1 / (lam * len(y)), tol=1e-7, max_iter=20_000).fit(X, y)
    head = hc.fit_head(X.astype(dtype), y, lam)
    ours = objective(X, y, head.weight, head.bias, lam)
    assert ours == pytest.approx(objective(X, y, peer.coef_, peer.intercept_, lam), rel=1e-4)
    assert head.converged and head.objective == pytest.approx(ours, rel=1e-5)
    assert head.kkt == pytest.approx(kkt(X, y, head), abs=2e-4)


def hard_problems():
    X, y = problem()
    rare = (y == 0) | (np.arange(len(y)) == 1)
    many, labels = problem(2020, classes=2)
    imbalanced = (labels == 0) | (np.arange(2020) < 20)
    return {
        "duplicate columns": (np.hstack([X, X, X[:, :5]]), y),
        "dead and constant columns": (np.hstack([X, 0 * X[:, :3], 0 * X[:, :3] + 2]), y),
        "separable": (np.hstack([X, np.eye(5)[y]]), y),
        "two classes": problem(classes=2),
        "a class of one": (X[rare | (y == 2)], y[rare | (y == 2)]),
        "100 to 1": (many[imbalanced], labels[imbalanced]),
        "more columns than rows": problem(20, 200),
        "uneven scales": (X * np.logspace(-2, 1, 30), y),
    }


@pytest.mark.parametrize("name", hard_problems())
@pytest.mark.parametrize("offset", [0, 0.1], ids=["sparse", "dense"])
def test_hard_problems_converge(name, offset):
    X, y = hard_problems()[name]
    X = (X + offset).astype(np.float32)
    assert kkt(X, y, hc.fit_head(X, y, 1e-3)) < 2e-3
    for budget, head in hc.fit_path(X, y, (1, 3)).items():
        assert head.converged and head.budget <= budget and kkt(X, y, head) < 2e-2


def test_budgets_are_met_and_used():
    X, y = problem(1500, 80, 20)
    for budget, head in hc.fit_path(scipy.sparse.csr_matrix(X), y, (20, 2.5, 10)).items():
        assert 0.95 * budget <= head.budget <= budget and kkt(X, y, head) < 1.1e-2


def test_sample_and_class_weights_act_as_repeated_rows():
    X, y = problem()
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    for options, counts in (({"sample_weight": repeats}, repeats), ({"class_weight": {0: 3}}, 1 + 2 * (y == 0))):
        weighted = hc.fit_head(X, y, 5e-3, tol=1e-6, **options)
        repeated = hc.fit_head(X.repeat(counts, 0), y.repeat(counts), 5e-3, tol=1e-6)
        assert torch.allclose(weighted.weight, repeated.weight, atol=1e-4)


def test_a_warm_refit_without_a_column_equals_a_cold_fit():
    X, y = problem()
    first = hc.fit_head(X, y, 5e-3)
    allowed = np.arange(30) != int(first.weight.abs().sum(0).argmax())
    warm, cold = hc.fit_head(X, y, 5e-3, start=first, allowed=allowed[None]), hc.fit_head(X[:, allowed], y, 5e-3)
    assert not warm.weight[:, ~allowed].any() and warm.objective == pytest.approx(cold.objective, rel=1e-5)


def links(share=0.3, shape=(5, 30)):
    return np.random.default_rng(1).random(shape) < share


def positive_optimum(X, y, lam, l1_ratio, allowed):
    """By SciPy's L-BFGS-B: on weights that cannot be negative the L1 term is linear, so the problem is smooth."""

    def value_and_slope(flat):
        weight, bias = flat[:-5].reshape(5, -1), flat[-5:]
        log_p = scipy.special.log_softmax(X @ weight.T + bias, 1)
        errors = (np.exp(log_p) - np.eye(5)[y]) / len(y)
        penalty = lam * (l1_ratio * weight.sum() + (1 - l1_ratio) / 2 * (weight**2).sum())
        slope = errors.T @ X + lam * (l1_ratio + (1 - l1_ratio) * weight)
        return penalty - log_p[np.arange(len(y)), y].mean(), np.r_[slope.ravel(), errors.sum(0)]

    bounds = [(0, None if free else 0) for free in allowed.flat] + [(None, None)] * 5
    options = {"ftol": 1e-15, "gtol": 1e-10}
    return scipy.optimize.minimize(value_and_slope, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).fun


@pytest.mark.parametrize(("lam", "l1_ratio"), [(2e-2, 0.99), (1e-3, 1.0), (1e-2, 0.0)])
@pytest.mark.parametrize("share", [0.3, 1.0], ids=["linked", "all"])
@pytest.mark.parametrize("form", ["sparse", "dense", "accelerator"])
def test_a_positive_head_matches_a_bounded_optimiser_cold_and_warm(lam, l1_ratio, share, form, monkeypatch):
    (X, y), allowed = problem(shift=0.6 if form == "sparse" else -1), links(share)
    free, expected = hc.fit_head(X, y, 5e-3), positive_optimum(X, y, lam, l1_ratio, allowed)
    assert free.weight[allowed].min() < 0
    if form == "accelerator":
        monkeypatch.setattr(local_model, "PivotedLassos", lasso.BatchedLassos)
    for start in (None, free):
        head = hc.fit_head(X.astype(np.float32), y, lam, l1_ratio, allowed=allowed, positive=True, start=start)
        assert head.converged and head.objective == pytest.approx(expected, rel=1e-5)
        assert head.weight.min() == 0 and not head.weight[~allowed].any()


@pytest.mark.parametrize("name", hard_problems())
@pytest.mark.parametrize("offset", [0, 0.1], ids=["sparse", "dense"])
def test_hard_problems_converge_with_positive_weights(name, offset):
    X, y = hard_problems()[name]
    X, allowed = (X + offset).astype(np.float32), links(0.5, (len(set(y)), X.shape[1]))
    allowed[0] = False
    for budget, head in hc.fit_path(X, y, (1, 3, 100), allowed=allowed, positive=True).items():
        assert head.converged and head.budget <= budget and head.weight.min() == 0
        assert kkt(X, y, head, allowed, positive=True) < 2e-2


def test_a_positive_head_uses_a_budget_that_it_can():
    X, y = problem(1500, 80, 20)
    assert 4.9 <= hc.fit_path(X, y, (5,), allowed=links(0.5, (20, 80)), positive=True)[5].budget <= 5


def test_columns_that_only_speak_against_a_class_leave_it_no_positive_weight():
    y = np.arange(90) % 3
    head = hc.fit_path(1 - np.eye(3)[y], y, (1,), allowed=np.eye(3), positive=True)[1]
    assert head.converged and head.budget == 0


@pytest.mark.parametrize(
    "options",
    [{"allowed": links(0.6), "positive": True}, {"allowed": links(0.6)}, {}],
    ids=["positive", "few allowed", "separated"],
)
def test_a_budget_that_cannot_be_filled_does_not_overfit(options):
    X, y = problem(2100)
    train = X[:100], y[:100], (25,)
    head, unchecked = hc.fit_path(*train, **options)[25], hc.fit_path(*train, noise=0, **options)[25]
    ours, control = (objective(X[100:], y[100:], fit.weight, fit.bias, 0) for fit in (head, unchecked))
    assert head.converged and head.lam > 20 * unchecked.lam and ours < 0.7 * control
    assert hc.fit_path(*train, start=head, **options)[25].lam == head.lam


def test_the_accelerators_inner_solver_reaches_the_same_optimum(monkeypatch):
    X, y = problem(shift=-1)
    expected = hc.fit_head(X, y, 2e-3)
    monkeypatch.setattr(local_model, "PivotedLassos", lasso.BatchedLassos)
    assert hc.fit_head(X, y, 2e-3).objective == pytest.approx(expected.objective, rel=1e-5)


@pytest.mark.parametrize("pivots", [300, 0], ids=["pivoted", "inverted"])
def test_the_small_lassos_match_scikit_learn_from_call_to_call(pivots, monkeypatch):
    monkeypatch.setattr(lasso, "_PIVOTS_AT_MOST", pivots)
    rng, sizes, l1 = np.random.default_rng(0), [12, 0, 7], 0.05
    columns = rng.normal(size=(3, 60, 12)) + 2 * rng.normal(size=(3, 60, 1))
    hessian = columns.transpose(0, 2, 1) @ columns / 60
    start = rng.normal(size=19) * (rng.random(19) < 0.5)
    lassos = lasso.PivotedLassos(torch.tensor(hessian), torch.tensor(sizes), torch.tensor(start), l1)
    for _ in range(4):
        parts = [(columns[0], start[:12], rng.normal(size=60)), (columns[2, :, :7], start[12:], rng.normal(size=60))]
        slope = np.concatenate([X.T @ (X @ w - y) / 60 for X, w, y in parts])
        peers = [Lasso(l1, fit_intercept=False, tol=1e-12, max_iter=10**6).fit(X, y).coef_ for X, _, y in parts]
        ours = lassos(torch.tensor(start), torch.tensor(slope)).numpy()
        assert np.allclose(ours, np.concatenate(peers), atol=1e-8) and 0 < np.count_nonzero(ours) < 19
        start = ours + 0.1 * rng.normal(size=19)


def test_a_pure_ridge_matches_scikit_learn():
    X, y = problem()
    peer = LogisticRegression(C=1 / (1e-2 * len(y)), tol=1e-10, max_iter=1000).fit(X, y)
    assert np.allclose(hc.fit_head(X, y, 1e-2, 0, tol=1e-6).weight, peer.coef_, atol=1e-4)


@pytest.mark.parametrize("room", [0, 7, 30], ids=lambda room: f"{room} dense columns")
def test_sparse_and_dense_passes_agree(room, monkeypatch):
    X, y = problem(4099)
    monkeypatch.setattr(design, "_DENSE_BYTES", room * X[:, 0].nbytes)
    torch.manual_seed(0)
    weight = torch.randn(5, 30, dtype=torch.float64) * (torch.rand(5, 30) < 0.4)
    bias, labels = torch.randn(5, dtype=torch.float64), (torch.tensor(y), torch.rand(len(y), dtype=torch.float64))
    sparse = design.SparseDesign(scipy.sparse.csr_matrix(X), *labels)
    whole, expected = sparse.evaluate(weight, bias), design.DenseDesign(torch.tensor(X), *labels).evaluate(weight, bias)
    listed = sparse.restricted(weight.nonzero())(weight[weight != 0], bias)
    assert torch.allclose(whole.loss, expected.loss) and torch.allclose(whole.gradient, expected.gradient)
    assert torch.allclose(listed.gradient, expected.gradient[weight != 0])


def test_a_step_needs_nothing_from_the_device(monkeypatch):
    """Tensors on the meta device hold no values, so any read by the host raises."""
    monkeypatch.setattr(local_model, "PivotedLassos", lasso.BatchedLassos)
    data = pose(*problem(shift=-1), None, None, None, None)
    descent = solver._Descent(local_model.LocalModel(data, data.origin(), Penalty(1e-2, 0.99)), data.origin(), None)
    for holder in (data, data.datafit, descent, descent.memory, descent.model, descent.model.lassos):
        for name, value in vars(holder).items():
            if isinstance(value, torch.Tensor):
                setattr(holder, name, value.to("meta"))
    model = descent.model
    model._evaluate = data.datafit.restricted(torch.stack([model.owner, model.columns], 1))
    descent.step()
    assert descent.position.is_meta
    with pytest.raises(RuntimeError, match="meta"):
        descent.finished(0.01, 1)


def test_a_large_budget_converges_among_groups_of_rival_classes():
    """Such a group moves together almost for free, which one Hessian per class does not see."""
    rng, y = np.random.default_rng(0), np.arange(2000) % 20
    centres = 2 * rng.normal(size=(4, 16)).repeat(5, 0) + 0.6 * rng.normal(size=(20, 16))
    X = (((centres[y] + rng.normal(size=(2000, 16))) @ rng.normal(size=(16, 200))) / 50 - 0.1).clip(0)
    head = hc.fit_path(X.astype(np.float32), y, (30,), max_rounds=10)[30]
    assert head.converged and kkt(X, y, head) < 2e-2 and head.budget > 29


def test_columns_that_are_all_constant_give_the_class_shares():
    y = np.arange(120) % 4 % 3
    head = hc.fit_path(np.ones((120, 2), np.float32), y, (1,))[1]
    assert head.converged and np.allclose(head.bias.softmax(0), [0.5, 0.25, 0.25])


def test_an_unfinished_fit_warns():
    with pytest.warns(ConvergenceWarning, match="KKT residual"):
        assert not hc.fit_head(*problem(), 1e-4, tol=1e-9, max_rounds=1).converged


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.full((400, 2), np.nan)}, "NaN"),
        ({"y": np.zeros(400)}, "only one class"),
        ({"y": np.arange(3)}, "one label per row"),
        ({"allowed": np.ones((30, 5))}, "a row for each class"),
        ({"lam": 0}, "lam must be positive"),
        ({"sample_weight": -np.ones(400)}, "negative"),
    ],
)
def test_bad_input_is_named(change, message):
    X, y = problem()
    with pytest.raises(ValueError, match=message):
        hc.fit_head(**{"X": X, "y": y, "lam": 0.01} | change)
