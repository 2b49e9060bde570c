import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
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


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("format-*/*.safetensors")), ids=lambda file: file.stem)
def test_files_of_earlier_releases_give_the_same_predictions(file):
    model, expected = hc.load(file, backbone=toys.backbone()), json.loads(file.with_suffix(".json").read_text())
    images = toys.images(1, seed=5, noise=130)
    assert np.allclose(model.predict_logits(images), expected["edited"], atol=1e-3)
    assert model.tree_.nodes == expected["nodes"] and len(model.edits_) == expected["edits"]
    while model.edits_:
        model.undo()
    assert np.allclose(model.predict_logits(images), expected["unedited"], atol=1e-3)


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
        (lambda file: rewrite(file, version="2"), "newer.*Upgrade"),
    ],
)
def test_a_bad_file_gets_a_clear_error(file, damage, message):
    damage(file)
    with pytest.raises(ValueError, match=message):
        hc.load(file, backbone=toys.backbone())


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
        "import os, sys, toys; model = toys.hc.load(sys.argv[1], backbone=toys.backbone()); model.ban('animal');"
        "os.fsync = lambda descriptor: os.kill(os.getpid(), 9); model.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, file], cwd=FIXTURES.parent).returncode == -signal.SIGKILL
    assert file.read_bytes() == earlier
