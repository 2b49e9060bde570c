"""Export to ONNX. Tracing takes seconds, so one model goes all the way and the rest stop at the graph.

HYPCBM_EXPORT_ALL=1 pytest tests/test_export.py takes every model and backbone through onnxruntime.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import spots
import stand_ins
import timm
import torch
import toys
from click.testing import CliRunner
from test_hub_models import VISION, saved, saved_timm
from test_paired_models import write_model

import hypcbm_nb as hc
from hypcbm_nb.backbones.bridge import Bridge
from hypcbm_nb.backbones.vision import CroppedImageEncoder
from hypcbm_nb.cli import main
from hypcbm_nb.storage import onnx_files
from hypcbm_nb.storage.onnx_graph import Graph
from hypcbm_nb.storage.resizing import find_resizing

EVERYTHING = bool(os.environ.get("HYPCBM_EXPORT_ALL"))
slow = pytest.mark.skipif(not EVERYTHING, reason="set HYPCBM_EXPORT_ALL=1")
TRAIN, TEST = toys.oblong_images(6), toys.oblong_images(2, seed=1)[:7]


def guides_snippet():
    cells = json.loads((Path(__file__).parents[1] / "nbs/guides/deployment.ipynb").read_text("utf-8"))["cells"]
    return re.search(r"## The export.*?```python\n(.*?)```", "".join("".join(c["source"]) for c in cells), re.S)[1]


def assert_agrees(outputs, model, images):
    wanted = [model.predict_proba, model.transform, model.concept_proba, model.novelty]
    for ours, method in zip(outputs, wanted, strict=True):
        np.testing.assert_allclose(ours, method(images), atol=1e-3, rtol=0, err_msg=method.__name__)


def test_the_guides_snippet_gives_an_edited_models_answers_without_torch(tmp_path):
    write_model("Siglip", tmp_path / "siglip")
    model = hc.HypCBM(toys.bank(), tmp_path / "siglip", budgets=(), device="cpu").fit(TRAIN)
    before = model.predict_proba(TEST)
    model.ban("vehicle", "car")
    model.add_concept("a pile of stones")
    model.teach("«blotchy»", yes=TRAIN[TRAIN.labels == "dog"], no=TRAIN[TRAIN.labels == "cat"])
    model.add_class("van", toys.oblong_images(2, seed=2))
    model.set_weight("«blotchy»", "cat", 7.0)
    assert np.abs(model.predict_proba(TEST)[:, :4] - before).max() > 0.05 and model.transform(TEST).max() > 0.01
    assert CliRunner().invoke(main, ["export", str(model.save(tmp_path / "model.safetensors"))]).exit_code == 0
    assert {file.name for file in tmp_path.iterdir()} == {"siglip", "model.safetensors", "model.onnx"}
    assert b"hypcbm_nb/" not in (tmp_path / "model.onnx").read_bytes()

    TEST[1].save(tmp_path / "photo.jpg")
    for row, image in enumerate(TEST):
        image.save(tmp_path / f"{row}.png")
    program = f"""import sys; sys.modules["torch"] = sys.modules["hypcbm_nb"] = None
{guides_snippet()}
pixels = np.stack([prepare(f"{{row}}.png", **about["preprocessing"]) for row in range(7)])
for count in (1, 7):
    np.savez(str(count), *session.run(None, {{"pixels": pixels[:count]}}))
print(json.dumps(about))"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).splitlines()
    for count in (1, 7):
        assert_agrees(np.load(tmp_path / f"{count}.npz").values(), model, TEST[:count])
    about, why = json.loads(printed[1]), model.explain(tmp_path / "photo.jpg")
    top = why.contributions.set_index("concept").contribution
    assert printed[0].startswith(f"{why.label} because of ") and top.get(printed[0].split(" of ", 1)[1], 0) >= top.max()
    assert about["classes"] == model.classes_.tolist() and about["concepts"] == model.concepts_
    assert about["weights"][1]["«blotchy»"] == 7 and len(about["edits"]) == 5


class Thumbnails:
    """An encoder of one's own that can be exported."""

    name = "exportable thumbnails"

    def prepare(self, image):
        return torch.tensor(np.array(image.resize((4, 4)))).permute(2, 0, 1)

    def differentiable(self, pixels):
        return pixels.flatten(1) - 0.5

    def forward(self, prepared):
        return self.differentiable(torch.stack(prepared) / 255)

    def encode(self, images):
        return self.forward([*map(self.prepare, images)])


