"""A head that uses only DINOv2's looks predicts without SigLIP. Both encoders are small and untrained."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import spots
import torch
import toys
from click.testing import CliRunner
from test_paired_models import write_model

import hypcbm_nb as hc
from hypcbm_nb.backbones.paired import PairedImageEncoder
from hypcbm_nb.backbones.patches import DinoPatches
from hypcbm_nb.backbones.tiles import untiled
from hypcbm_nb.cli import main
from hypcbm_nb.looks.recipe import Recipe
from hypcbm_nb.storage.onnx_graph import Graph

TRAIN = spots.images(8)


@pytest.fixture(scope="module", params=[1, 4], ids=["whole", "in tiles"])
def fitted(request, tmp_path_factory):
    write_model("Siglip", folder := tmp_path_factory.mktemp("siglip"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hypcbm_nb.backbones.patches.DINO", str(spots.write_dino(tmp_path_factory.mktemp("dino"))))
        patch.setattr("hypcbm_nb.bottleneck.look_fitting.is_better", lambda *marks: False)
        patch.setattr("hypcbm_nb.models.hypcbm.Recipe", lambda: Recipe(patches=1500))
        backbone = hc.load_backbone(folder, precision="float32", device="cpu")
        return hc.HypCBM(None, backbone, budget=2, budgets=(), tiles=request.param).fit(TRAIN)


def forbid(patch, kind, method):
    patch.setattr(kind, method, lambda *given: pytest.fail(f"{kind.__name__} was used."))


def networks(model):
    """How many an export would hold."""
    return len(untiled(Graph(model.bottleneck_).encoder).network)


def answers(model, X):
    return np.column_stack([model.predict_proba(X), model.concept_proba(X), model.novelty(X)])


def test_predictions_are_those_of_both_encoders(fitted, tmp_path, monkeypatch, empty_cache):
    test, file = spots.images(2, seed=1), fitted.save(tmp_path / "model.safetensors")
    folder = toys.write_folder(tmp_path / "photos", spots.images(1, seed=2))
    monkeypatch.chdir(tmp_path.parent)  # An empty cache does not know where the weights are.
    with monkeypatch.context() as patch:
        forbid(patch, PairedImageEncoder, "_load")
        model = hc.load(file, device="cpu")
        found, why, _ = answers(model, test), model.explain(test[0]), model.score(test)
        done = CliRunner().invoke(main, ["predict", str(file), str(folder), "--explain", "--device", "cpu"])
        assert done.exit_code == 0 and "familiar" in done.output, done.output
        assert networks(model) == 1
    assert len(hc.cache_info()) == 1
    # The zeros have reached no cache that is read for SigLIP's numbers.
    both = model.backbone_.features(test)
    assert torch.allclose(both, model.backbone_.image_encoder.encode(list(test)), atol=0.01)
    assert np.allclose(found, answers(model, both), atol=1e-4) and found.std(0).max() > 0.1
    assert why.summary == model.explain(both[0]).summary


def test_photos_that_both_have_embedded_are_not_embedded_again(fitted, tmp_path, monkeypatch):
    files = hc.load_images(toys.write_folder(tmp_path / "photos", spots.images(1, seed=3)))
    wanted = [answers(fitted, fitted.backbone_.features(data)) for data in (files, TRAIN)]
    forbid(monkeypatch, DinoPatches, "forward")
    assert all(np.allclose(answers(fitted, data), own) for data, own in zip((files, TRAIN), wanted, strict=True))


def test_a_phrase_brings_siglip_back(fitted):
    model, test = copy.deepcopy(fitted), spots.images(2, seed=4)
    before = answers(model, test)
    model.teach("a red spot", yes=TRAIN[TRAIN.labels == "rust"], no=TRAIN[TRAIN.labels == "healthy"])
    assert np.allclose(answers(model, test), answers(model, model.backbone_.features(test)), atol=1e-4)
    assert networks(model) == 2
    model.undo()
    assert np.allclose(answers(model, test), before, atol=1e-4) and networks(model) == 1


def test_novelty_that_was_measured_with_siglip_still_gets_it(fitted):
    model, test = copy.deepcopy(fitted), spots.images(2, seed=5)
    known = model.training_.familiarity(model.bottleneck_.scorer.of_phrases(["a leaf"]))
    model.bottleneck_ = replace(model.bottleneck_, familiarity=known)
    found = model.novelty(test)
    assert np.allclose(found, known.novelty(model.backbone_.features(test)[:, :32]), atol=1e-4) and found.std() > 0.01
