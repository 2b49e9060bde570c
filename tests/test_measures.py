"""Each measure against a count made by hand."""

import numpy as np
import pandas as pd
import pytest
import torch
import toys
from PIL import Image

import hypcbm_nb as hc
from hypcbm_nb.evaluate.hierarchy import pooled_consistency
from hypcbm_nb.evaluate.stability import jaccard


def test_kappa_is_zero_for_an_independent_parent_and_one_for_a_perfect_one():
    active = torch.tensor([[1, 1, 1], [1, 0, 1], [0, 1, 0], [0, 0, 0]]).bool()
    assert pooled_consistency(active, [0], [1]) == (0.5, 0.5, 0)
    assert pooled_consistency(active, [0], [2]) == (1, 0.5, 1)


def test_chance_is_what_shuffling_leaves_and_the_baseline_is_matched(model, test):
    cones, cosine, unlifted = hc.evaluate.consistency(model, test).itertuples()
    assert unlifted.active == pytest.approx(cones.active, abs=0.01)
    active, rng = dict(zip(model.concepts_, model.transform(test).T > 0, strict=True)), np.random.default_rng(0)

    def pooled(order):
        both = sum((active[child] & order(active[parent])).sum() for parent, child in model.bank_.edges)
        return both / sum(active[child].sum() for _, child in model.bank_.edges)

    assert cones.consistency == pytest.approx(pooled(lambda rows: rows))
    assert cones.chance == pytest.approx(np.mean([pooled(rng.permutation) for _ in range(200)]), abs=0.005)
    assert cosine.active == pytest.approx(cones.active, abs=0.002)


def test_descendant_f1_counts_cone_edges_only(train):
    from hypcbm_nb.hierarchy.tree import ConceptTree, Edge

    bank = {"cat": ["animal", "feline"], "dog": ["canine"], "car": ["vehicle", "sedan"], "truck": ["tractor"]}
    model = hc.baselines.ZeroShot(bank, toys.backbone()).fit(train)
    edges = [Edge("animal", "feline", "cone"), Edge("animal", "tractor", "cone"), Edge("vehicle", "sedan", "bank")]
    model.tree_ = ConceptTree(model.concepts_, edges)
    row = hc.evaluate.descendant_f1(model).iloc[0]
    assert (row.precision, row.recall) == (0.5, 1 / row.pairs) and row.pairs >= 3


def test_grounding_tells_true_links_from_shuffled_ones():
    rng, classes = np.random.default_rng(0), [f"class {n:02}" for n in range(30)]
    links, looks = rng.random((12, 30)) < 0.4, rng.normal(size=(12, 40))
    bank = hc.ConceptBank(hc.Concept(f"mark {n}", parents=("mark",)) for n in range(12)).with_links(links, classes)
    codes = np.arange(600) % 30
    data = (links.T[codes] @ looks + rng.normal(size=(600, 40)), np.array(classes)[codes])
    true, shuffled = (
        hc.evaluate.grounding(hc.HypCBM(each, toys.backbone(), eta=1.9, budgets=()), data, data, bank).auroc.mean()
        for each in (bank, bank.shuffled())
    )
    assert true > 0.85 and shuffled < 0.7


def test_anec_reports_real_heads(model, train, test):
    table = hc.evaluate.anec(model, train, test, (1, 4))
    assert table.accuracy.tolist() == pytest.approx([model.with_budget(budget).score(test) for budget in (1, 4)])
    assert (table.weights_per_class <= table.budget).all() and (table.peak >= table.interpolated).all()


def test_the_response_to_removal_equals_real_interventions(model):
    test = toys.images(25, seed=3, noise=400)
    table = hc.evaluate.intervention_response(model, test, [0, np.inf]).set_index(["strategy", "propagation", "delta"])
    errors = np.flatnonzero(model.predict(test) != test.labels)
    for propagation in ("tree", "none"):
        fixed = []
        for row in errors:
            pulls = model.explain(test[row]).contributions.query("contribution > 0")
            fix = model.intervene(test[row], dict.fromkeys(pulls.concept[:1], 0), propagate=propagation == "tree")
            fixed.append(fix.label == test.labels[row])
        assert table.fixed["top-contributing", propagation, np.inf] == pytest.approx(np.mean(fixed)) and any(fixed)
    assert table.fixed["oracle", "tree", 0] == 0


