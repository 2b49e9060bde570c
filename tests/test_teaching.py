"""Lessons, new classes, and images of none of the classes."""

import copy

import numpy as np
import pytest
import toys
from PIL import Image
from sklearn.metrics import roc_auc_score

import hypcbm_nb as hc


def marked(data):
    """Every third image gets a red corner, whatever its class."""
    arrays, has = np.stack([np.asarray(image) for image in data]), np.arange(len(data)) % 3 == 0
    arrays[has, :4, :4] = (255, 0, 0)
    return hc.load_images(arrays, data.labels), has


@pytest.fixture(scope="module")
def photos():
    return marked(toys.images(30))


@pytest.fixture(scope="module", params=["HypCBM", "exp", "PCBM"])
def pupil(request, photos):
    backbone = toys.backbone(aligned=True, **({"lift": "exp"} if request.param == "exp" else {}))
    kind = hc.baselines.PCBM if request.param == "PCBM" else hc.HypCBM
    return kind(toys.bank(), backbone, budget=4, budgets=(2,)).fit(photos[0])


@pytest.fixture
def model(pupil):
    return copy.copy(pupil)


def lesson(model, photos, name, rows=slice(10), **options):
    data, has = photos
    return model.teach(name, data[has][rows], data[~has][rows], **options)


@pytest.mark.parametrize("name", ["lesion type B", "Fur"])
def test_a_lesson_holds_on_other_images_and_touches_no_other_concept(model, photos, name):
    others, has = marked(toys.images(25, seed=4))
    before, was = model.transform(others), model.predict(others) == others.labels
    edit = lesson(model, photos, name, held_out=others)
    column, now = model.concepts_.index(edit.concept), model.predict(others) == others.labels
    scores = model.transform(others)
    assert (
        roc_auc_score(has, scores[:, column]) > 0.85
        and ((model.concept_proba(others)[:, column] > 0.5) == has).mean() > 0.8
    )
    assert np.allclose(np.delete(scores, column, 1), before[:, np.arange(before.shape[1]) != column], atol=1e-5)
    assert (edit.fixed, edit.broken) == ((now & ~was).sum(), (was & ~now).sum())


def test_lessons_add_up_and_a_later_answer_wins(model, photos):
    (data, has), at_once = photos, copy.copy(model)
    model.teach("fur", yes=[*data[has][:5], data[1]], no=data[~has][1:5])
    model.teach("fur", yes=data[has][5:10], no=[data[1], *data[~has][5:10]])
    lesson(at_once, photos, "fur")
    assert np.allclose(model.transform(data), at_once.transform(data), atol=1e-4)
    assert set(model.worth_labelling("fur", data[has][:13], count=5)) == {10, 11, 12}


def test_lessons_and_classes_are_saved_undone_redone_and_replayed(model, pupil, photos, test, tmp_path):
    extra, states = toys.images(10, classes=[*toys.CLASSES, "bus"]), []
    for make in (
        lambda: model.ban("whiskers"),
        lambda: lesson(model, photos, "rust", parents="vehicle"),
        lambda: model.add_class("bus", extra[extra.labels == "bus"]),
        lambda: lesson(model, photos, "fur"),
    ):
        states.append(model.predict_proba(test))
        make()
    assert model.classes_[0] == "bus" and not model.coef_[:, model.concepts_.index("whiskers")].any()
    loaded = hc.load(model.save(tmp_path / "model"), backbone=toys.backbone())
    assert loaded.edits_ == model.edits_
    for again in (
        lambda: lesson(loaded, photos, "paws"),
        lambda: loaded.add_class("van", test),
        lambda: loaded.with_budget(2),
    ):
        with pytest.raises(ValueError, match="use_training_data"):
            again()
    assert loaded.use_training_data(photos[0]).with_budget(2).coef_.shape == model.coef_.shape
    replayed = copy.copy(pupil)
    replayed.replay(loaded.edits_)
    for expected in reversed(states):
        loaded.undo()
        assert np.array_equal(loaded.predict_proba(test), expected)
    assert loaded.bank_ == pupil.bank_ and np.array_equal(loaded.novelty(test), pupil.novelty(test))
    while loaded.can_redo:
        loaded.redo()
    for twin in (loaded, replayed):
        assert np.allclose(twin.predict_proba(test), model.predict_proba(test), atol=1e-4)


