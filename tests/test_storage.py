import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import spots
import torch
import toys

import hypcbm_nb as hc

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def file(model, tmp_path):
    return model.save(tmp_path / "model.safetensors")


def rewrite(file, **changes):
    with safetensors.safe_open(file, "pt") as stream:
        metadata = stream.metadata()
    safetensors.torch.save_file(safetensors.torch.load(file.read_bytes()), file, metadata | changes)


@pytest.mark.parametrize("name", toys.MODEL_NAMES)
def test_a_model_returns_whole_with_its_edits(fitted, name, test, tmp_path):
    model = fitted(name)
    unedited = model.predict_proba(test)
    model.tree_.add_edge(model.concepts_[0], model.concepts_[-1])
    model.ban(model.explain(test[0]).contributions.concept[0], held_out=test)
    loaded = hc.load(model.save(tmp_path / "model.safetensors"), backbone=toys.backbone())
    assert type(loaded) is type(model) and loaded.bank_ == model.bank_ and loaded.edits_ == model.edits_
    assert loaded.tree_.edges.iloc[:, :3].equals(model.tree_.edges.iloc[:, :3])
    assert np.array_equal(loaded.predict_proba(test), model.predict_proba(test))
    loaded.undo()
    assert np.array_equal(loaded.predict_proba(test), unedited)


@pytest.mark.parametrize("saved_anew", [False, True])
@pytest.mark.parametrize("file", sorted(FIXTURES.glob("format-*/*.safetensors")), ids=lambda file: file.stem)
def test_files_of_earlier_releases_give_the_same_predictions(file, saved_anew, tmp_path):
    backbone, images = toys.backbone(), toys.images(1, seed=5, noise=130)
    if file.stem == "HypCBM-looks":
        backbone, images = spots.backbone(), spots.images(2, seed=5)
    model, expected = hc.load(file, backbone=backbone), json.loads(file.with_suffix(".json").read_text())
    if saved_anew:
        model = hc.load(model.save(tmp_path / "new.safetensors"), backbone=backbone)
    assert np.allclose(model.predict_logits(images), expected["edited"], atol=1e-3)
    assert model.tree_.nodes == expected["nodes"] and len(model.edits_) == expected["edits"]
    while model.edits_:
        model.undo()
    assert np.allclose(model.predict_logits(images), expected["unedited"], atol=1e-3)


def test_stored_lessons_and_classes_still_count_in_a_refit(train):
    model = hc.load(FIXTURES / "format-2" / "HypCBM-taught.safetensors", backbone=toys.backbone())
    assert [(edit.action, edit.concept) for edit in model.edits_[2:]] == [
        ("teach", "fur"), ("teach", "rust"), ("add class", "van"),
    ]  # fmt: skip
    shown = toys.images(4, seed=7, classes=[*toys.CLASSES, "van"])
    assert torch.allclose(model.edits_[2].yes.features, model.backbone_.features(shown[shown.labels == "cat"]))
    # "Paws" has no weight, so the refit must find the stored head again. Without the vans it would lose their class.
    before = model.predict_proba(shown)
    model.use_training_data(train).ban("paws")
    assert before[:, -1].max() > 0.05 and np.allclose(model.predict_proba(shown), before, atol=0.01)


def test_every_model_class_and_the_bank_have_a_fixture():
    assert {file.stem for file in FIXTURES.glob("format-*/*.safetensors")} >= set(toys.MODEL_NAMES)
    assert hc.load_concepts(FIXTURES / "format-1" / "bank.json") == toys.bank()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-50]), "truncated"),
        (lambda file: file.write_bytes(file.read_bytes()[:-4] + b"\1\2\3\4"), "checksum"),
        (lambda file: torch.save({}, file), "not a model file"),
        (lambda file: safetensors.torch.save_file({"w": torch.ones(1)}, file), "not a hypcbm-nb model"),
        (lambda file: rewrite(file, version="4"), "newer.*Upgrade"),
    ],
)
def test_a_bad_file_gets_a_clear_error(file, damage, message):
    damage(file)
    with pytest.raises(ValueError, match=message):
        hc.load(file, backbone=toys.backbone())


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("change", [(b'"F32"', b'"I32"'), (b'"I64"', b'"F64"'), (b'head.bias"', b'head.bia5"')])
def test_a_changed_header_is_noticed(version, change, tmp_path):
    file, content = tmp_path / "model", (FIXTURES / f"format-{version}" / "HypCBM.safetensors").read_bytes()
    before, found, after = content.rpartition(change[0])
    file.write_bytes(before + change[1] + after)
    with pytest.raises(ValueError, match="is damaged"):
        hc.load(file, backbone=toys.backbone())
    assert found


