import itertools

import numpy as np
import pytest
import scipy.special
import toys

import hypcbm_nb as hc
from hypcbm_nb.correct.edits import pinned_weights

CAT = 1


@pytest.fixture
def model(model):
    model.tree_.use("given")
    return model


def test_suppression_runs_down_and_assertion_up(model, train):
    fix = model.intervene(train[CAT], {"cat-like": 0})
    assert set(fix.changed) == {"cat-like", "whiskers", "slit pupils"}
    by_hand = model.transform(train[CAT : CAT + 1])[0] * ~np.isin(model.concepts_, fix.changed)
    assert np.allclose(fix.proba, scipy.special.softmax(model.coef_ @ by_hand + model.intercept_), atol=1e-6)
    assert fix.class_moves.iloc[0]["class"] == "cat" and fix.class_moves.change[0] < 0
    assert set(model.intervene(train[CAT], {"a trailer": True}).changed) == {"a trailer", "truck-like", "vehicle"}


def test_propagation_can_be_previewed_vetoed_or_turned_off(model, train):
    assert model.preview({"Cat-Like": 0}) == {"cat-like": ["whiskers", "slit pupils"]}
    assert model.intervene(train[CAT], {"cat-like": 0}, propagate=False).changed == ["cat-like"]
    changed = model.intervene(train[CAT], {"animal": 0}, keep=["cat-like"]).changed
    assert "fur" in changed and "cat-like" not in changed and "whiskers" not in changed


def test_lowering_and_setting_a_batch(model, test):
    before, branch = model.transform(test), np.isin(model.concepts_, ["cat-like", "whiskers", "slit pupils"])
    fix = model.intervene(test, {"cat-like": hc.lower(0.05), "wheels": 0.7})
    expected = np.where(np.array(model.concepts_) == "wheels", 0.7, (before - 0.05 * branch).clip(0))
    assert np.allclose(fix.activations, expected, atol=1e-6) and fix.label.shape == (len(test),)


@pytest.mark.parametrize("name", toys.MODEL_NAMES)
def test_an_intervention_alters_neither_model_nor_input(fitted, name, test):
    model, features = fitted(name), toys.Pixels().encode(list(test)).astype(np.float32)
    original, before = features.copy(), model.predict_proba(features)
    top = model.explain(test[0]).contributions.concept[0]
    fix = model.intervene(features, {top: 0})
    assert top in fix.changed and not np.allclose(fix.proba, before)
    fix.activations_before[:] = 9
    assert np.array_equal(features, original) and np.array_equal(model.predict_proba(features), before)


def test_mistakes_are_named(model, train):
    with pytest.raises(ValueError, match="nearest names are 'whiskers'"):
        model.intervene(train[0], {"wiskers": 0})
    with pytest.raises(ValueError, match="not 'off'"):
        model.intervene(train[0], {"fur": "off"})


def test_suggestions_are_as_short_as_exhaustive_search(model, test):
    moves = list(itertools.product(model.concepts_, [False, True]))
    for features in toys.Pixels().encode(list(test[:4])):
        for label in toys.CLASSES:
            plan = model.suggest(features, label)
            assert model.intervene(features, plan).label == label
            shorter = itertools.combinations(moves, len(plan) - 1) if plan else []
            assert all(model.intervene(features, dict(other)).label != label for other in shorter)


def test_edits_count_their_effect_and_undo_exactly(model, test):
    edits = [
        lambda: model.ban("cat-like", held_out=test),
        lambda: model.ban("vehicle", classes="car", refit=False, held_out=test),
        lambda: model.set_weight("wheels", "dog", 40, held_out=test),
        lambda: model.add_concept("purring", "animal", held_out=test),
    ]
    history = []
    for make in edits:
        history.append(model.predict_proba(test))
        was, edit, now = model.predict(test) == test.labels, make(), model.predict(test) == test.labels
        assert (edit.fixed, edit.broken) == ((now & ~was).sum(), (was & ~now).sum())
    weights = dict(zip(model.concepts_, model.coef_.T, strict=True))
    assert not weights["whiskers"].any() and weights["headlights"][0] == 0 and weights["wheels"][2] == 40
    assert "purring" in model.tree_.descendants("animal") and model.edits_[2].broken > 0
    while history:
        model.undo()
        assert np.array_equal(model.predict_proba(test), history.pop())
    assert "purring" not in model.tree_.nodes


def test_a_refit_makes_up_for_a_banned_concept(fitted, train):
    scores = {}
    for refit in (False, True):
        model = fitted("HypCBM").with_budget(1)
        model.ban(model.concepts_[np.abs(model.coef_[CAT]).argmax()], branch=False, refit=refit)
        scores[refit] = model.predict_proba(train)[train.labels == "cat", CAT].mean()
    assert scores[True] > scores[False] + 0.1


def test_a_failed_edit_changes_nothing(model, test):
    with pytest.raises(hc.UnreadableImageError):
        model.ban("animal", held_out=(["gone.png"], ["cat"]))
    assert model.edits_ == [] and model.coef_[CAT].any()


def test_a_refit_uses_the_training_images_given_last(model, test):
    model.set_params(ridge=0).use_training_data(test).ban("cat-like")
    head, free = model.head_, pinned_weights(model.bottleneck_).isnan()
    direct = hc.fit_head(model.transform(test), test.labels, head.lam, allowed=free)
    assert head.objective == pytest.approx(direct.objective, rel=1e-2)
