import numpy as np
import pytest
import torch
import toys

import hypcbm_nb as hc
from hypcbm_nb.models.selective import submodular_choice
from hypcbm_nb.models.supcbm import pool_concepts


def supcbm(bank=None, **options):
    return hc.SupCBM(bank or toys.parts(), toys.backbone(), **{"scorer": "random", "epochs": 20} | options)


def test_pooling_keeps_the_top_k_of_each_part_of_the_images_class():
    scores, parts = torch.tensor([[0.1, 0.5, 0.3, 0.9, 0.2]] * 2), torch.tensor([0, 0, 0, 0, 1])
    links = torch.tensor([[1, 0], [1, 0], [1, 0], [0, 1], [1, 1]]).bool()
    assert pool_concepts(scores, torch.tensor([0, 1]), links, parts, 2).tolist() == [[0, 1, 1, 0, 1], [0, 0, 0, 1, 1]]


def test_the_prediction_is_the_sum_through_the_banks_matrix(fitted, test):
    model = fitted("SupCBM")
    assert np.array_equal(model.intervention_matrix_, toys.parts().links(toys.CLASSES))
    assert np.allclose(model.predict_logits(test), model.transform(test) @ model.intervention_matrix_, atol=1e-5)
    parts = model.explain(test[0], "cat").by_part()
    assert set(parts.part) == {"front", "side"} and parts.set_index("part").description["front"].startswith("cat front")


def test_suppressing_a_part_and_editing_the_matrix(fitted, test):
    model = fitted("SupCBM")
    assert set(model.intervene(test[0], {"front": 0}).changed) == {c for c in model.concepts_ if c.startswith("front")}
    once = model.intervene(test[0], weights={("side: plain", "cat"): 0})
    assert once.proba[1] < once.proba_before[1] and model.intervention_matrix_.sum() == 24
    model.set_weight("side: plain", "cat", 0)
    assert np.allclose(model.predict_proba(test[:1])[0], once.proba, atol=1e-6)


def test_classes_with_the_same_concepts_tie_exactly(train, test):
    links = toys.parts().links(toys.CLASSES)
    links[:, 3] = links[:, 0]
    with pytest.raises(ValueError, match=r"identical concepts.*car = truck"):
        supcbm(matrix=links).fit(train)
    with pytest.warns(hc.HypCBMWarning, match="identical concepts.*car = truck"):
        logits = supcbm(matrix=links, allow_ties=True).fit(train).predict_logits(test)
    assert np.array_equal(logits[:, 0], logits[:, 3])


def test_flat_nested_and_unequal_banks_are_named(train):
    bank = hc.load_concepts({"car": ["a"], "truck": ["a", "b"], "cat": ["c"], "dog": ["d"]})
    with pytest.raises(ValueError, match=r"never win.*car within truck"):
        supcbm(bank).fit(train)
    with pytest.warns(hc.HypCBMWarning) as notices:
        model = supcbm(bank, allow_ties=True).fit(train)
    text = " ".join(str(notice.message) for notice in notices)
    assert all(words in text for words in ("bank is flat", "car within truck", "unequal concept counts"))
    assert "car" not in model.predict(train)


def test_mistakes_say_how_to_mend_them(train):
    with pytest.raises(ValueError, match=r"'truck' have no concepts.*bank\.add"):
        supcbm({"car": ["a"], "cat": ["b"], "dog": ["c"]}).fit(train)
    with pytest.raises(ValueError, match=r"shape \(concepts, classes\) = \(19, 4\)"):
        supcbm(matrix=np.ones((4, 19))).fit(train)


def test_the_ablations_change_what_they_name(train, fitted):
    links = toys.parts().links(toys.CLASSES)
    learned, scrambled = (supcbm(matrix=kind).fit(train).intervention_matrix_ for kind in ("learned", "random"))
    assert (learned < 0).any() and (scrambled != links).any() and np.array_equal(scrambled.sum(0), links.sum(0))
    by_cones = supcbm(scorer=toys.backbone(), pooling="cone", epochs=30).fit(train)
    assert by_cones.score(train) > 0.9 and not np.allclose(by_cones.transform(train), fitted("SupCBM").transform(train))
    fixed = hc.HypCBM(toys.bank(), toys.backbone(), head="matrix").fit(train)
    assert np.array_equal(fixed.coef_.T != 0, toys.bank().links(toys.CLASSES)) and fixed.score(train) > 0.9


def test_the_baselines_keep_their_defining_constraints(fitted, test):
    assert (np.count_nonzero(fitted("SparsePCBM").transform(test), axis=1) == 6).all()
    assert len(fitted("Yan").concepts_) == 8 and set(fitted("Yan").concepts_) < set(toys.bank().names)
    assert np.ptp(fitted("LaBo").coef_.sum(1)) < 1e-3 and (fitted("LaBo").coef_ > 0).all()
    assert np.array_equal(fitted("ZeroShot").coef_.T > 0, toys.bank().links(toys.CLASSES))
    twins = torch.tensor([[1, 1, 0], [1, 1, 0], [0, 0, 1.0]])
    assert submodular_choice(torch.tensor([0.2, 0.1, 0]), twins, 2) == [0, 2]