class NearTheOrigin(toys.Hashed):
    name = "short toy text"

    def encode(self, texts):
        return super().encode(texts) / 20


def test_looks_of_both_encoders_beside_phrases(tmp_path, monkeypatch):
    write_model("Siglip", tmp_path / "siglip")
    monkeypatch.setattr("hypcbm_nb.backbones.patches.DINO", str(spots.write_dino(tmp_path / "dino", patch=5)))
    monkeypatch.setattr("hypcbm_nb.bottleneck.look_fitting.is_better", lambda *marks: True)
    backbone = hc.load_backbone(tmp_path / "siglip", precision="float32", device="cpu")
    fitted = hc.HypCBM(toys.bank(), backbone, looks=True, device="cpu").fit(TRAIN)
    fitted.rename(fitted.concepts_[-1], "mine")
    model = hc.load(fitted.save(tmp_path / "model.safetensors"), device="cpu")
    assert set(model.bottleneck_.scorer.homes.tolist()) == {-1, 0, 1}
    session = onnxruntime.InferenceSession(model.export_onnx(tmp_path / "model.onnx"))
    pixels = np.stack([np.asarray(image.resize((32, 32), 3)) for image in TEST])
    wanted = [fitted.predict_proba, fitted.transform, fitted.concept_proba, fitted.novelty]
    # A patch's number that rounds to the other byte moves a score a little.
    *outputs, maps = session.run(None, {"pixels": pixels})
    for ours, method in zip(outputs, wanted, strict=True):
        np.testing.assert_allclose(ours, method(TEST), atol=0.03, rtol=0, err_msg=method.__name__)
    monkeypatch.chdir(tmp_path)
    TEST[0].save("photo.jpg")
    exec(guides_snippet(), snippet := {})
    assert len(set(snippet["about"]["maps"].values())) == 2
    masks = [(row, look, fitted.locate(TEST[row], look).mask) for row in (0, 5) for look in snippet["about"]["maps"]]
    wrong = sum((snippet["mask"](maps[row], look, TEST[row].size) != mask).sum() for row, look, mask in masks)
    assert wrong < 0.1 * sum(mask.sum() for *_, mask in masks)
    assert json.loads(session.get_modelmeta().custom_metadata_map["concepts"])[-1] == "mine"


class Projected(Thumbnails):
    """Nearly all of its size is one linear layer."""

    name = "projected thumbnails"

    def __init__(self):
        torch.manual_seed(0)
        layers = torch.nn.Linear(48, 768), torch.nn.Linear(768, 768), torch.nn.Linear(768, 8)
        self.network = torch.nn.Sequential(*layers).requires_grad_(False)

    def differentiable(self, pixels):
        return self.network(super().differentiable(pixels))


def test_weights_in_8_bits_take_a_quarter_of_the_room(tmp_path):
    encoder = Projected()
    model = hc.baselines.LinearProbe(backbone=hc.load_backbone(encoder, text=toys.Hashed(), device="cpu")).fit(TRAIN)
    before = encoder.network[1].weight.clone()
    with pytest.raises(ValueError, match="precision must be"):
        model.export_onnx(tmp_path / "model.onnx", precision="int4")
    file = model.export_onnx(tmp_path / "model.onnx", precision="int8")
    assert file.stat().st_size < 0.3 * 4 * sum(map(torch.numel, encoder.network.parameters()))
    pixels = np.stack([np.asarray(image.resize((4, 4))) for image in TEST])
    (activations,) = onnxruntime.InferenceSession(file).run(["activations"], {"pixels": pixels})
    assert 1e-4 < np.abs(activations - model.transform(TEST)).max() < 0.05
    assert torch.equal(encoder.network[1].weight, before)


def own(**options):
    return hc.load_backbone(Thumbnails(), text=NearTheOrigin(), device="cpu", **options)