def test_removal_runs_from_the_accuracy_to_chance(model, test):
    curve = hc.evaluate.concept_removal(model, test, steps=4)
    assert (curve.accuracy[0], curve.accuracy[4]) == pytest.approx((model.score(test), 0.25))
    assert curve.auc[0] == pytest.approx(curve.accuracy.rolling(2).mean().mean())
    assert hc.evaluate.errors_fixed(model, test).errors[0] == (model.predict(test) != test.labels).sum()


def test_jaccard_and_all_fifteen_corruptions(model, test):
    assert jaccard(torch.tensor([[1, 1, 0], [0, 0, 0]]) > 0, torch.tensor([[0, 1, 1], [0, 0, 0]]) > 0).tolist() == (
        pytest.approx([1 / 3, 1])
    )
    table = hc.evaluate.robustness(model, test[:4], severities=[5])
    assert len(table) == 15 and table.jaccard.min() < 1
    assert table.equals(hc.evaluate.robustness(model, test[:4], severities=[5]))
    assert hc.evaluate.robustness(model, test, corrupt=lambda name, severity: test).jaccard.eq(1).all()


def test_locality_finds_concepts_that_read_the_wrong_part():
    def composed(top, bottom):
        image = Image.new("RGB", (8, 8), bottom)
        image.paste(top, (0, 0, 8, 4))
        return image

    def leak(pairs):
        bank = {f"{a}{b}": [f"head {a}", f"tail {b}"] for a, b in pairs}
        images, labels = [composed(*pair) for pair in pairs] * 10, list(bank) * 10
        model = hc.SupCBM(bank, toys.backbone()).fit(images, labels)
        boxes = [(row, part, 0, y, 8, 4) for row in range(len(pairs)) for part, y in (("head", 0), ("tail", 4))]
        regions = pd.DataFrame(boxes, columns=["image", "part", "x", "y", "width", "height"])
        change = hc.evaluate.concept_locality(model, images, regions).groupby("blanked").change.mean()
        return change["other"] / change["own"]

    correlated = [("red", "red"), ("blue", "blue")]
    assert leak([*correlated, ("red", "blue"), ("blue", "red")]) < 0.1 and leak(correlated) > 0.8


def test_cubs_part_files(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "images.txt").write_text("1 001.A/a.jpg\n2 001.A/b.jpg\n")
    (tmp_path / "parts/parts.txt").write_text("1 beak\n2 left wing\n")
    (tmp_path / "parts/part_locs.txt").write_text("1 1 9.0 9.0 1\n2 1 3.0 4.0 1\n2 2 0.0 0.0 0\n")
    assert hc.evaluate.cub_part_points(tmp_path, ["x/b.jpg"]).to_numpy().tolist() == [[0, "bill", 3, 4]]


def test_perturbation_beats_random_noise_and_grows_with_its_bound(tiny_vit, train):
    model = hc.HypCBM(toys.bank(), hc.load_backbone(tiny_vit, text=toys.Hashed()), budgets=()).fit(train)
    attacked, noise = (hc.evaluate.concept_perturbation(model, train[:4], steps=steps).l2 for steps in (10, 0))
    assert attacked[0] < attacked[1:].min() and (attacked > 3 * noise).all()
    # The first image gets the same noise alone as in a pair, and the standard error of two is half their distance.
    one, two = (hc.evaluate.concept_perturbation(model, train[:count], [(8, 2)], steps=0) for count in (1, 2))
    assert two.relative_se[0] == pytest.approx(abs(two.relative[0] - one.relative[0]), rel=0.01)


def test_the_diagnosis_counts_what_it_names(model, test):
    values, active = hc.diagnose(model, test).table.set_index("measure").value, model.transform(test) > 0
    assert values["active concepts"] == pytest.approx(active.mean())
    assert values["images with no active concept"] == pytest.approx((~active.any(1)).mean())
    assert values["modality gap"] > 0 and values["saturated cones"] == 0 and values["linear probe"] > 0.5
