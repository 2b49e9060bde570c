"""HyCoCLIP's and open_clip's loaders, against their authors' outputs."""

import json
import os
import pickle
from collections import defaultdict

import huggingface_hub
import numpy as np
import open_clip
import pytest
import safetensors.torch
import torch
import toys
from omegaconf import OmegaConf
from PIL import Image
from stand_ins import CLIP_CONFIG, REFERENCE, add_open_clip_tag, pattern, write_checkpoint, write_open_clip

import hypcbm_nb as hc
from hypcbm_nb.backbones import hycoclip, openclip


@pytest.mark.parametrize("name", REFERENCE["models"])
def test_reference_outputs(name, checkpoint, tmp_path):
    file, expected = (
        checkpoint if name == checkpoint.stem else write_checkpoint(name, tmp_path),
        REFERENCE["models"][name],
    )
    backbone = hc.load_backbone(file, device="cpu")
    # The authors' code cuts a long phrase, which is refused here. Each of its words is one token.
    texts = backbone.encode_text([" ".join(text.split()[:75]) for text in REFERENCE["texts"]])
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
def test_open_clip_matches_its_own_output(tmp_path, route, train, short_lift):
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


def test_a_published_checkpoint_loads_without_running_its_pickled_objects(checkpoint, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    betas = OmegaConf.create({"optimizer": {"betas": [0.9, 0.98], "name": "AdamW"}}).optimizer.betas
    optimiser = torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).state_dict()
    optimiser["param_groups"][0]["betas"] = betas
    extras = {"optimizer": optimiser, "counts": defaultdict(list, steps=[1]), "best": np.float64(0.5), "trap": Trap()}
    torch.save(torch.load(checkpoint, mmap=True) | extras, file := tmp_path / "published.pth")
    with pytest.raises(pickle.UnpicklingError, match="omegaconf"):
        torch.load(file, weights_only=True, mmap=True)
    points = hc.load_backbone(file, device="cpu").encode_images([pattern(*REFERENCE["image_sizes"][0])])
    np.testing.assert_allclose(points[0, :16], REFERENCE["models"][checkpoint.stem]["image_first16"][0], atol=5e-6)
    assert not (tmp_path / "ran").exists() and torch.serialization.get_unsafe_globals_in_checkpoint(file)
    file.unlink()


def test_every_quickgelu_tag_is_built_with_it(tmp_path, monkeypatch):
    (tmp_path / "weights").touch()
    monkeypatch.setattr(openclip, "hub_file", lambda *arguments: tmp_path / "weights")
    monkeypatch.setattr(open_clip, "download_pretrained", lambda settings: tmp_path / "weights")
    monkeypatch.setattr(openclip, "_create", lambda *arguments, **settings: [settings])
    pairs = [pair for pair in open_clip.list_pretrained() if pair[0] != "toy-clip"]
    built = {
        pair
        for pair in pairs
        if openclip.OpenClipTextEncoder("open_clip:{}:{}".format(*pair))._load()["force_quick_gelu"]
    }
    assert built == {pair for pair in pairs if open_clip.get_pretrained_cfg(*pair).get("quick_gelu")}
    assert ("ViT-B-32", "openai") in built and ("ViT-B-32", "laion2b_s34b_b79k") not in built


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize("source", ["open_clip:toy-clip:hub", "hf-hub:toy/clip"])
def test_open_clip_gets_its_tags_settings_and_stays_at_its_commit(source, train, tmp_path, monkeypatch):
    def publish(commit, change):
        (repository / "snapshots").mkdir(parents=True, exist_ok=True)
        weights = write_open_clip(repository / "snapshots" / commit)
        safetensors.torch.save_file(
            {k: v * change for k, v in safetensors.torch.load(weights.read_bytes()).items()}, weights
        )
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(commit)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository, picture, tagged = tmp_path / "models--toy--clip", pattern(50, 71), source.startswith("open_clip")
    add_open_clip_tag("hub", hf_hub="toy/clip/", mean=(0.1, 0.2, 0.3), interpolation="bilinear", resize_mode="squash")
    publish("a" * 40, 1)
    name = ("toy-clip", "hub") if tagged else (source,)
    peer, _, transform = open_clip.create_model_and_transforms(*name, force_quick_gelu=tagged)
    images, texts, _ = peer.eval()(transform(picture)[None], open_clip.tokenize(["a dog"]))
    file = hc.baselines.PCBM(toys.bank(), source, budgets=(), device="cpu").fit(train).save(tmp_path / "model")
    publish("b" * 40, 2)
    hc.clear_cache(None)
    backbone = hc.load(file, device="cpu").backbone_
    assert torch.allclose(backbone.encode_images([picture]), images, atol=1e-5)
    assert torch.allclose(backbone.encode_text(["a dog"]), texts, atol=1e-5)
    assert not torch.allclose(hc.load_backbone(source, device="cpu").encode_images([picture]), images, atol=1e-3)
