import graphlib

import numpy as np
import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st

import hypcbm_nb as hc
from hypcbm_nb.concepts.wordnet import wordnet
from hypcbm_nb.geometry.concept_cones import Cones
from hypcbm_nb.hierarchy.calibration import crawl_wordnet
from hypcbm_nb.hierarchy.tree import ConceptTree, Edge, cone_edges


def test_cone_edges_run_from_the_apex_outward():
    points = torch.tensor([[0.3, 0.0], [0.6, 0.05], [-0.6, 0.0], [0.2999, 0.00775]])
    points[3] *= 0.3 / points[3].norm()
    edges = cone_edges(["parent", "child", "far", "twin"], Cones(points, 0.1), hc.ScalingLaw(8.62, -0.7758))
    assert {edge[:3] for edge in edges} == {("parent", "child", "cone"), ("twin", "child", "cone")}
    ratio = hc.exterior_angle(points[1:2], points[:1], 0.1) / hc.half_aperture(points[:1], 0.1)
    assert edges[0].margin == pytest.approx(8.62 * (0.3 - 0.09) - ratio.item(), abs=1e-5)


def test_given_edges_are_transitive_and_cone_edges_are_direct():
    edges = [Edge("a", "b", "bank"), Edge("b", "c", "cone"), Edge("c", "d", "cone"), Edge("c", "e", "bank")]
    tree = ConceptTree("abcde", edges)
    assert tree.descendants("a") == ["b", "c", "e"] and tree.ancestors("e") == ["c", "b", "a"]
    assert tree.use("given").descendants("a") == ["b"] and tree.use("cones").descendants("c") == ["d"]
    assert tree.use("all").veto_edge("b", "c").add_edge("a", "d").descendants("a") == ["b", "d"]
    assert tree.best_parent("d") == "a"
    with pytest.raises(ValueError, match=r"cycle: [ab] → [ab] → [ab]"):
        tree.add_edge("b", "a")


@given(st.integers(0, 1000))
def test_cones_and_given_edges_never_form_a_cycle_and_closure_holds(seed):
    generator, names = torch.Generator().manual_seed(seed), list("abcdefghijkl")
    given_edges = [Edge(names[n // 2], names[n + 1], "bank") for n in range(6)]
    points = 0.3 * torch.randn(12, 2, generator=generator)
    tree = ConceptTree(names, cone_edges(names, Cones(points, 0.1), hc.ScalingLaw(0, 1.8), given_edges))
    order = list(graphlib.TopologicalSorter({name: tree.parents(name) for name in names}).static_order())
    assert len(order) == 12 and all(edge.child in tree.children(edge.parent) for edge in given_edges)
    closed = dict(zip(names, tree.close(torch.randn(20, 12, generator=generator).relu(), names).T, strict=True))
    assert all((closed[parent] >= closed[name]).all() for name in names for parent in tree.parents(name))


def test_the_closure_option_makes_a_model_consistent(train, test):
    model = hc.HypCBM(toys.bank(), toys.backbone(), closure=True, budgets=()).fit(train)
    assert hc.evaluate.consistency(model, test).consistency[0] == 1


def test_a_filtered_root_stays_in_the_tree(train):
    model = hc.HypCBM(toys.bank(), toys.backbone(), tau=0.29, budgets=()).fit(train)
    assert "animal" in model.tree_.nodes and "animal" not in model.concepts_
    assert "fur" in model.intervene(train[1], {"animal": 0}).changed


class Planted:
    """Parents on a ray, and children at the ratio 2·norm + 0.1 from them; unrelated words lie elsewhere."""

    curvature, k, tau = 0.1, 0.04, 0.0

    def __init__(self):
        self.calls = 0

    def encode_text(self, texts):
        self.calls += 1
        norms = torch.linspace(0.3, 0.6, len(texts), dtype=torch.float64)
        parents = torch.stack([norms, 0 * norms], 1)
        if self.calls % 2 == 0:
            return parents
        ratio = 2 * norms + 0.1 if self.calls == 1 else 0 * norms + 2
        angle = ratio * hc.half_aperture(parents, 0.1)
        # The Poincaré ball is conformal, so a tiny step leaves at the wanted angle.
        return hc.from_poincare(hc.to_poincare(parents, 0.1) + 1e-5 * torch.stack([angle.cos(), angle.sin()], 1), 0.1)


@pytest.mark.parametrize("quantile", [None, 0.9])
def test_calibration_recovers_a_planted_law(quantile):
    law = hc.calibrate_eta_text(Planted(), quantile, n_pairs=300)
    assert (law.slope, law.intercept, law.r) == pytest.approx((2, 0.1, 1), abs=1e-3)


def test_youden_separates_planted_pairs():
    found = hc.calibrate_eta(Planted(), n_pairs=300)
    assert found.youden_j == 1 and found.eta == pytest.approx(1.3, abs=1e-3)


def test_the_crawl_is_seeded_true_and_spares_held_out_words():
    pairs, net = crawl_wordnet(200, seed=1), wordnet()
    assert pairs == crawl_wordnet(200, seed=1) != crawl_wordnet(200, seed=2)
    for child, parent in pairs:
        assert any(net.name(node) == parent for sense in net.senses(child) for node in net.ancestors(sense))
    children = np.array(crawl_wordnet(10**6, held_out={"a dog"}))[:, 0]
    assert "dog" not in children and "wolf" in children