DISAGREEMENTS = {
    "a name too few": lambda b: {"concepts": b.concepts[1:]},
    "a name twice": lambda b: {"concepts": [b.concepts[1], *b.concepts[1:]]},
    "a stranger's name": lambda b: {"concepts": ["other", *b.concepts[1:]]},
    "a class too many": lambda b: {"classes": np.array([*b.classes, "van"])},
    "a cone too few": lambda b: {"scorer": b.scorer.take(slice(1, None))},
    "narrow cones": lambda b: {"scorer": replace(b.scorer, points=b.scorer.points[:, 1:])},
    "an endless constant": lambda b: {"scorer": replace(b.scorer, eta=float("inf"))},
    "a short scale": lambda b: {"scale": b.scale.take(slice(1, None))},
    "NaN in the scale": lambda b: {"scale": replace(b.scale, present=b.scale.present * torch.nan)},
    "other features": lambda b: {"n_features": b.n_features + 1},
    "a small head on the path": lambda b: {"path": {1: replace(b.head, weight=b.head.weight[:, 1:])}},
    "an edit of nothing": lambda b: {"edits": [replace(b.edits[0], reached=["other"])]},
    "an undo to a small head": lambda b: {
        "edits": [replace(b.edits[0], head_before=replace(b.head, weight=b.head.weight[:, 1:]))]
    },
}


@pytest.mark.parametrize("fault", DISAGREEMENTS)
def test_parts_that_disagree_are_refused_despite_a_right_checksum(model, fault, tmp_path):
    model.ban("fur", refit=False)
    model.bottleneck_ = replace(model.bottleneck_, **DISAGREEMENTS[fault](model.bottleneck_))
    with pytest.raises(ValueError, match="is damaged"):
        hc.load(model.save(tmp_path / "model.safetensors"), backbone=toys.backbone())


@pytest.mark.parametrize("name", toys.MODEL_NAMES)
def test_a_file_names_no_class_and_nothing_private(fitted, name, tmp_path):
    with safetensors.safe_open(fitted(name).save(tmp_path / "model.safetensors"), "pt") as stream:
        words = set(re.findall(r"\w+", stream.metadata()["record"] + " ".join(stream.keys())))
    modules = [vars(module) for key, module in list(sys.modules.items()) if key.startswith("hypcbm_nb.")]
    classes = {key for names in modules for key, value in names.items() if isinstance(value, type) and key[0].isupper()}
    assert name in classes and not words & classes and not [word for word in words if word.startswith("_")]


def test_a_loaded_model_asks_for_what_it_lacks(file, train):
    with pytest.raises(ValueError, match="your own encoder 'toy pixels'"):
        hc.load(file)
    loaded = hc.load(file, backbone=toys.backbone())
    with pytest.raises(ValueError, match="use_training_data"):
        loaded.add_concept("purring")
    assert loaded.use_training_data(train).add_concept("purring").concept == loaded.concepts_[-1]


def test_moved_weights_are_found_and_changed_ones_refused(tiny_vit, train, tmp_path):
    def backbone(name):
        return hc.load_backbone(tmp_path / name, text=toys.Hashed())

    shutil.copytree(tiny_vit, tmp_path / "old")
    model = hc.baselines.PCBM(toys.bank(), backbone("old"), budgets=()).fit(train)
    file, expected = model.save(tmp_path / "model.safetensors"), model.predict_proba(train)
    (tmp_path / "old").rename(tmp_path / "new")
    assert np.array_equal(hc.load(file, backbone=backbone("new")).predict_proba(train), expected)
    rewrite(tmp_path / "new/model.safetensors", changed="yes")
    with pytest.raises(ValueError, match="not those that this model was fitted with"):
        hc.load(file, backbone=backbone("new"))


def test_an_encoders_own_code_is_never_run(tiny_vit, train, tmp_path):
    folder = shutil.copytree(tiny_vit, tmp_path / "remote")
    (folder / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}})
    )
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ValueError, match="transformers cannot load"):
        hc.load_backbone(folder, text=toys.Hashed()).image_encoder.encode([train[0]])
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_or_a_kill_leaves_the_earlier_model(model, file, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    earlier = file.read_bytes()
    model.ban("animal")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*earlier file is intact"):
        model.save(file)
    assert list(file.parent.iterdir()) == [file]
    script = (
        "import os, sys, toys; model = toys.hc.load(sys.argv[1], backbone=toys.backbone());"
        "model.ban('animal', refit=False);"
        "os.fsync = lambda descriptor: os.kill(os.getpid(), 9); model.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, file], cwd=FIXTURES.parent).returncode == -signal.SIGKILL
    assert file.read_bytes() == earlier
