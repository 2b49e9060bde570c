"""What looks cost beside the embedding, on the first VOC photos. Run it with OMP_NUM_THREADS=1.

python tests/benchmarks/look_costs.py [--photos 300]

The cache starts empty, as on a first fit. faiss-cpu, if it is installed, is the peer for growth.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import torch

import hypcbm_nb as hc
from hypcbm_nb.bottleneck.look_pool import grow_looks
from hypcbm_nb.looks.growth import grow
from hypcbm_nb.looks.recipe import Recipe

DATA = Path(__file__).parents[3] / "shared" / "data"
PATCHES, LOOKS = 150_000, 2000


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def first_fit(data):
    """The model, and the seconds that embedding one more photo takes."""
    model = hc.HypCBM()
    backbone, loading = timed(lambda: (found := model.backbone_for(data), found.stored(data[:8]))[0])
    embedding = timed(lambda: backbone.stored(data))[1]
    rest = timed(lambda: model.set_params(backbone=backbone).fit(data))[1]
    each = embedding / (len(data) - 8)
    print(
        f"{len(data)} photos: loading the encoders and embedding {loading + embedding:.1f} s ({1e3 * each:.0f} ms a "
        f"photo), the rest of the fit {rest:.1f} s; {1 + rest / (loading + embedding):.2f} times the embedding"
    )
    return model, each


def activation(model, each):
    pool, features = (
        grow_looks(model.backbone_, model.training_, model.eta_, Recipe()).scorer,
        model.training_.features[:96],
    )
    scorer = pool.take(torch.linspace(0, len(pool.points) - 1, LOOKS).long().tolist())
    seconds = min(timed(lambda: scorer.scores(features))[1] for _ in range(3)) / len(features)
    print(f"Activating {LOOKS:,} looks: {1e3 * seconds:.1f} ms a photo, 1/{each / seconds:.0f} of the embedding")


def growth(model):
    scorer = model.bottleneck_.scorer
    photos = hc.load_images(DATA / "voc4/labels.csv")[: 1 + PATCHES // scorer.grids[0].side ** 2]
    blocks = (
        scorer.spaces[0].directions(scorer.grids[0].of(rows)) for rows in model.backbone_.stored(photos).split(32)
    )
    directions, rows = torch.cat(list(blocks)).flatten(0, 1)[:PATCHES], torch.arange(PATCHES)
    for recipe in (replace(Recipe(), patches_per_leaf=PATCHES * 3 // (2 * LOOKS) - 3), Recipe()):
        tree, seconds = timed(lambda recipe=recipe: grow(directions, rows // 256, [rows], 6, recipe))
        print(f"Growing {len(tree.axes):,} looks on {len(directions):,} patches, with their cones: {seconds:.1f} s")
    if find_spec("faiss"):
        import faiss

        means = faiss.Kmeans(directions.shape[1], LOOKS, niter=20, spherical=True)
        print(f"faiss, {LOOKS:,} centres in 20 rounds: {timed(lambda: means.train(directions.numpy()))[1]:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=300)
    with tempfile.TemporaryDirectory() as os.environ["HYPCBM_CACHE"]:
        everything = hc.load_images(DATA / "voc4/labels.csv")
        fitted, per_photo = first_fit(everything[: parser.parse_args().photos])
        activation(fitted, per_photo)
        growth(fitted)
