"""Tiles, on drawn photos whose speck is lost in the whole picture. The encoder is a small untrained DINOv2."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import spots
import torch
import toys
from click.testing import CliRunner
from PIL import Image

import hypcbm_nb as hc
from hypcbm_nb.backbones.tiles import Tiled
from hypcbm_nb.cli import main
from hypcbm_nb.looks.recipe import Recipe

# A tile has 32 pixels and 8 patches a side, so in 12 tiles a patch of these photos has 20 pixels.
WIDE, TALL, LONG, CELL = (640, 480), (480, 640), (1600, 160), 20
COLOURS = {"good": None, "rust": (250, 20, 20), "mould": (20, 20, 250)}
CHALK = (250, 250, 250)


def drawn(random, colour, size=WIDE):
    """Blotches of green, and the (x, y) of the middle of a speck that fills one patch."""
    pixels = random.normal((70, 160, 70), 18, (size[1] // 80, size[0] // 80, 3))
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    x, y = (CELL * int(random.randint(length // CELL)) for length in size)
    if colour:
        image.paste(colour, (x, y, x + CELL, y + CELL))
    return image, (x + CELL // 2, y + CELL // 2)


def photos(per_class, seed=0, sizes=(WIDE, TALL), colours=COLOURS):
    random, labels = np.random.RandomState(seed), list(colours) * per_class
    made = [drawn(random, colours[label], sizes[row // len(colours) % len(sizes)]) for row, label in enumerate(labels)]
    return hc.load_images([image for image, _ in made], labels)


@pytest.fixture(scope="module", autouse=True)
def _small_trees():
    with pytest.MonkeyPatch.context() as patch:
        for module in ("hypcbm", "detail"):
            patch.setattr(f"hypcbm_nb.models.{module}.Recipe", lambda: Recipe(patches=3000))
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return spots.write_dino(tmp_path_factory.mktemp("dino"))


@pytest.fixture(scope="module")
def backbone(folder):
    return hc.load_backbone(folder, text=toys.Hashed(), resolution=32, precision="float32")


@pytest.fixture(scope="module")
def shared_model(backbone):
    return hc.HypCBM(None, backbone, budget=2, budgets=(), tiles=12).fit(photos(10))


@pytest.fixture
def model(shared_model):
    return copy.deepcopy(shared_model)


def top(model, label):
    return model.explain_class(label).contributions.concept[0]


def is_at(place, point):
    return np.abs(np.subtract(place.peak, point)).max() <= CELL / 2


def test_a_mosaic_is_each_tiles_own_patches_in_their_places(model, folder):
    import transformers

    image = Image.fromarray(np.random.RandomState(0).randint(256, size=(64, 160, 3), dtype=np.uint8))
    mosaic, row = model.backbone_.image_encoder.mosaic, model.backbone_.features([image])
    assert mosaic.shape(row[0]) == (16, 40)
    pixels = (np.array(image)[32:, 96:128] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    states = transformers.Dinov2Model.from_pretrained(folder)(torch.tensor(pixels).float().permute(2, 0, 1)[None])
    ours = mosaic.of(row)[0, : 16 * 40].view(16, 40, -1)[8:, 24:32].flatten(0, 1)
    assert torch.cosine_similarity(ours, states.last_hidden_state[0, 1:]).min() > 0.999


@pytest.mark.parametrize("size", [WIDE, TALL, LONG])
def test_a_speck_is_found_and_marked_in_a_photo_of_any_shape(model, size):
    assert model.score(photos(4, seed=1, sizes=[size])) >= 0.9
    image, point = drawn(np.random.RandomState(2), COLOURS["rust"], size)
    place = model.locate(image, top(model, "rust"))
    assert is_at(place, point) and place.mask[point[::-1]] and place.heat.shape == size[::-1]
    assert 0.5 < place.mask.sum() / CELL**2 < 2


def test_captions_and_crops_show_the_speck(model):
    assert top(model, "rust").startswith("red") and top(model, "mould").startswith("blue")
    crops = np.array(model.examples(top(model, "mould"), count=4), int)
    # A crop has a quarter of a tile's side, which here is two patches.
    assert np.allclose((np.abs(crops - COLOURS["mould"]).max(3) < 60).mean((1, 2)), 1 / 4, atol=0.05)


def test_clicks_and_boxes_teach_the_patch_under_them(model):
    random = np.random.RandomState(3)
    (a, (x, y)), *clicks = (drawn(random, CHALK, size) for size in (WIDE, TALL, LONG, TALL))
    model.teach("chalk", yes=[(a, (x - 10, y - 10, x + 10, y + 10)), *clicks], no=[drawn(random, COLOURS["rust"])])
    image, point = drawn(random, CHALK, TALL)
    assert is_at(place := model.locate(image, "chalk"), point) and 0 < place.mask.sum() < 3 * CELL**2
    assert not model.locate(drawn(random, None)[0], "chalk").mask.any()


def test_the_tiles_are_saved_and_serve_edits_and_checks(model, tmp_path):
    test = photos(6, seed=4)
    loaded = hc.load(model.save(tmp_path / "m.safetensors", examples=True))
    assert loaded.tiles_ == 12 and np.allclose(loaded.predict_proba(test), model.predict_proba(test))
    assert pickle.loads(pickle.dumps(loaded)).score(test) == model.score(test)
    assert model.reliance(test, top(model, "rust")).table.eval("changed < control - 0.2").mean() > 0.7
    assert len(model.audit(test, probes=2)) and hc.evaluate.anec(model, photos(10), test, (2,)).accuracy[0] > 0.9
    explorer = hc.explore(model, test)
    explorer.session.looking.select(top(model, "rust"))
    assert not explorer.image.problem and not explorer.concept.problem
    explorer.close()
    chalk = {"chalk": CHALK}
    model.add_class("chalk", photos(8, seed=5, colours=chalk))
    assert model.score(photos(6, seed=6, colours=chalk)) > 0.8
    with pytest.raises(ValueError, match="tiles cannot be exported"):
        model.export_onnx(tmp_path / "m.onnx")


def tried(backbone, data):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = hc.HypCBM(None, backbone, budget=2, budgets=()).fit(data)
    return model, " ".join(str(each.message) for each in caught if "tiles" in str(each.message))


def test_a_fit_takes_tiles_only_where_they_help(backbone):
    model, note = tried(backbone, photos(16))
    assert model.tiles_ == 12 and "every photo is read in tiles" in note and model.score(photos(6, seed=1)) > 0.9
    model, note = tried(backbone, photos(12, colours={"a": None, "b": None}))
    assert model.tiles_ == 1 and "no tiles are used" in note
    plain = [
        Image.blend(image, Image.new("RGB", image.size, "red"), row % 2 / 2) for row, image in enumerate(photos(8))
    ]
    small = [image.resize((320, 240)) for image in photos(8)]
    for images in (plain, small):
        model, note = tried(backbone, hc.load_images(images, ["a", "b"] * 12))
        assert model.tiles_ == 1 and not note


def test_what_cannot_be_tiled_is_refused_before_any_work(backbone, empty_cache):
    data = spots.images(3)
    for options, words in (
        ({"tiles": 49}, "above the limit of 48"),
        ({"tiles": 0}, "whole number"),
        ({"tiles": "many"}, "whole number"),
        ({"tiles": 4, "concepts": toys.bank()}, "Only looks"),
        ({"tiles": 4, "backbone": spots.backbone()}, "read by DINOv2"),
    ):
        with pytest.raises(ValueError, match=words):
            hc.HypCBM(**{"backbone": backbone} | options).fit(data)
    assert hc.cache_info().empty


def test_the_command_line_embeds_and_fits_tiles(folder, tmp_path, monkeypatch):
    data, out = toys.write_folder(tmp_path / "photos", spots.images(6)), tmp_path / "m.safetensors"
    options = [str(data), "--backbone", str(folder), "--tiles", "4"]
    assert "Leave out" in CliRunner().invoke(main, ["embed", *options, "--no-patches"]).output
    assert "18 images are embedded" in CliRunner().invoke(main, ["embed", *options]).output
    monkeypatch.setattr(Tiled, "forward", lambda *given: pytest.fail("The tiles were embedded again."))
    done = CliRunner().invoke(main, ["fit", *options, "-o", str(out)])
    assert done.exit_code == 0 and hc.load(out).tiles_ == 4, done.output
