"""Models of format 1 on pretrained encoders open whole, and predict as they did, mistakes included."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import stand_ins
import torch
import toys

import hypcbm_nb as hc

FOLDER = Path(__file__).parent / "fixtures" / "format-1" / "pretrained"
REAL = [pytest.param(name, marks=pytest.mark.real) for name in ("default", "timm", "bridge")]


@pytest.fixture(scope="module")
def root(checkpoint):
    """The stand-in weights, laid out as when the fixtures were written."""
    stand_ins.add_open_clip_tag("quick", file=str(stand_ins.write_open_clip(checkpoint.parent / "clip")))
    stand_ins.write_misread_pair(checkpoint.parent)
    stand_ins.write_bert(checkpoint.parent / "bert")
    return checkpoint.parent.resolve()


def as_if_saved_here(file, expected, root, folder, old="", new=""):
    """A format 1 copy that points at this run's stand-ins, whose files' bytes depend on the libraries' versions."""
    with safetensors.safe_open(file, "pt") as stream:
        metadata, tensors = stream.metadata(), safetensors.torch.load(file.read_bytes())
    record = metadata["record"].replace(expected["root"], root.as_posix()).replace(old, new)
    for name, written in expected["hashes"].items():
        if written in record:
            record = record.replace(written, hashlib.sha256((root / name).read_bytes()).hexdigest()[:16])
    checksum = hashlib.sha256(record.encode() + b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors)))
    safetensors.torch.save_file(
        tensors, folder / file.name, metadata | {"record": record, "sha256": checksum.hexdigest()}
    )
    return folder / file.name


@pytest.mark.filterwarnings("ignore:.*non-commercial")
@pytest.mark.parametrize("name", [*REAL, "open_clip", "hycoclip", "misread", "no-quickgelu"])
def test_it_opens_whole_and_again_once_saved_anew(name, root, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    expected, images = json.loads((FOLDER / f"{name}.json").read_text()), toys.oblong_images(1, seed=5)
    opened = hc.load(as_if_saved_here(FOLDER / f"{name}.safetensors", expected, root, tmp_path), device="cpu")
    for model in (opened, hc.load(opened.save(tmp_path / "anew.safetensors"), device="cpu")):
        assert model.concepts_ == expected["concepts"] and [edit.code for edit in model.edits_] == expected["edits"]
        assert model.tree_.edges.iloc[:, :3].to_numpy().tolist() == expected["edges"]
        np.testing.assert_allclose(model.transform(images), expected["activations"], atol=5e-4)
        np.testing.assert_allclose(
            model.backbone_.encode_text(["a muddy tyre"])[0, :16], expected["new phrase"], atol=1e-4
        )
        np.testing.assert_allclose(model.backbone_.encode_images(images)[:, :8], expected["points"], atol=1e-4)
        for logits in expected["logits"][:0:-1]:
            np.testing.assert_allclose(model.predict_logits(images), logits, atol=5e-3)
            model.undo()
        np.testing.assert_allclose(model.predict_logits(images), expected["logits"][0], atol=5e-3)
        assert not model.edits_ and "purring" not in model.concepts_
    assert root.name.encode() not in (tmp_path / "anew.safetensors").read_bytes()


def test_what_cannot_be_reproduced_says_to_fit_again(root, tmp_path):
    def load(old, new):
        expected = json.loads((FOLDER / "misread.json").read_text())
        return hc.load(
            as_if_saved_here(FOLDER / "misread.safetensors", expected, root, tmp_path, old, new), device="cpu"
        )

    with pytest.warns(hc.HypCBMWarning, match="int8.*Fit it again"):
        load('"precision": "auto"', '"precision": "int8"')
    config = shutil.copytree(root / "vit", tmp_path / "mae") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "vit_mae", "mask_ratio": 0.75}))
    with pytest.raises(ValueError, match=r"features were random.*Fit it again"):
        load((root / "vit").as_posix(), config.parent.as_posix())


@pytest.mark.real
def test_a_format_2_model_on_the_default_backbone_predicts_as_it_did():
    file = FOLDER.parents[1] / "format-2" / "pretrained" / "default.safetensors"
    model, expected = hc.load(file, device="cpu"), json.loads(file.with_suffix(".json").read_text())
    photos = hc.load_images("sample-photos")[:2]
    np.testing.assert_allclose(model.concept_proba(photos), expected["concepts"], atol=0.01)
    np.testing.assert_allclose(model.predict_proba(photos), expected["classes"], atol=0.01)
    assert list(model.locate(photos[0], "a spoon").peak) == pytest.approx(expected["spoon"], abs=3)