def exported_outputs(model, folder):
    resizing = find_resizing(encoder := model.backbone_.image_encoder)
    pixels = np.stack([encoder.prepare(image).permute(1, 2, 0).float().round().byte() for image in TEST])
    # transformers resizes with torchvision, which rounds a few pixels the other way.
    assert np.abs(np.stack([*map(resizing, TEST)]).astype(int) - pixels).max() <= 1
    if not EVERYTHING:
        return Graph(model.bottleneck_)(torch.tensor(pixels))
    session = onnxruntime.InferenceSession(model.export_onnx(folder / "model.onnx"))
    assert json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"]) == asdict(resizing)
    return session.run(None, {"pixels": pixels})


CONES = {
    "label-free": {"aligned": True, "lift": "label-free"},
    "exp": {"aligned": True, "lift": "exp"},
    "grounded, no regions": {"aligned": True, "lift": "grounded"},
    "hyperbolic": {"curvature": 0.1},
    "labels, closure": {},
}


@pytest.mark.parametrize("name", [*CONES, *(pytest.param(name, marks=slow) for name in toys.MODEL_NAMES[1:])])
def test_every_model(name, tmp_path):
    if name in CONES:
        eta = 20 if name == "exp" else 2.2
        model = hc.HypCBM(toys.bank(), own(**CONES[name]), eta=eta, tau=0, eta_text=2, closure="closure" in name)
    else:
        model = toys.models()[name].set_params(backbone=own())
    assert model.fit(TRAIN).transform(TEST).std(0).max() > 0.005
    assert_agrees(exported_outputs(model, tmp_path), model, TEST)


def backbone_of(kind, folder, request):
    if kind == "hycoclip":
        return hc.load_backbone(request.getfixturevalue("checkpoint"), device="cpu")
    if kind == "cropped":
        return hc.load_backbone(CroppedImageEncoder(str(request.getfixturevalue("tiny_vit"))), text=toys.Hashed())
    if kind == "bridge":
        timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
        return Bridge("bridge", CroppedImageEncoder(str(folder), logits=True), toys.Hashed())
    if kind == "open_clip":
        return hc.load_backbone(stand_ins.write_open_clip(folder).parent, device="cpu")
    if kind in ("CLIP", "Siglip2"):
        write_model(kind, folder)
        return hc.load_backbone(folder, device="cpu")
    torch.manual_seed(0)
    saved(folder, *VISION[kind]()) if kind in VISION else saved_timm(folder, kind, crop_pct=0.875)
    return hc.load_backbone(folder, text=toys.Hashed(), device="cpu")


OTHERS = ["hycoclip", "cropped", "bridge", "open_clip", "CLIP", "test_vit", "flipped channels", "crop_pct"]


@pytest.mark.parametrize("kind", ["clip", *(pytest.param(kind, marks=slow) for kind in OTHERS)])
def test_every_backbone(kind, tmp_path, request):
    model = hc.baselines.PCBM(toys.bank(), backbone_of(kind, tmp_path / "weights", request), budgets=())
    assert_agrees(exported_outputs(model.fit(TRAIN[:16]), tmp_path), model, TEST)


@pytest.mark.parametrize("kind", ["own", "uncropped", "naflex", "Siglip2", "no extra"])
def test_what_cannot_be_exported_says_so_before_the_work(kind, tmp_path, request, monkeypatch):
    made = {"own": toys.backbone, "no extra": own}.get(kind, lambda: backbone_of(kind, tmp_path / "weights", request))
    model = hc.baselines.LinearProbe(backbone=made()).fit(TRAIN[:8])
    monkeypatch.delattr(torch.export, "export")
    if kind == "no extra":
        monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ValueError, match=r"\.\[onnx\]" if kind == "no extra" else "The encoder .* cannot be exported"):
        model.export_onnx(tmp_path / "out" / "model.onnx")
    assert not (tmp_path / "out").exists()


class Branching(hc.Scorer):
    def margins(self, features):
        return self.backbone.embed(features) @ self.points.T * (1 if features.sum() > 0 else 2)


def test_a_failed_export_leaves_the_earlier_file(tmp_path, monkeypatch):
    (file := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(ValueError, match="plain torch"):
        hc.ScoredCBM(toys.bank(), own(aligned=True), scorer=Branching).fit(TRAIN).export_onnx(file)
    monkeypatch.setattr(onnx_files.Graph, "forward", lambda self, x: (x[:, 0, :, 0].float(),) * 3)
    with pytest.raises(ValueError, match="away from its own"):
        hc.baselines.LinearProbe(backbone=own()).fit(TRAIN[:8]).export_onnx(file)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
