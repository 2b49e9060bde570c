"""`explain_model`, on classifiers whose rule is known."""

import copy

import numpy as np
import onnx
import pytest
import spots
from click.testing import CliRunner
from onnx import TensorProto, helper
from PIL import Image

import hypcbm_nb as hc
from hypcbm_nb.cli import main
from hypcbm_nb.models.classifiers import Classifier, Pixels
from hypcbm_nb.widgets.opening import open_session

KINDS = {"healthy": None, "mould": (10, 10, 10), "rust": (240, 240, 30)}
CLASSES = list(KINDS)
# Every rust leaf has both a spot and a sticker, so the answers alone cannot tell which is used.
PHOTOS = spots.images(20, kinds=KINDS, sticker={"rust": True})


def seeing(*colours):
    """A classifier that calls a photo mould or rust if it has enough pixels of their colours, and else healthy."""

    def classify(images):
        pixels = np.array([np.asarray(image) for image in images], float)
        found = [(np.abs(pixels - colour).max(3) < 40).sum((1, 2)) / 8 for colour in colours]
        return np.stack([np.full(len(images), 4.0), *found], 1)

    return classify


by_spot, by_sticker = (seeing(KINDS["mould"], colour) for colour in (KINDS["rust"], spots.STICKER))


def explained(classify, photos=PHOTOS, **options):
    return hc.explain_model(
        classify, photos, **{"classes": CLASSES, "backbone": spots.backbone(), **options}, budgets=()
    )


@pytest.fixture(scope="module")
def imitation():
    """The labels call the mould healthy, so the classifier is wrong on it."""
    labels = np.where(PHOTOS.labels == "mould", "healthy", PHOTOS.labels)
    return explained(by_sticker, labels=labels), labels


def is_on(model, look, colour):
    photo = PHOTOS[2]
    return np.abs(np.array(photo.getpixel(model.locate(photo, look).peak)) - colour).max() < 40


def test_only_what_the_classifier_uses_is_confirmed(imitation):
    for model, colour in ((imitation[0], spots.STICKER), (explained(by_spot, list(PHOTOS)), KINDS["rust"])):
        reasons = model.imitation_.reasons.query("`class` == 'rust'")
        assert len(reasons) and [is_on(model, look, colour) for look in reasons.concept] == reasons.confirmed.tolist()
    assert imitation[0].imitation_.reasons.query("`class` == 'mould'").confirmed.iloc[0]


def test_fidelity_is_of_photos_held_out_and_labels_are_not_fitted(imitation):
    model, labels = imitation
    held = ~np.isin(PHOTOS.digests, model.training_.images.digests)
    agreed, wrong = (model.predict(PHOTOS) == PHOTOS.labels)[held], (labels != PHOTOS.labels)[held]
    assert held.sum() == model.imitation_.held_out == 12 and model.fidelity_ == agreed.mean() > 0.7
    assert model.imitation_.errors == wrong.sum() > 0 and model.imitation_.fidelity_on_errors == agreed[wrong].mean()


def test_a_loaded_imitation_opens_in_the_explorer_and_refits_to_the_classifier(imitation, tmp_path):
    model, labels = imitation
    file = model.save(tmp_path / "m.safetensors")
    session = open_session(file, hc.load_images(PHOTOS, labels), backbone=spots.backbone())
    assert "Edits change the imitation, and never that classifier" in session.notices[0]
    assert session.model.fidelity_ == model.fidelity_
    assert session.model.imitation_.reasons.equals(model.imitation_.reasons)
    assert session.model.training_.targets.tolist() == model.training_.targets.tolist()
    with pytest.raises(ValueError, match="does not have"):
        copy.copy(model).use_training_data(spots.images(2, seed=5))
    assert not hasattr(spots.model(), "fidelity_")


@pytest.mark.parametrize(
    ("classify", "options", "message"),
    [
        (by_spot, {"classes": ["a", "b"]}, "3 outputs"),
        (lambda images: [[1, 0, 0]] * len(images), {}, "calls every photo 'healthy'"),
        (lambda images: [[1, 0, 0]], {}, "a row of class probabilities"),
        (object(), {}, "gives no class probabilities"),
        (__file__, {}, "can run code as they load"),
    ],
)
def test_bad_classifiers_are_refused(classify, options, message):
    with pytest.raises(ValueError, match=message):
        explained(classify, **options)


@pytest.mark.parametrize(("shape", "axes"), [([1, 3, 2, 4], [2, 3]), (["n", 2, 4, 3], [1, 2])])
def test_an_onnx_file_gets_its_own_size_and_layout(shape, axes, tmp_path):
    node = helper.make_node("ReduceMean", ["x"], ["y"], axes=axes, keepdims=0)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, s) for name, s in (("x", shape), ("y", None)))
    graph = helper.make_graph([node], "means", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), tmp_path / "m.onnx")
    photos = [Image.new("RGB", (9, 7), colour) for colour in ("red", "blue")]
    with pytest.warns(hc.HypCBMWarning, match="from 0 to 1, at 4 × 2"):
        np.testing.assert_allclose(Classifier(tmp_path / "m.onnx")(photos), np.eye(3)[[0, 2]])
    scaled = Classifier(tmp_path / "m.onnx", Pixels(mean=[0.5], std=[0.5]))(photos)
    np.testing.assert_allclose(scaled[0], np.exp([1, -1, -1]) / np.exp([1, -1, -1]).sum(), rtol=1e-5)


def test_the_command_takes_a_script_and_unlabelled_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    backbone = spots.backbone()
    monkeypatch.setattr(hc, "load_backbone", lambda *_, **__: backbone)
    (tmp_path / "photos").mkdir()
    for row, photo in enumerate(PHOTOS):
        photo.save(f"photos/{row}.png")
    (tmp_path / "mine.py").write_text("from test_imitation import by_sticker as classify")

    def run(line):
        return CliRunner().invoke(main, f"explain-model {line}")

    result = run("mine.py:classify photos --classes 'healthy, <i>mould,rust' --confirm 5 --report r.html")
    assert result.exit_code == 0 and "of 12 held-out photos" in result.stdout and "confirmed" in result.stdout
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<b>confirmed</b>" in page and "&lt;i&gt;mould" in page and "<i>mould" not in page
    assert "is an input" in run("mine.py:classify photos -o mine.py").stderr
    assert "defines no 'other'" in run("mine.py:other photos").stderr
    assert "--size is a side" in run("mine.py:classify photos --size 2.5").stderr
