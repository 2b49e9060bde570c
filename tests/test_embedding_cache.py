import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
from PIL import Image

import hypcbm_nb as hc
from hypcbm_nb.backbones.cache import EmbeddingCache

pytestmark = pytest.mark.usefixtures("empty_cache")
EMBED = """
import os, signal, sys, toys
class Mortal(toys.Pixels):
    def encode(self, images):
        if self.seen >= int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().encode(images)
toys.hc.load_backbone(Mortal(), text=toys.Hashed()).features(toys.images(200))
"""


def embed(data, encoder=None):
    """The features, and how many had to be computed."""
    encoder = encoder or toys.Pixels()
    features = hc.load_backbone(encoder, text=toys.Hashed(), device="cpu").features(data)
    assert np.allclose(features, toys.Pixels().encode(list(hc.load_images(data))))
    return encoder.seen


def start(limit):
    return subprocess.Popen([sys.executable, "-c", EMBED, str(limit)], cwd=Path(__file__).parent)


def test_the_key_is_the_content_and_the_encoder(tmp_path):
    paths = hc.load_images(toys.write_folder(tmp_path / "photos", toys.images(2))).names
    assert (embed(paths), embed(paths), embed(toys.images(2)), embed(paths, toys.Pixels("other"))) == (8, 0, 0, 8)
    before = Path(paths[0]).stat()
    Image.new("RGB", (8, 8), "red").save(paths[0])
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert embed(paths) == 1
    assert hc.cache_info().vectors.min() == 8 and hc.clear_cache("other") == 1 and embed(paths) == 0
    assert hc.clear_cache() == 1 and hc.cache_info().empty and embed(paths) == 8


def test_another_resolution_or_precision_is_never_stale(tiny_vit, train):
    variants = [{}, {"resolution": 32}, {"precision": "int8"}, {"precision": "bfloat16"}]
    backbones = [hc.load_backbone(tiny_vit, text=toys.Hashed(), device="cpu", **options) for options in variants]
    plain, *others = (backbone.features(train[:4]) for backbone in backbones)
    assert not any(torch.equal(plain, other) for other in others)
    assert all(torch.cosine_similarity(plain, other).min() > 0.98 for other in others[1:])


def test_photos_that_come_one_at_a_time_leave_few_files_and_none_is_lost(empty_cache):
    writer, reader, vectors = EmbeddingCache("toy"), EmbeddingCache("toy"), np.arange(600.0).reshape(200, 3)
    for number, vector in enumerate(vectors):
        writer.put([(f"pixels {number}", f"file {number}", vector)])
        if number == 40:
            # This reader's shards are joined under it, and one is damaged before that.
            reader.refresh()
            before = set(empty_cache.rglob("*.npy"))
            writer.put([("damaged", "damaged", vector - 0.5)])
            (shard,) = set(empty_cache.rglob("*.npy")) - before
            shard.write_bytes(shard.read_bytes()[:-1] + b"\x7f")
    assert len(list(empty_cache.rglob("*.npy"))) < 64
    for cache in (reader, writer):
        found = cache.get([f"file {number}" for number in range(200)] + ["damaged"])
        assert len(found) == 200 and np.array_equal([found[f"file {number}"] for number in range(200)], vectors)


def test_listing_and_clearing_the_cache_need_no_torch():
    EmbeddingCache("toy").put([("pixels", "file", np.ones(3))])
    program = "import sys; sys.modules['torch'] = None; from hypcbm_nb.cli import main; main()"
    for arguments, expected in (([], "toy-"), (["--clear"], "of 1 encoders")):
        assert expected in subprocess.check_output([sys.executable, "-c", program, "cache", *arguments], text=True)


def test_a_killed_run_resumes():
    assert start(600).wait() == -signal.SIGKILL
    assert embed(toys.images(200)) == 800 - 512


def test_two_processes_share_a_cache():
    assert [process.wait() for process in [start(10**6), start(10**6)]] == [0, 0]
    assert embed(toys.images(200)) == 0


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[:-1] + b"\x7f"])
def test_a_damaged_entry_is_recomputed(empty_cache, train, damage):
    embed(train)
    (shard,) = empty_cache.rglob("*.npy")
    shard.write_bytes(damage(shard.read_bytes()))
    assert (embed(train), embed(train)) == (len(train), 0)


def test_a_full_disk_costs_time_and_not_results(empty_cache, train, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    embed(train[:50])
    with monkeypatch.context() as patch, pytest.warns(hc.HypCBMWarning, match="No space left"):
        patch.setattr(os, "fsync", full)
        assert embed(train) == 70
    assert embed(train[:50]) == 0 and not list(empty_cache.rglob("*.partial"))


def test_running_out_of_device_memory_halves_the_batch(train):
    class Small(toys.Pixels):
        def encode(self, images):
            if len(images) > 3:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return super().encode(images)

    assert embed(train, Small()) == len(train)


def test_an_encoder_that_drops_rows_is_refused(train):
    class Lossy(toys.Pixels):
        def encode(self, images):
            return super().encode(images)[1:]

    with pytest.raises(ValueError, match="one finite row per input"):
        embed(train, Lossy())


def test_offline_works_with_cached_weights_and_otherwise_says_what_to_do():
    hc.SentenceEncoder("sentence-transformers/all-MiniLM-L6-v2").encode(["fills the model cache"])
    script = (
        "import hypcbm_nb as hc; print(hc.load_backbone('precomputed').phrases(['new']).shape); hc.load_backbone('a/b')"
    )
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "[1, 384]" in result.stdout
    assert "Cannot download 'a/b'" in result.stderr and "give its path instead" in result.stderr
