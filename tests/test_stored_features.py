"""A set that is too large to hold gives the model that holding it would, and is never read whole."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scenes
import torch

import hypcbm_nb as hc
from hypcbm_nb.backbones import stored

pytestmark = pytest.mark.usefixtures("empty_cache")
TRAIN, TEST = scenes.images(120), scenes.images(30, seed=1)


@pytest.fixture
def on_disk(monkeypatch):
    """Call it to make any set of over 40 images large. It returns the number of rows of each whole read."""

    def switch():
        reads, read = [], stored.StoredFeatures.to
        monkeypatch.setattr(stored, "HELD_BYTES", 40 * 4 * 7 * scenes.WIDTH)
        monkeypatch.setattr(
            stored.StoredFeatures, "to", lambda self, device=None: reads.append(self.shape) or read(self, device)
        )
        return reads

    return switch


def fit(*data, kind=hc.HypCBM):
    options = {"budget": 2, "budgets": ()} if hasattr(kind, "budget") else {}
    bank = hc.ConceptBank(hc.Concept(thing, [thing] if thing in ("car", "cat") else []) for thing in scenes.THINGS)
    return kind(bank, scenes.backbone(), **options).fit(*data)


def edited(model):
    model.teach("lamp", yes=TEST[:4], no=TEST[4:8], held_out=TRAIN)
    model.add_class("van", TEST[8:14])
    model.add_concept("a shadow")
    model.undo(), model.undo(), model.redo()
    model.ban("person")
    return model


def test_it_fits_edits_and_survives_a_cleared_cache(on_disk):
    held = edited(fit(TRAIN))
    expected = held.predict_logits(TRAIN), held.novelty(TRAIN), held.score(TRAIN)
    on_disk()
    model = pickle.loads(pickle.dumps(copy.deepcopy(fit(TRAIN))))
    assert isinstance(model.training_.features, stored.StoredFeatures) and hc.clear_cache()
    edited(model)
    for found, wanted in zip(
        (model.predict_logits(TRAIN), model.novelty(TRAIN), model.score(TRAIN)), expected, strict=False
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert isinstance(model.backbone_.features(TRAIN), torch.Tensor)


@pytest.mark.parametrize("name", ["PCBM", "LinearProbe", "LFCBM"])
def test_baselines_take_it(on_disk, name):
    expected = fit(TRAIN, kind=getattr(hc.baselines, name)).predict_logits(TEST)
    on_disk()
    np.testing.assert_allclose(fit(TRAIN, kind=getattr(hc.baselines, name)).predict_logits(TEST), expected, atol=1e-2)


@pytest.mark.parametrize("mapped", [False, True])
def test_no_step_reads_all_regions_at_once(on_disk, monkeypatch, tmp_path, mapped):
    data, reads = scenes.images(400), on_disk()
    if mapped:
        np.save(tmp_path / "features.npy", scenes.backbone().features(data))
        reads.clear()
    X = np.load(tmp_path / "features.npy", mmap_mode="r") if mapped else data
    model = fit(X, data.labels)
    assert model.score(X, data.labels) > 0.95 and model.is_known(X).mean() > 0.8
    model.use_training_data(X, data.labels).ban("lamp", held_out=(X, data.labels))
    assert 0 < max(rows * width for rows, width in reads) <= 200 * model.n_features_in_


EXPERIMENTS = {
    "concept_removal": {},
    "errors_fixed": {},
    "intervention_response": {"deltas": [1]},
    "corrections": {"most": 1, "policies": ["contrast"], "propagations": ["both"]},
    "concept_truth": {},
    "robustness": {"corruptions": ["none"], "severities": [1]},
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_no_experiment_reads_all_regions_at_once(on_disk, name):
    model, data = fit(TRAIN), scenes.images(300, seed=2)
    # Wrong labels give errors to correct.
    data.labels = np.roll(data.labels, 1)
    options = EXPERIMENTS[name] | ({"corrupt": lambda *_: data} if name == "robustness" else {})
    expected, reads = getattr(hc.evaluate, name)(model, data, **options), on_disk()
    pd.testing.assert_frame_equal(getattr(hc.evaluate, name)(model, data, **options), expected, atol=1e-4)
    assert all(rows * width <= 200 * model.n_features_in_ for rows, width in reads)


def test_bad_rows_are_named_or_blank(on_disk, tmp_path):
    model, _ = fit(TRAIN), on_disk()
    features = model.backbone_.features(TRAIN).numpy()
    features[77, 3] = np.inf
    with pytest.raises(ValueError, match="as in row 77"):
        model.predict(features)
    (tmp_path / "broken.png").write_bytes(b"no picture")
    labels = model.predict([*TRAIN[:50], tmp_path / "broken.png", *TRAIN[50:]], on_error="missing")
    assert labels[50] is None and np.delete(labels, 50).tolist() == model.predict(TRAIN).tolist()


def test_a_changed_copy_of_a_map_keeps_its_changes(on_disk, tmp_path):
    np.save(tmp_path / "features.npy", np.zeros((50, 7 * scenes.WIDTH), np.float32))
    mapped, _ = np.load(tmp_path / "features.npy", mmap_mode="c"), on_disk()
    mapped[3] = 1
    assert [float(stored.large_array(mapped)[3].min()) for _ in range(2)] == [1, 1]
