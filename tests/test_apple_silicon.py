"""Without a Mac: run an accelerator's code on the CPU, and look up each operator in torch 2.6's table for MPS."""

from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import hypcbm_nb as hc
from hypcbm_nb.sparse import lasso, local_model

MISSING = set(Path(__file__).with_name("missing_on_mps.txt").read_text().split())


class LikeMPS(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name, result = operator.__name__.removesuffix(".default"), operator(*args, **kwargs or {})
        wide = any(getattr(value, "dtype", None) == torch.float64 for value in tree_leaves(result))
        # lift_fresh wraps a NumPy array on the host, before it is cast and sent.
        if name in MISSING or (wide and name != "lift_fresh"):
            raise NotImplementedError(name)
        return result


@pytest.fixture
def mps(monkeypatch):
    monkeypatch.setattr(local_model, "PivotedLassos", lasso.BatchedLassos)
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    torch.manual_seed(0)
    with LikeMPS():
        yield


@pytest.mark.parametrize(
    "operation", [lambda x: x.take(x.long()), lambda x: x.index_copy(0, x.long(), x), lambda x: x.double()]
)
def test_the_stand_in_refuses_what_mps_does(mps, operation):
    with pytest.raises(NotImplementedError):
        operation(torch.zeros(2))


@pytest.mark.parametrize("positive", [False, True])
def test_the_solver(mps, positive):
    X = torch.randn(100, 40)
    y, allowed = (X[:, :3] + torch.randn(100, 3)).argmax(1), torch.arange(40) < 4
    heads = hc.fit_path(X, y, (1, 5), allowed=allowed, positive=positive, class_weight="balanced", prune=positive)
    head = hc.fit_head(X, y, 0.05, start=heads[1], positive=positive)
    assert head.converged and (head.logits(X).argmax(1) == y).float().mean() > 0.5


def test_the_geometry_and_its_gradients(mps):
    tangents = torch.randn(6, 4, requires_grad=True)
    x = hc.from_poincare(hc.to_poincare(hc.exp_map(tangents, 0.1), 0.1), 0.1)
    middle = hc.log_map(hc.geodesic(x, x.flip(0), 0.3, 0.1), 0.1)
    (hc.cone_activation(2 * x, x, curvature=0.1).sum() + hc.inner_product(x, middle, 0.1).sum()).backward()
    assert tangents.grad.isfinite().all()
    with torch.no_grad():
        assert hc.cone_activation(2 * x, x, curvature=0.1).diagonal().min() > 1.39
