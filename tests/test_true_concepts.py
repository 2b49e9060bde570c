"""The grounded lift, probabilities, annotations and their measures, in a world where the truth is known."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes
import torch
import toys
from scenes import THINGS

import hypcbm_nb as hc
from hypcbm_nb.evaluate.suite import EXPERIMENTS, Study

BANK = hc.ConceptBank([hc.Concept(name, ("cat" if name in ("cat", "person") else "car",)) for name in THINGS])
STORED = Path(__file__).parent / "fixtures" / "grounded"


def fit(plain, bank=BANK, kind=hc.HypCBM):
    return kind(bank, scenes.backbone(), budget=2, budgets=()).fit(plain)


@pytest.fixture(scope="module")
def annotated():
    return scenes.images(120)


@pytest.fixture(scope="module")
def plain(annotated):
    return replace(annotated, annotations=None)


@pytest.fixture(scope="module")
def test():
    return scenes.images(200, seed=1)


@pytest.fixture(scope="module")
def model(plain):
    return fit(plain)


def test_phrases_alone_find_what_is_in_some_all_or_none_of_the_images(model, test):
    assert (((model.concept_proba(test) >= 0.5) == test.annotations).mean() > 0.95).all()
    assert hc.evaluate.concept_truth(model, test).set_index("concept").within_class_auroc["person"] > 0.98


def test_neither_labels_nor_links_nor_other_concepts_change_a_score(model, plain, test):
    mislabelled = replace(plain, labels=np.random.RandomState(0).permutation(plain.labels))
    assert np.array_equal(fit(mislabelled, BANK.shuffled()).transform(test), model.transform(test))
    np.testing.assert_allclose(fit(plain, ["cat"]).concept_proba(test), model.concept_proba(test)[:, [1]], atol=1e-3)


def test_an_activation_is_equation_7_at_the_best_region(model, test):
    lift = model.backbone_
    points, cones = lift.image_points(lift.features(test[:5])), lift.encode_text(model.concepts_)
    paper = torch.stack([hc.cone_activation(each, cones, model.eta_, curvature=0.1).amax(0) for each in points])
    np.testing.assert_allclose(model.transform(test[:5]), paper, atol=1e-5)


def test_another_aperture_says_that_it_moves_what_is_true(plain, test):
    with pytest.warns(hc.HypCBMWarning, match="placed for k=0.04"):
        wide = hc.HypCBM(BANK, scenes.backbone(), budget=2, budgets=(), k=0.1).fit(plain)
    assert (wide.transform(test) > 0).all()


def test_the_ablation_of_eta_goes_to_both_sides_of_the_boundary(plain, test):
    study = Study(plain, test, BANK, scenes.backbone(), budget=2)
    rows = EXPERIMENTS["ablations"][0](study).query("parameter == 'eta'").set_index("value").active
    assert rows.is_monotonic_increasing and rows.iloc[0] < rows["1.9"] < rows.iloc[-1]


@pytest.mark.parametrize("name", ["HypCBM", "PCBM", "SparsePCBM", "LFCBM", "SupCBM"])
def test_active_means_more_likely_than_not_in_every_kind_of_model(fitted, name):
    model, images = fitted(name), toys.images(5, seed=3)
    likely, active = model.concept_proba(images), model.bottleneck_.scale.active(torch.tensor(model.transform(images)))
    assert np.array_equal(likely >= 0.5, active) and active.any() and 0 <= likely.min() < likely.max() <= 1
    assert set(model.explain(images[0]).evidence.source) == {"class labels"}
    with pytest.raises(ValueError, match="scores no regions"):
        model.locate(images[0], "fur")


def test_the_head_is_the_elastic_net_on_the_log_odds(model, plain):
    odds, targets = 200 * model.transform(plain), np.unique(plain.labels, return_inverse=True)[1]
    peer = hc.fit_head(
        odds, targets, lam=model.head_.lam * model.head_fitter().problem(model.bottleneck_)["l1_ratio"] * 200 / 0.99
    )
    np.testing.assert_allclose(peer.logits(torch.tensor(odds)).softmax(1), model.predict_proba(plain), atol=0.02)


def test_a_parent_holds_its_children_and_their_images(plain, test):
    model = fit(plain, BANK.add("thing").add("car", parents="thing").add("cat", parents="thing"))
    assert {"car", "cat"} <= set(model.tree_.extended().use("cones").children("thing"))
    assert (model.concept_proba(test)[:, -1] > 0.5).mean() > 0.7
    assert "thing" not in copy.copy(model).set_params(tau=0.325).fit(plain).concepts_


def test_evidence_is_what_was_measured_and_absence_reads_as_no(plain, test):
    model = fit(plain, kind=hc.baselines.PCBM)
    model.set_weight("cat", "car", -1.0)
    why = model.explain(test[0], "car")
    expected = pd.Series(model.concept_proba(test[:1])[0], model.concepts_)[why.evidence.concept]
    np.testing.assert_allclose(why.evidence.probability, expected)
    assert set(why.evidence.source) == {"phrase"} and "no cat" in repr(why) and "no car" not in repr(why)


def test_annotations_teach_a_meaningless_name_and_calibrate(annotated, test):
    sheet = annotated.annotations.rename(columns={"person": "Zzz_7", "lamp": "lapm"}).drop(columns="car")
    sheet[80:] = np.nan
    with pytest.warns(hc.HypCBMWarning, match="'lapm' match no concept"):
        model = fit(replace(annotated, annotations=sheet), BANK.rename("person", "zzz 7"))
    table = hc.evaluate.concept_truth(
        model, replace(test, annotations=test.annotations.set_axis(model.concepts_, axis=1))
    )
    assert table.source.tolist() == ["phrase", "examples", "examples", "phrase", "examples", "examples"]
    assert table.within_class_auroc[2] > 0.98 and table.attrs["overall"]["calibration_error"] < 0.05
    assert table.recall[4] == 1 and (model.concept_proba(test)[:, 5] < 0.5).all()  # all yes, and all no


def test_a_phrase_added_after_loading_is_found(plain, test, tmp_path):
    path = fit(plain, ["car", "cat"]).save(tmp_path / "model.safetensors")
    model = hc.load(path, backbone=scenes.backbone()).use_training_data(plain)
    model.add_concept("person")
    assert ((model.concept_proba(test)[:, 2] >= 0.5) == test.annotations.person).mean() > 0.95


def test_identical_images_and_two_of_them_give_finite_probabilities(annotated):
    for data in (annotated[:2], replace(annotated[[0, 0, 0, 0]], labels=np.array(["a", "b"] * 2))):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("hypcbm_nb.models.hypcbm.warn", lambda message: None)
            assert np.isfinite(fit(data).concept_proba(annotated)).all()


def test_features_of_another_width_are_refused(plain):
    with pytest.raises(ValueError, match="backbone='precomputed'"):
        hc.HypCBM(BANK, scenes.backbone()).fit(np.ones((len(plain), 7)), plain.labels)


def test_the_measures_by_hand(model, test):
    """Annotations that are the model's own answers, with the first 50 cars denied."""
    said = pd.DataFrame(model.concept_proba(test) >= 0.5, columns=THINGS, dtype=float)[["car"]]
    said.loc[said.index[said.car == 1][:50], "car"] = 0
    row = hc.evaluate.concept_truth(model, replace(test, annotations=said)).iloc[0]
    assert row.recall == 1 and row.precision == pytest.approx(row.positives / (row.positives + 50))
    assert row.reasons == 100 and row.true_reasons == 0.5


def test_a_stored_model_gives_the_probabilities_that_it_gave(test):
    model = hc.load(STORED / "model.safetensors", backbone=scenes.backbone())
    np.testing.assert_allclose(model.concept_proba(test[:8]), np.loadtxt(STORED / "probabilities.txt"), atol=1e-3)
    assert model.bottleneck_.scorer.sources == ["phrase", "phrase", "examples", "phrase"]


if __name__ == "__main__":  # Writes the stored model, which is never written again once it is released.
    data = scenes.images(120)
    stored = fit(replace(data, annotations=data.annotations[["person"]]), THINGS[:3])
    stored.add_concept("lamp")
    stored.save(STORED / "model.safetensors")
    np.savetxt(STORED / "probabilities.txt", stored.concept_proba(scenes.images(200, seed=1)[:8]), "%.5f")
