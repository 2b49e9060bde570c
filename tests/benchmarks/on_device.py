"""Embedding, looks and a whole fit on the bundled leaves, on each device. Times are by the clock.

python tests/benchmarks/on_device.py cuda cpu [--backbone dinov2-small]
"""

import argparse
import os
import tempfile
import warnings
from dataclasses import replace

import numpy as np
import torch

import hypcbm_nb as hc
from hypcbm_nb.bottleneck.look_pool import grow_looks
from hypcbm_nb.device_check.timings import timed
from hypcbm_nb.looks.growth import grow
from hypcbm_nb.looks.recipe import Recipe

PATCHES, LOOKS, PHOTOS = 150_000, 2000, 1024


def embedding(model, train, device):
    """Each turn of a leaf is a new photo to the cache."""
    backbone = model.backbone_for(train)
    backbone.stored(train[:64])
    with tempfile.TemporaryDirectory() as folder:
        for number in range(PHOTOS):
            train[number % len(train)].rotate(1 + number // len(train)).save(f"{folder}/{number}.jpg")
        photos = hc.load_images(folder)
        features, seconds = timed(lambda: backbone.stored(photos), device)
    print(f"  embedding, from files to the cache: {PHOTOS / seconds:.0f} photos a second")
    return features


def looks(model, features, device):
    pool = grow_looks(model.backbone_, model.training_, model.eta_, Recipe()).scorer
    scorer, held = pool.take(torch.linspace(0, len(pool.points) - 1, LOOKS).long().tolist()), features[:512]
    seconds = min(timed(lambda: scorer.scores(held), device)[1] for _ in range(3))
    print(f"  activating {LOOKS:,} looks: {1e3 * seconds / len(held):.2f} ms a photo")
    directions = torch.cat([pool.spaces[0].directions(pool.grids[0].of(rows)) for rows in features.split(32)])
    rows, recipe = torch.arange(PATCHES), replace(Recipe(), patches_per_leaf=PATCHES * 3 // (2 * LOOKS) - 3)
    tree, seconds = timed(lambda: grow(directions.flatten(0, 1)[:PATCHES], rows // 256, [rows], 6, recipe), device)
    print(f"  growing {len(tree.axes):,} looks on {PATCHES:,} patches: {seconds:.1f} s")


def run(source, device):
    train, test = hc.load_images("sample-leaves").split()
    model = hc.HypCBM(None, hc.load_backbone(source, device=device), budget=5)
    features = embedding(model, train, device)
    seconds = timed(lambda: model.fit(train), device)[1]
    print(f"  fitting {len(train)} photos: {seconds:.1f} s; accuracy {model.score(test):.1%} of {len(test)}")
    looks(model, features, device)
    return model, test


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+", type=torch.device)
    parser.add_argument("--backbone")
    options = parser.parse_args()
    warnings.simplefilter("ignore", hc.HypCBMWarning)
    with tempfile.TemporaryDirectory() as os.environ["HYPCBM_CACHE"]:
        for chosen in options.devices:
            print(chosen, flush=True)
            fitted, unseen = run(options.backbone, chosen)
            fitted.save(file := f"{os.environ['HYPCBM_CACHE']}/{chosen.type}.safetensors")
            moved = np.abs(hc.load(file, device="cpu").predict_proba(unseen) - fitted.predict_proba(unseen))
            print(f"  opened on the CPU, a probability moves by at most {moved.max():.3f}")