@pytest.mark.parametrize("pupil", ["exp", "PCBM"], indirect=True)
def test_an_added_class_is_nearly_as_good_as_a_new_fit(model, photos):
    data, held_out = photos[0], toys.images(40, seed=6)
    fresh = model.score(held_out)
    model.fit(data[data.labels != "cat"])
    assert model.is_known(held_out[held_out.labels == "cat"]).mean() < 0.3
    edit = model.add_class("cat", data[data.labels == "cat"], held_out=held_out)
    assert model.score(held_out) > fresh - 0.05 and edit.fixed > 30
    assert model.is_known(held_out[held_out.labels == "cat"]).mean() > 0.8


def test_regions_are_cut_out_and_the_code_repeats_the_lesson(model, pupil, photos, tmp_path):
    files = [tmp_path / f"it's {n}.png" for n in range(3)]
    for file, image in zip(files, photos[0], strict=False):
        image.save(file)
    edit, by_hand, names = (
        model.teach("rust", (files[0], (0, 0, 4, 4)), files[1:]),
        copy.copy(pupil),
        {"model": copy.copy(pupil)},
    )
    by_hand.teach("rust", Image.new("RGB", (4, 4), "red"), photos[0][1:3])
    exec(edit.code, names)
    assert by_hand.edits_ == names["model"].edits_ == [edit]


@pytest.mark.parametrize("side", ["yes", "no"])
def test_a_lesson_with_one_side_moves_the_concept_that_way(model, photos, side):
    def aurocs():
        margins = model.bottleneck_.scorer.margins(model.backbone_.features(data))
        return np.array([roc_auc_score(has, column) for column in margins.T])

    data, has = photos
    before = aurocs()
    column = before.argmin() if side == "yes" else before.argmax()
    model.teach(model.concepts_[column], **{side: data[has][:10]})
    assert (aurocs() - before)[column] * (1 if side == "yes" else -1) > 0.1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model, data: model.teach("fur"), "needs examples"),
        (lambda model, data: model.teach("rust", no=data[:3]), "at least one image as yes"),
        (lambda model, data: model.teach("fur", data[:3], data[2:5]), "both as yes and as no"),
        (lambda model, data: model.teach("fur", [data[0], b"text"]), "Cannot read image"),
        (lambda model, data: model.teach("fur", (data[0], (9, 9, 20, 20))), "holds nothing of a 8 × 8"),
        (lambda model, data: model.teach(" ", data[:3]), "must be some text"),
        (lambda model, data: model.teach("fur", data[:3], parents="vehicle"), "add_edge"),
        (lambda model, data: model.add_class("Cat", data[:3]), "already has the class"),
        (lambda model, data: model.add_class(7, data[:3]), "same kind"),
        (lambda model, data: model.add_class("van", []), "needs images"),
        (lambda model, data: model.add_class("van", data[:3], held_out=([b"text"], ["cat"])), "Cannot read image"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(model, pupil, photos, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(model, photos[0])
    assert model.bottleneck_ is pupil.bottleneck_ and model.training_ is pupil.training_


def test_strange_images_are_refused_and_most_known_ones_kept(fitted):
    model, known = fitted("PCBM"), toys.images(100, seed=7)
    strange = np.random.default_rng(0).integers(0, 256, (40, 4, 4, 3), np.uint8)
    assert 0.9 <= model.is_known(known).mean() < 0.995 and model.is_known(strange).mean() < 0.15
    assert "unlike the training images" in repr(model.explain(strange[0])) and model.predict(strange)[0] in toys.CLASSES
    assert not model.explain(known[int(model.novelty(known).argmin())]).unfamiliar


def test_a_model_that_cannot_tell_says_so_and_learns_from_its_training_images(train):
    model = hc.baselines.ZeroShot(toys.bank(), toys.backbone()).fit(train[:4])
    with pytest.raises(ValueError, match="too few images"):
        model.is_known(train)
    assert model.use_training_data(train).is_known(train).mean() > 0.9
