"""The audit finds what was planted, and nothing on clean photos."""

import numpy as np
import pandas as pd
import pytest
import toys
from PIL import Image, ImageDraw, ImageOps

import hypcbm_nb as hc
from hypcbm_nb.data.cues import find_cues


def bordered(image):
    return ImageOps.expand(image, 3, "blue")


def stamped(image):
    ImageDraw.Draw(image).rectangle((image.width - 24, 4, image.width - 6, 16), "yellow")
    return image


def watermarked(image):
    ImageDraw.Draw(image, "RGBA").text((3, image.height - 22), "COPY", (255, 255, 255, 120), font_size=16)
    return image


def planted(data, label, mark):
    """Photos of uneven sizes, with `mark` on three quarters of one class. Also the rows that have it."""
    images = [image.resize((90 + row % 7 * 9, 80 + row % 5 * 9)) for row, image in enumerate(data)]
    rows = [row for place, row in enumerate(np.flatnonzero(data.labels == label).tolist()) if place % 4]
    return hc.load_images([mark(im) if row in rows else im for row, im in enumerate(images)], data.labels), rows


@pytest.fixture(scope="module")
def few(sample):
    return sample[1][np.isin(sample[1].labels, ["cat", "dog", "truck"])]


@pytest.mark.parametrize(
    ("mark", "words"),
    [(bordered, "a blue border"), (stamped, "watermark at the top right"), (watermarked, "at the bottom left")],
)
def test_a_planted_cue_comes_first_with_its_photos(few, mark, words):
    (clean, _), (marked, rows) = planted(few, "dog", lambda image: image), planted(few, "dog", mark)
    model = hc.baselines.PCBM(["fur", "wheels"], toys.backbone(aligned=True), budgets=()).fit(marked)
    first = model.audit(marked, probes=0).iloc[0]
    assert (
        first["class"] == "dog" and words in first.finding and len(first.images) == 6 and set(first.images) <= set(rows)
    )
    elsewhere = model.audit(clean, probes=0).iloc[0]
    assert words in elsewhere.finding and "training photos" in elsewhere.finding and elsewhere.images == []
    assert not model.fit(clean).audit(clean, probes=0).problem.isin(["border", "watermark"]).any()


def test_a_busy_texture_and_a_mark_on_every_class_are_no_cue(few):
    targets = np.arange(45) % 3
    noise = np.random.default_rng(0).integers(0, 256, (45, 48, 48, 3), np.uint8)
    images = [
        Image.fromarray(noise[row]) if target == 0 else few[row].resize((48, 48)) for row, target in enumerate(targets)
    ]
    assert not find_cues(hc.load_images(images, targets), targets)
    assert not find_cues(hc.load_images([stamped(bordered(image)) for image in images], targets), targets)


@pytest.mark.parametrize("name", ["HypCBM", "SupCBM", "PCBM", "LinearProbe"])
def test_every_kind_of_model_has_a_row_per_concept_most_doubtful_first(fitted, test, name):
    model = fitted(name)
    table = model.audit(test, probes=4)
    assert sorted(table.concept[table.concept != ""]) == sorted(model.concepts_)
    assert table.doubt.is_monotonic_decreasing and table.doubt.between(0, 1).all()
    assert ((table.problem != "") == (table.doubt >= 0.5)).all()


def test_wrong_links_and_annotations_are_shown_in_the_right_images(model, train):
    seen = model.concept_proba(train)[:, model.concepts_.index("whiskers")] > 0.5
    labels = np.where(train.labels == "cat", "dog", np.where(train.labels == "dog", "cat", train.labels)).astype(object)
    labels[:10] = None
    row = model.audit(hc.ImageSet(train.refs, labels), probes=0).set_index("concept").loc["whiskers"]
    assert row.problem == "contradicts its links" and seen[row.images].all() and set(labels[row.images]) == {"dog"}
    for answers, flagged in ((seen, False), (~seen, True)):
        data = hc.ImageSet(train.refs, annotations=pd.DataFrame({"whiskers": answers.astype(float)}))
        row = model.audit(data, probes=0).set_index("concept").loc["whiskers"]
        assert (row.problem == "disagrees with annotations") == flagged


def test_a_model_of_pixel_positions_is_unstable_and_features_need_no_probe(model, train):
    assert "mirrored" in " ".join(model.audit(train).finding)
    table = model.audit(model.backbone_.features(train), train.labels)
    assert "mirrored" not in " ".join(table.finding) and (table.concept != "").sum() == len(model.concepts_)
