"""Answers, questions and the linked head."""

import itertools

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
import toys

import hypcbm_nb as hc
from hypcbm_nb.correct.answers import yes_chances

CAT = 1


def fit(train, bank=None, backbone=None, **options):
    settings = {"budget": 3, "budgets": (), "eta": 1.9, "edges": "given", "head": "linked"} | options
    return hc.HypCBM(bank or toys.bank(), backbone or toys.backbone(), **settings).fit(train)


@pytest.fixture(scope="module")
def linked(train):
    kinds = [hc.Concept("kind of vehicle", kind="choice")]
    kinds += [hc.Concept(name, parents=("kind of vehicle",)) for name in ("car-like", "truck-like")]
    return fit(train, toys.bank().merge(hc.ConceptBank(kinds)).remove("wheels", "headlights"))


@pytest.fixture(scope="module")
def hard():
    return toys.images(25, seed=3, noise=400)


def test_the_linked_head_is_the_optimum_among_positive_weights_on_own_concepts(linked, train):
    own, scores, head = linked.bank_.links(toys.CLASSES)[:-1].T, linked.transform(train).astype(float), linked.head_
    assert (linked.coef_ >= 0).all() and not linked.coef_[~own].any() and linked.score(train) > 0.9
    truth = np.eye(4)[np.searchsorted(toys.CLASSES, train.labels)]
    l2 = 0.01 * head.lam + linked.head_fitter().problem(linked.bottleneck_)["ridge"]

    def objective(x):
        weight = np.zeros(own.shape)
        weight[own] = x[4:]
        loss = -(truth * scipy.special.log_softmax(scores @ weight.T + x[:4], 1)).sum(1).mean()
        return loss + 0.99 * head.lam * weight.sum() + l2 / 2 * (weight**2).sum()

    best = scipy.optimize.minimize(
        objective, np.zeros(4 + own.sum()), bounds=[(None, None)] * 4 + [(0, None)] * own.sum()
    )
    assert objective(np.r_[linked.intercept_, linked.coef_[own]]) == pytest.approx(best.fun, rel=2e-3)


def test_a_bank_without_links_gets_measured_ones_that_edits_respect(train, tmp_path):
    model = fit(train, toys.bank().names, toys.backbone(aligned=True, lift="exp"), eta="auto")
    model = hc.load(model.save(tmp_path / "model"), backbone=toys.backbone()).use_training_data(train)
    model.teach("catlike", train[train.labels == "cat"][:8], train[train.labels != "cat"][:8])
    model.ban(model.concepts_[0])
    links, active = model.bank_.links(toys.CLASSES), model.transform(train) > 0
    rates = np.array([active[train.labels == label].mean(0) for label in toys.CLASSES]).T
    assert links.any(0).all() and (rates > rates.mean(1, keepdims=True))[links].all()
    assert not model.bank_.given().classes and np.ptp(yes_chances(model.bottleneck_).numpy()) <= 0.25
    assert "cat" in model.bank_["catlike"].classes and (model.coef_ >= 0).all() and not model.coef_[~links.T].any()


def test_a_true_answer_never_counts_against_the_right_class(linked, hard):
    for name, (row, label) in itertools.product(linked.concepts_, enumerate(toys.CLASSES)):
        truth = label in linked.bank_[name].classes
        fix = linked.answer(hard[hard.labels == label], {name: truth}, propagate=False)
        assert ((fix.activations - fix.activations_before) @ linked.coef_[row] >= 0).all()


def test_yes_runs_up_and_across_and_no_runs_down(linked, train):
    def active(image, answers):
        fix = linked.answer(image, answers, propagate="tree")
        return {name for name, score in zip(linked.concepts_, fix.activations, strict=True) if score > 0}

    car = train[0]
    assert {"car-like", "a trunk"} <= active(car, {})
    told = active(car, {"a trailer": True, "animal": False})
    assert {"a trailer", "truck-like", "vehicle"} <= told <= {"a trailer", "a tall cab", "truck-like", "vehicle"}


