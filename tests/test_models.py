"""What every model class does alike."""

import numpy as np
import pytest
import toys
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import hypcbm_nb as hc


@pytest.mark.parametrize("name", toys.MODEL_NAMES)
def test_it_learns_and_its_explanations_add_up(fitted, name, test):
    model = fitted(name)
    assert model.score(toys.images(20, seed=2)) > 0.8
    logits, why = model.predict_logits(test[:1])[0], model.explain(test[0])
    table, activations = why.contributions, dict(zip(model.concepts_, model.transform(test[:1])[0], strict=True))
    assert why.label == model.predict(test[:1])[0] and np.allclose(table.activation, table.concept.map(activations))
    assert (table.activation * table.weight).sum() + why.bias == pytest.approx(logits.max(), abs=1e-3)
    contrast = model.explain(test[0], "cat", versus="truck")
    assert contrast.contributions.contribution.sum() + contrast.bias == pytest.approx(logits[1] - logits[3], abs=1e-3)
    assert len(model.explain_class("dog").contributions) == np.count_nonzero(model.coef_[2])


@pytest.mark.parametrize("name", sorted(set(toys.MODEL_NAMES) - {"LinearProbe", "RandomConcepts"}))
def test_label_trained_explanations_say_so(fitted, name, test):
    model = fitted(name)
    for result in (model.explain(test[0]), model.explain_class("cat"), model.intervene(test[0], {})):
        assert "learned from class labels" in repr(result) and "learned from class labels" in result._repr_html_()


def test_scikit_learn_tools_take_image_sets_paths_and_number_labels(model, train, tmp_path):
    assert np.array_equal(clone(model).fit(train).coef_, model.coef_)
    quick = clone(model).set_params(eta=model.eta_, budgets=())
    assert cross_val_score(quick, train, train.labels, cv=2).min() > 0.8
    files = hc.load_images(toys.write_folder(tmp_path, train))
    pipeline = make_pipeline(quick, KNeighborsClassifier()).fit(files.names, files.labels)
    assert pipeline.score(files.names, files.labels) > 0.9
    numbers = 10 * np.searchsorted(toys.CLASSES, train.labels)
    numbered = hc.HypCBM({0: ["a"], 10: ["b"], 20: ["c"], 30: ["d"]}, toys.backbone()).fit(list(train), numbers)
    assert (numbered.predict(train) == numbers).mean() > 0.9


def exempt(estimator):
    return {
        "check_dtype_object": "an array of objects is read as images",
        "check_methods_subset_invariance": "float32 products round by a row's place in the batch, by 2e-7",
        "check_methods_sample_order_invariance": "the same",
        "check_fit2d_predict1d": "a flat array is read as a list of images",
        "check_estimators_empty_data_messages": "refused in our own words",
        "check_sample_weight_equivalence_on_dense_data": "weights reach the head, not the lift",
    }


class Checked(hc.HypCBM):
    """The checks bring their own classes, which one fixed bank cannot describe."""

    def _given_bank(self, data, labels, backbone):
        classes = np.unique(labels).tolist()
        return hc.ConceptBank(hc.Concept(f"{label} {n}", (str(label),), ("it",)) for label in classes for n in "ab")


@parametrize_with_checks(
    [Checked(backbone=hc.load_backbone("precomputed", text=toys.Hashed()), budget=2, budgets=(), eta=1.9)],
    expected_failed_checks=exempt,
)
def test_scikit_learns_estimator_checks(estimator, check, short_lift):
    check(estimator)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concepts": []}, "bank is empty"),
        ({"tau": 5}, "norm filter drops all 18 concepts.*Lower tau"),
        ({"budget": 0}, "positive number"),
        ({"eta": "best"}, "eta must be"),
        ({"device": "tpu"}, "Unknown device"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_the_earlier_fit(model, train, options, message):
    before = model.predict_proba(train)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(train)
    assert np.array_equal(model.predict_proba(train), before)


def test_one_class_is_refused(model, train):
    with pytest.raises(ValueError, match="only one class, 'cat'"):
        model.fit(train[train.labels == "cat"])


def test_another_budget_is_a_real_head(model):
    assert [np.count_nonzero(model.with_budget(budget).coef_) <= 4 * budget for budget in (1, 2.5)] == [True, True]
    assert np.count_nonzero(model.coef_) > 10
