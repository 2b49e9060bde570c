"""Encoders from folders: what a model file says of them, what tells them apart, and what they refuse."""

import json
import shutil

import numpy as np
import pytest
import torch
import toys
from stand_ins import add_open_clip_tag, write_bert, write_open_clip
from test_paired_models import write_model

import hypcbm_nb as hc
from hypcbm_nb.backbones.cache import EmbeddingCache
from hypcbm_nb.backbones.embedding import embed_texts
from hypcbm_nb.backbones.hycoclip import CheckpointTextEncoder
from hypcbm_nb.backbones.openclip import OpenClipTextEncoder
from hypcbm_nb.backbones.paired import PairedTextEncoder
from hypcbm_nb.backbones.patches import DinoPatches
from hypcbm_nb.backbones.sentences import PooledTextEncoder
from hypcbm_nb.data.images import digest
from hypcbm_nb.lifts.registry import describe_backbone, restore_backbone

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def siglip(tmp_path):
    write_model("Siglip", folder := tmp_path / "private" / "my-siglip")
    return folder


def edit(file, change):
    change(content := json.loads(file.read_text()))
    file.write_text(json.dumps(content))


@pytest.mark.parametrize("kind", ["SigLIP", "CLIP", "pooled", "sentences", "open_clip", "checkpoint"])
def test_a_phrase_is_read_whole_or_refused_even_if_it_was_cached_cut(kind, tmp_path, request):
    def paired(family):
        write_model(family, tmp_path / "pair")
        return PairedTextEncoder(str(tmp_path / "pair"))

    # Each with the number of one-token words that fit between its start and end tokens.
    encoder, most = {
        "SigLIP": lambda: (paired("Siglip"), 8),
        "CLIP": lambda: (paired("CLIP"), 8),
        "pooled": lambda: (PooledTextEncoder(str(write_bert(tmp_path).parent)), 254),
        "sentences": lambda: (hc.SentenceEncoder(str(write_bert(tmp_path).parent)), 510),
        "open_clip": lambda: (OpenClipTextEncoder(str(write_open_clip(tmp_path / "clip").parent)), 75),
        "checkpoint": lambda: (CheckpointTextEncoder(str(request.getfixturevalue("checkpoint"))), 75),
    }[kind]()
    (vector,), long = embed_texts(encoder, ["a " * most]), "a " * (most + 1)
    EmbeddingCache(f"text {encoder.name}").put([(digest(long.encode()), digest(long.encode()), vector)])
    with pytest.raises(ValueError, match=r"'a a a .* longer than the \d+ tokens.*Shorten"):
        embed_texts(encoder, ["a", long])


@pytest.mark.parametrize("kind", ["image-text", "two folders", "open_clip", "open_clip file"])
def test_a_model_file_holds_no_path_and_opens_from_anywhere(kind, siglip, tiny_vit, tmp_path, monkeypatch):
    add_open_clip_tag("any")
    monkeypatch.chdir(tmp_path)
    backbone = {
        "image-text": lambda: hc.load_backbone("private/my-siglip"),
        "two folders": lambda: hc.load_backbone(tiny_vit, text=write_bert(siglip.parent / "bert").parent).flat(),
        "open_clip": lambda: hc.load_backbone(write_open_clip(siglip.parent / "clip").parent),
        "open_clip file": lambda: hc.load_backbone(f"open_clip:toy-clip:{write_open_clip(siglip.parent / 'clip')}"),
    }[kind]()
    model = hc.baselines.PCBM(toys.bank(), backbone, budget=2, budgets=()).fit(data := toys.images(4))
    content = (file := model.save(tmp_path / "model")).read_bytes()
    assert b"private" not in content and tmp_path.parent.name.encode() not in content
    monkeypatch.chdir(siglip)
    assert np.array_equal(hc.load(file).predict_proba(data), model.predict_proba(data))


def test_weights_that_moved_are_found_in_the_working_folder_or_asked_for(siglip, tmp_path, monkeypatch, empty_cache):
    model = hc.baselines.ZeroShot(toys.bank(), siglip).fit(data := toys.images(2))
    file, expected = model.save(tmp_path / "model"), model.predict_proba(data)
    moved = shutil.move(siglip.parent, tmp_path / "elsewhere")
    with pytest.raises(FileNotFoundError, match=r"'my-siglip', which were not found.*working folder.*backbone="):
        hc.load(file)
    assert np.array_equal(hc.load(file, backbone=hc.load_backbone(moved / "my-siglip")).predict_proba(data), expected)
    shutil.rmtree(empty_cache)
    monkeypatch.chdir(moved)
    assert np.array_equal(hc.load(file).predict_proba(data), expected)


def swap_two_words(tokenizer):
    words = tokenizer["model"]["vocab"]
    words["fur"], words["paws"] = words["paws"], words["fur"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("tokenizer.json", swap_two_words),
        ("config.json", lambda config: config["text_config"].update(hidden_act="relu")),
        ("config.json", lambda config: config["vision_config"].update(hidden_act="relu")),
    ],
    ids=["tokenizer", "text tower", "image tower"],
)
def test_a_changed_tokenizer_or_configuration_is_never_stale(siglip, name, change):
    def vectors(backbone):
        return torch.cat([backbone.phrases(["fur"]), backbone.whole(backbone.features(toys.images(1)))])

    before = vectors(backbone := hc.load_backbone(siglip, device="cpu"))
    edit(siglip / name, change)
    assert not torch.allclose(vectors(hc.load_backbone(siglip, device="cpu")), before, atol=1e-3)
    with pytest.raises(ValueError, match="not those that this model was fitted with"):
        restore_backbone(*describe_backbone(backbone), backbone.device)


def test_the_patch_encoders_name_follows_its_configuration(tiny_vit, tmp_path):
    before = DinoPatches(str(folder := shutil.copytree(tiny_vit, tmp_path / tiny_vit.name))).name
    assert before == DinoPatches(str(tiny_vit)).name
    edit(folder / "config.json", lambda config: config.update(hidden_act="relu"))
    assert DinoPatches(str(folder)).name != before


@pytest.mark.parametrize("damage", [b"(((", b"{[]", b"\0\0\0"])
def test_a_damaged_header_counts_for_no_vectors(damage, empty_cache):
    toys.backbone().phrases(["fur"])
    (shard,) = empty_cache.rglob("*.npy")
    shard.write_bytes(shard.read_bytes().replace(b"{'d", damage, 1))
    assert hc.cache_info().vectors.tolist() == [0]
