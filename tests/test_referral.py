"""Referral through fits, edits, files, the sheet and the export."""

import copy
import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import toys
from click.testing import CliRunner
from test_export import own

import hypcbm_nb as hc
from hypcbm_nb.cli import main
from hypcbm_nb.models.classifiers import Classifier
from hypcbm_nb.storage.resizing import find_resizing

TRAIN, NEW = toys.images(100, noise=170), toys.images(100, seed=1, noise=170)


def unfitted(backbone=None, **options):
    return hc.baselines.PCBM(toys.bank(), backbone or toys.backbone(), budget=6, budgets=(1,), **options)


@pytest.fixture(scope="module")
def original():
    return unfitted(own(), risk=0.1).fit(TRAIN)


@pytest.fixture
def model(original):
    return copy.deepcopy(original)


def reloaded(model, folder):
    return hc.load(model.save(folder / "m.safetensors"), backbone=own())


def error_among_the_sure(model):
    return (model.predict(NEW) != NEW.labels)[model.is_sure(NEW)].sum() / max(1, model.is_sure(NEW).sum())


def spoil(model):
    model.set_weight(model.concepts_[0], "cat", 3 * np.abs(model.coef_).max())


def test_the_sure_keep_the_rate_and_the_rest_get_a_short_list(model):
    table = model.refer(NEW)
    assert error_among_the_sure(model) < 0.1 < 0.14 < 1 - model.score(NEW) and table.sure.mean() > 0.2
    assert table.possible.str[0].tolist() == model.predict(NEW).tolist()
    assert (table.possible.map(len) == 1).tolist() == table.sure.tolist()
    listed = np.array([label in classes for label, classes in zip(NEW.labels, table.possible, strict=True)])
    assert listed[~table.sure].mean() > 0.85 and table.possible[~table.sure].map(len).mean() < 3
    assert (strange := ~model.is_known(NEW)).any() and not table.sure[strange].any()


def test_the_calibration_photos_take_no_part_in_the_fit(model, tmp_path):
    assert len(model.training_.targets) == 320 and len(model.bottleneck_.trained_on) == 400
    np.testing.assert_array_equal(unfitted(own()).fit(model.training_.images).coef_, model.coef_)
    back = reloaded(model, tmp_path).use_training_data(TRAIN[::-1])
    assert set(back.training_.images.digests) == set(model.training_.images.digests)
    assert len(model.use_training_data(list(TRAIN), TRAIN.labels).training_.targets) == 320


def test_an_edit_calibrates_again_and_undo_restores(model, tmp_path):
    before = model.refer(NEW)
    old = model.referral()
    spoil(model)
    stale = old.decide(torch.tensor(model.predict_logits(NEW)))[0].numpy()
    assert error_among_the_sure(model) < 0.14 < (model.predict(NEW) != NEW.labels)[stale].mean()
    assert reloaded(model, tmp_path).refer(NEW).equals(model.refer(NEW))
    model.undo()
    assert model.refer(NEW).equals(before)
    assert model.with_budget(1).referral().threshold != model.referral().threshold


def test_without_its_photos_an_edited_model_refuses(model, tmp_path):
    loaded = reloaded(model, tmp_path)
    loaded.rename(loaded.concepts_[1], "mine")
    assert loaded.refer(NEW).equals(model.refer(NEW))
    spoil(loaded), spoil(model)
    with pytest.raises(ValueError, match="edited since it was calibrated"):
        reloaded(loaded, tmp_path).is_sure(NEW)
    with pytest.warns(hc.HypCBMWarning, match="Left out 320 photos"):
        assert copy.copy(loaded).calibrate(TRAIN).refer(NEW).equals(model.refer(NEW))
    assert loaded.use_training_data(TRAIN).refer(NEW).equals(model.refer(NEW))


def test_a_new_class_is_not_covered_by_the_old_photos(model):
    model.add_class("van", [np.full((8, 8, 3), 20 + n, np.uint8) for n in range(5)])
    with pytest.raises(ValueError, match="all its classes"):
        model.is_sure(NEW)
    with pytest.raises(ValueError, match="no photo of 'van'"):
        model.calibrate(NEW)


def test_too_few_photos_and_bad_rates(train):
    with pytest.warns(hc.HypCBMWarning, match="too few photos for a risk of 5%.*at least 32"):
        model = unfitted(risk=0.05).fit(train)
    assert len(model.training_.targets) == len(train) and not model.is_sure(train).any()
    with pytest.raises(ValueError, match="learned from all"):
        model.calibrate(list(train), train.labels)
    with pytest.warns(hc.HypCBMWarning, match="even the surest"):
        model.calibrate(NEW, np.roll(NEW.labels, 1))
    with pytest.raises(ValueError, match="between 0 and 1"):
        unfitted(risk=5).fit(train)
    with pytest.raises(ValueError, match=r"risk=0\.05"):
        unfitted().fit(train).is_sure(train)


def test_the_export_says_the_same_and_can_be_explained(model, tmp_path):
    model.ban(model.concepts_[0])
    session = onnxruntime.InferenceSession(file := model.export_onnx(tmp_path / "m.onnx"))
    pixels = np.stack([*map(find_resizing(model.backbone_.image_encoder), NEW)])
    (sure, possible), table = session.run(["sure", "possible"], {"pixels": pixels}), model.refer(NEW)
    same = [set(model.classes_[row]) == set(classes) for row, classes in zip(possible, table.possible, strict=True)]
    assert (sure == table.sure).mean() > 0.99 and np.mean(same) > 0.99 and 0 < sure.mean() < 1
    classifier = Classifier(file)
    np.testing.assert_allclose(classifier(NEW[:20]), model.predict_proba(NEW[:20]), atol=1e-3)
    assert classifier.classes == toys.CLASSES


def test_the_commands(tmp_path, monkeypatch, short_lift):
    monkeypatch.chdir(tmp_path)
    backbone, load = toys.backbone(), hc.load
    monkeypatch.setattr(hc, "load_backbone", lambda *_, **__: backbone)
    monkeypatch.setattr(hc, "load", lambda path, **_: load(path, backbone=backbone))
    toys.write_folder(tmp_path / "photos", toys.images(20))
    toys.bank().save("bank.csv")

    def run(line):
        return CliRunner().invoke(main, line)

    assert "held-out photos" in run("fit photos --concepts bank.csv --eta 1.5 --risk 0.2 -o m.safetensors").stdout
    (tmp_path / "photos/cat/bad.png").write_text("no")
    table = pd.read_csv(io.StringIO(run("predict m.safetensors photos --skip-unreadable").stdout))
    good, model = table.dropna(subset="sure"), hc.load("m.safetensors")
    assert len(good) == len(table) - 1 and good.sure.tolist() == model.is_sure(good.image).tolist() and good.sure.any()
    assert good.possible.str.split("; ").tolist() == model.refer(good.image).possible.tolist()
    model.ban(model.concepts_[0], refit=False), model.save("m.safetensors")
    stale = run("predict m.safetensors photos --skip-unreadable")
    assert "hypcbm calibrate" in stale.stderr and "sure" not in stale.stdout
    assert "is an input" in run("calibrate m.safetensors photos -o m.safetensors").stderr
    assert run("calibrate m.safetensors photos").exit_code == 0
    assert ",sure,possible" in run("predict m-calibrated.safetensors photos/dog").stdout
