import copy
import functools
import json
import os
import tempfile
from pathlib import Path

import hypothesis
import pytest
import stand_ins
import torch
import toys

import hypcbm_nb as hc
from hypcbm_nb.common.files import cache_folder
from hypcbm_nb.lifts.cone_fitting import ConeRecipe
from hypcbm_nb.lifts.lift import Lift

# xdist's workers inherit the scratch cache, so the first process passes the real one on.
USER_CACHE = os.environ.setdefault("HYPCBM_TESTS_USER_CACHE", str(cache_folder()))
SCRATCH_CACHE = tempfile.TemporaryDirectory()
os.environ.update(HYPCBM_CACHE=SCRATCH_CACHE.name, HYPCBM_PROGRESS="0")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _keep_real_embeddings(request, monkeypatch):
    if request.node.get_closest_marker("real"):
        monkeypatch.setenv("HYPCBM_CACHE", USER_CACHE)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HYPCBM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def short_lift(monkeypatch):
    monkeypatch.setattr(Lift, "recipe", ConeRecipe(steps=60))


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the CUB and CIFAR-100 data beside the checkout")
    return folder


@pytest.fixture(scope="session")
def train():
    return toys.images(30)


@pytest.fixture(scope="session")
def test():
    return toys.images(25, seed=1, noise=130)


@pytest.fixture(scope="session")
def fitted(train):
    """A private copy of a fitted toy model, by class name."""
    fit = functools.cache(lambda name: toys.models()[name].fit(train))
    return lambda name: copy.deepcopy(fit(name))


@pytest.fixture
def model(fitted):
    return fitted("HypCBM")


@pytest.fixture(scope="session")
def sample():
    return hc.load_images("sample").split()


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    """The folder of a small, untrained transformers encoder."""
    import transformers

    folder = tmp_path_factory.mktemp("tiny-vit")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.ViTConfig(**sizes, image_size=16, patch_size=8, initializer_range=0.2)
    transformers.ViTModel(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 16}))
    return folder


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A HyCoCLIP ViT-S file with seeded weights."""
    file = stand_ins.write_checkpoint("hycoclip_vit_s", tmp_path_factory.mktemp("weights"))
    yield file
    file.unlink()