def test_answers_flow_through_the_class_links_to_bayes_rule(linked, hard):
    # The head has no weight on this concept, so the answer can act through the links alone.
    column = np.flatnonzero(~linked.coef_.any(0))[0]
    belief = linked.predict_proba(hard) * yes_chances(linked.bottleneck_)[column].numpy()
    fix, plain = (linked.answer(hard, {linked.concepts_[column]: True}, propagate=way) for way in ("links", False))
    near, far = (np.abs(each.proba - belief / belief.sum(1, keepdims=True)).sum(1).mean() for each in (fix, plain))
    assert near < far / 2 and np.array_equal(plain.proba, plain.proba_before)
    assert np.allclose(
        fix.proba, scipy.special.softmax(fix.activations @ linked.coef_.T + linked.intercept_, 1), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore:These answers contradict")
def test_answers_stand_whatever_their_order_and_company(linked, hard):
    rng, features = np.random.default_rng(0), linked.backbone_.features(hard[:4])
    for _ in range(30):
        answers = {name: bool(rng.integers(2)) for name in rng.choice(linked.concepts_, 5, replace=False).tolist()}
        fix = linked.answer(features, answers)
        assert all(
            ((fix.activations[:, linked.concepts_.index(name)] > 0) == said).all() for name, said in answers.items()
        )
        assert np.allclose(
            fix.activations, linked.answer(features, dict(reversed(answers.items()))).activations, atol=1e-6
        )


def test_links_count_for_little_when_a_class_has_few_images(linked, train):
    few = fit(train[:8], linked.bank_)
    spreads = [np.ptp(yes_chances(model.bottleneck_).numpy(), axis=1).mean() for model in (few, linked)]
    assert spreads[0] < 0.1 < 0.5 < spreads[1]


def test_contradictions_are_named(linked, train):
    with pytest.warns(hc.HypCBMWarning, match="no to 'animal' and yes to 'whiskers'"):
        fix = linked.answer(train[0], {"whiskers": True, "animal": False, "a trunk": True, "a trailer": True})
    assert "yes to 'a trailer' and yes to 'a trunk'" in repr(fix) and len(fix.contradictions) == 2


def test_the_question_has_the_most_information_and_is_never_one_that_is_settled(linked, hard):
    chances = yes_chances(linked.bottleneck_).numpy()
    for image in hard[:6]:
        belief = scipy.special.softmax(linked.predict_logits([image])[0])
        joints = [np.outer([1, 0], belief * row) + np.outer([0, 1], belief * (1 - row)) for row in chances]
        gains = [scipy.stats.entropy(joint.ravel(), np.outer(joint.sum(1), belief).ravel()) for joint in joints]
        assert gains[linked.concepts_.index(linked.ask(image))] == pytest.approx(max(gains), abs=1e-4)
    answers = {"animal": False}
    while name := linked.ask(hard[0], answers):
        answers[name] = None
    assert set(answers) == {"animal", "vehicle", *linked.tree_.descendants("vehicle")}


def test_the_experiment_counts_what_a_person_would_see(linked, hard):
    table = hc.evaluate.corrections(linked, hard, 2, policies=["ask"], propagations=["both"])
    features, before, after = linked.backbone_.features(hard), linked.predict(hard) == hard.labels, []
    for image, label in zip(features, hard.labels, strict=True):
        answers = {}
        for _ in range(2):
            name = linked.ask(image, answers)
            answers[name] = label in linked.bank_[name].classes
        after.append(linked.answer(image, answers).label == label)
    last, after = table.iloc[-1], np.array(after)
    assert (last.fixed, last.broken) == pytest.approx((after[~before].mean(), 1 - after[before].mean()), abs=1e-6)
    misled = hc.evaluate.corrections(linked, hard, 2, policies=["ask"], propagations=["both"], wrong=1)
    assert last.accuracy > table.accuracy[0] and misled.accuracy.iloc[-1] < table.accuracy[0]
