"""HyCoCLIP's and open_clip's loaders, against their authors' outputs."""

import json
import os

import numpy as np
import open_clip
import pytest
import safetensors.torch
import torch
import toys
from PIL import Image
from stand_ins import CLIP_CONFIG, REFERENCE, pattern, write_checkpoint

import hypcbm_nb as hc
from hypcbm_nb.backbones import hycoclip


@pytest.mark.parametrize("name", REFERENCE["models"])
def test_reference_outputs(name, checkpoint, tmp_path):
    file, expected = (
        checkpoint if name == checkpoint.stem else write_checkpoint(name, tmp_path),
        REFERENCE["models"][name],
    )
    backbone = hc.load_backbone(file, device="cpu")
    texts = backbone.encode_text(REFERENCE["texts"])
    images = backbone.encode_images([pattern(*size) for size in REFERENCE["image_sizes"]])
    found = {"text_first16": texts[:, :16], "text_norm": texts.norm(dim=1)}
    found |= {"image_first16": images[:, :16], "image_norm": images.norm(dim=1)}
    if backbone.curvature:
        found["half_aperture"] = hc.half_aperture(texts, backbone.curvature)
        found["exterior_angle"] = hc.exterior_angle(images, texts, backbone.curvature)
    assert backbone.name == name.replace("_vit_", "-") and ("exterior_angle" in found) == ("exterior_angle" in expected)
    for key, values in found.items():
        np.testing.assert_allclose(values, expected[key], rtol=0, atol=5e-6, err_msg=key)
    (tmp_path / file.name).unlink(missing_ok=True)


def test_fit_explain_save_and_load_by_name(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(hycoclip, "_REPOSITORY", str(checkpoint.parent))
    hycoclip._licence_notice.cache_clear()
    colours = [Image.new("RGB", (8, 8), (250 * (n % 2), 10 * n, 250 - 250 * (n % 2))) for n in range(10)]
    with pytest.warns(hc.HypCBMWarning, match="non-commercial") as notices:
        model = hc.HypCBM(toys.bank().names, "hycoclip-s", budget=2).fit(colours, ["blue", "red"] * 5)
        loaded = hc.load(model.save(tmp_path / "model.safetensors"))
    assert sum("non-commercial" in str(notice.message) for notice in notices) == 1
    assert not model.backbone_.tensors and model.eta_text_(0.3) == pytest.approx(8.62 * (0.3 - 0.09))
    why = loaded.explain(colours[1])
    assert why.label == "red" and why.note == "" and why.contributions.equals(model.explain(colours[1]).contributions)


def test_a_wrong_checkpoint_lists_what_is_accepted(checkpoint, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with checkpoint.open("rb") as whole:
        (tmp_path / "cut.pth").write_bytes(whole.read(100_000))
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "other.pth")
    torch.save({"model": Trap()}, tmp_path / "code.pth")
    for name, problem in {"cut": "truncated", "other": "another architecture", "code": "pickled code"}.items():
        with pytest.raises(ValueError, match=f"{problem}.*hycoclip_vit_s.pth"):
            hc.load_backbone(tmp_path / f"{name}.pth")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match=r"Unknown backbone.*'dinov2-small'.*'meru-b'"):
        hc.load_backbone("dino")


@pytest.mark.parametrize("route", ["folder", "architecture and file"])
def test_open_clip_matches_its_own_output(tmp_path, route, train):
    (tmp_path / "toy-clip.json").write_text(json.dumps(CLIP_CONFIG))
    open_clip.add_model_config(tmp_path / "toy-clip.json")
    torch.manual_seed(0)
    peer, _, transform = open_clip.create_model_and_transforms("toy-clip")
    safetensors.torch.save_file(peer.state_dict(), weights := tmp_path / "open_clip_model.safetensors")
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": CLIP_CONFIG, "preprocess_cfg": {}}))
    source = tmp_path if route == "folder" else f"open_clip:toy-clip:{weights}"
    backbone, picture = hc.load_backbone(source, device="cpu"), pattern(50, 71)
    images, texts, _ = peer.eval()(transform(picture)[None], open_clip.tokenize(["a dog"]))
    assert torch.allclose(backbone.encode_images([picture]), images, atol=1e-5)
    assert torch.allclose(backbone.encode_text(["a dog"]), texts, atol=1e-5)
    for lift in ("exp", "label-free", "labels"):
        model = hc.HypCBM(toys.bank(), hc.load_backbone(source, lift=lift), budget=5, budgets=()).fit(train)
        loaded = hc.load(model.save(tmp_path / "model.safetensors"))
        assert model.score(train) > 0.5 and np.array_equal(loaded.predict_proba(train), model.predict_proba(train))


@pytest.mark.real
@pytest.mark.skipif("HYPCBM_TEST_BACKBONES" not in os.environ, reason="set HYPCBM_TEST_BACKBONES to names or paths")
@pytest.mark.parametrize("name", os.environ.get("HYPCBM_TEST_BACKBONES", "hycoclip-s").split())
def test_trained_weights_classify_the_sample_zero_shot(name, sample):
    backbone, test = hc.load_backbone(name), sample[1][:100]
    images, texts = backbone.encode_images(test), backbone.encode_text([f"a photo of a {c}" for c in test.classes])
    nearest = (images @ torch.nn.functional.normalize(texts).T).argmax(1).cpu()
    assert (np.array(test.classes)[nearest] == test.labels).mean() > 0.5
