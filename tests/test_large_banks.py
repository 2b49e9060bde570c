"""A large bank goes through blocks and lists, with the results of whole matrices and without building one."""

import contextlib
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse.csgraph
import torch
import toys
from torch.nn.functional import normalize
from torch.utils._python_dispatch import TorchDispatchMode

import hypcbm_nb as hc
from hypcbm_nb.common import blocks
from hypcbm_nb.geometry.concept_cones import Cones
from hypcbm_nb.hierarchy.tree import cone_edges
from hypcbm_nb.lifts import nesting, order
from hypcbm_nb.lifts.lift import Lift

# A multiple of no block's size, and a prime, so that no other axis is this long by chance.
SIZE = 1201


@pytest.fixture
def tight(monkeypatch):
    """Makes a bank of a few hundred concepts count as large."""
    monkeypatch.setattr(blocks, "_VALUES", 2000)


def tree_bank(size, loose=0):
    """Each concept has two children, so half are parents. `loose` more are for WordNet to place, or to guess."""
    parents = [(f"n{(row - 1) // 2}",) if row else () for row in range(size - loose)]
    concepts = [hc.Concept(f"n{row}", (toys.CLASSES[row % 4],), above) for row, above in enumerate(parents)]
    return hc.ConceptBank([*concepts, *(f"zq{row}" + " dog" * (row % 2) for row in range(loose))])


class Squares(TorchDispatchMode):
    """Notes each tensor with two axes as long as a third of the bank."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and sum(side >= SIZE / 3 for side in result.shape) > 1:
            self.seen.add((str(function), tuple(result.shape)))
        return result


@contextlib.contextmanager
def no_squares():
    with Squares() as squares:
        yield
    assert not squares.seen


def test_the_watch_sees_a_square(train):
    with pytest.raises(AssertionError, match="mm"), no_squares():
        torch.ones(SIZE, 2) @ torch.ones(2, SIZE // 2)


@pytest.mark.filterwarnings("ignore::hypcbm_nb.HypCBMWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("lift", ["grounded", "label-free", "labels"])
def test_no_square_is_built(tight, monkeypatch, train, test, tmp_path, lift):
    monkeypatch.setattr(Lift, "recipe", replace(Lift.recipe, steps=20))
    monkeypatch.setattr(nesting, "_STEPS", 25)
    monkeypatch.setattr(order, "_reference_nouns", lambda: order.concept_senses(hc.load_concepts("sample").names))
    backbone = toys.backbone(**{} if lift == "labels" else {"aligned": True, "lift": lift})
    with no_squares():
        model = hc.HypCBM(tree_bank(SIZE, 400), backbone, eta=1.9, eta_text=1.7, budget=2, budgets=()).fit(train)
        model.add_concept("purring", "n3")
        loaded = hc.load(model.save(tmp_path / "model.safetensors"), backbone=backbone)
        assert loaded.explain(test[0]).label == model.intervene(test[0], {"n1": 0}).label_before
    if lift == "grounded":
        with no_squares():
            model.suggest(test[0], "dog", most=1), model.ask(test[0]), model.audit(test[:20], probes=0)
            hc.evaluate.intervention_response(model, test, [1.0])


def test_the_order_takes_memory_by_its_pairs():
    bank = tree_bank(6000)
    tracemalloc.start()
    below = order.concept_order(bank, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(below.child) == sum(int(np.log2(row + 1)) for row in range(6000)) and peak < 6000**2 / 4


def test_the_order_is_the_closure_without_its_cycles():
    direct = np.random.default_rng(0).random((60, 60)) < 0.025
    reach = np.isfinite(scipy.sparse.csgraph.shortest_path(direct))
    assert (reach & reach.T).sum() > 60
    below = order._closed([np.flatnonzero(row) for row in direct])
    assert np.array_equal(below.matrix(torch.arange(60)), reach & ~reach.T)


def test_a_tree_too_deep_to_store_is_refused(monkeypatch):
    monkeypatch.setattr(order, "MAX_ANCESTOR_PAIRS", 100)
    with pytest.raises(ValueError, match="Make its tree shallower"):
        order.concept_order(tree_bank(60), None)


def test_sums_over_listed_pairs_are_the_matrix_products(tight):
    below, values = order.concept_order(tree_bank(200), None), torch.rand(3, 200)
    whole = below.matrix(below.parents).float()
    torch.testing.assert_close(below.summed(values), values @ whole)
    torch.testing.assert_close(below.inherited(values[:, :100]), values[:, :100] @ whole.T)


@pytest.mark.parametrize(
    ("slope", "intercept", "first_new"), [(0, 2.1, 0), (8.62, -0.7758, 0), (0, 9, 0), (0, 2.1, 280)]
)
def test_the_sketched_search_finds_every_cone_edge(tight, slope, intercept, first_new):
    random = torch.Generator().manual_seed(0)
    axes = normalize(torch.randn(300, 200, generator=random) * torch.logspace(0, -1, 200) + 2 * torch.eye(200)[0])
    cones, law = Cones(axes * (0.2 + 0.4 * torch.rand(300, 1, generator=random)), 0.1), hc.ScalingLaw(slope, intercept)
    norms = cones.points.norm(dim=1)
    margins = law(norms) - cones.ratios(cones.points)
    inside = (margins > 0) & (norms[:, None] > norms * (1 + 1e-5))
    inside[:first_new, :first_new] = False
    edges = cone_edges(range(300), cones, law, first_new=first_new)
    assert len(edges) > 20 and [[edge.child, edge.parent] for edge in edges] == inside.nonzero().tolist()
    np.testing.assert_allclose([edge.margin for edge in edges], margins[inside], atol=1e-4)


def test_listed_pairs_nest_as_well_as_all_pairs(tight):
    below = order.concept_order(tree_bank(300), None)
    norms, visual = nesting.generality_norms(below), torch.randn(300, 20, generator=torch.Generator().manual_seed(0))
    seen = torch.cat([torch.full((300, 1), 0.4), 0.4 * normalize(visual)], 1)
    text = nesting.nested(seen, norms, below, 64, 2.1, 0.1, 0.04, seed=0)
    cones = Cones(norms[:, None] * torch.cat([seen, 0.68**0.5 * text], 1), 0.1)
    inside, true = (cones.ratios(cones.points) < 2.1) & (norms[:, None] > norms), below.matrix(torch.arange(300))
    assert (inside & true).sum() > 0.97 * max(inside.sum(), true.sum())


def test_sampled_pairs_nest_the_cones_of_a_trained_lift(tight, train):
    bank = tree_bank(100)
    edges = hc.HypCBM(bank, toys.backbone(), eta=1.9, budgets=()).fit(train).tree_.use("cones").edges
    below = order.concept_order(bank, None).matrix(torch.arange(100))
    right = sum(
        bool(below[int(child[1:]), int(parent[1:])]) for child, parent in zip(edges.child, edges.parent, strict=False)
    )
    assert right > 0.8 * max(len(edges), below.sum())
