"""Time and peak memory of a model of looks on many photos, from files through a stand-in encoder and an empty cache.

python tests/benchmarks/many_looks.py [--images 10000 100000] [--full]

The whole picture has SigLIP 2's 768 numbers, and two small grids have 20 patches. With --full the grids have the real
encoders' sizes, which takes 250 KB of disk a photo. Each size runs in a process of its own.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import world
from many_images import CLASSES, write

import hypcbm_nb as hc
from hypcbm_nb.widgets.looking import TABS


class Patches:
    """An image's three bytes are its number. Its patches are of some kinds, and a few of a kind of its class's own."""

    width, byte_columns, batch_size = world.WIDTH, (world.WIDTH, 127), 32

    def __init__(self, sizes):
        self.name, self.grids, self.tables, start = f"benchmark patches {sizes}", [], [], self.width
        random = np.random.default_rng(0)
        for _, width in [(1, self.width), *sizes]:
            self.tables.append(random.integers(-60, 60, (2, 1024, width)).astype(np.float32) / 127)
        for side, width in sizes:
            self.grids.append((start, side, width))
            start += side**2 * width

    def row(self, number):
        random, parts = np.random.default_rng(number), []
        for (kinds, noise), side in zip(self.tables, [1, *(grid[1] for grid in self.grids)], strict=True):
            own = np.where(np.arange(side**2) % 8 == 0, number % CLASSES, CLASSES + random.integers(50, size=side**2))
            parts.append((kinds[own] + noise[random.integers(1024, size=side**2)]).ravel())
        parts[0] += random.standard_normal(self.width, np.float32) / 2
        return np.concatenate(parts)

    def encode(self, images):
        return np.array([self.row(int.from_bytes(image.tobytes()[:3])) for image in images])


def peak():
    """In GB, since it was last asked."""
    lines = Path("/proc/self/status").read_text().splitlines()
    Path("/proc/self/clear_refs").write_text("5")
    return next(int(line.split()[1]) for line in lines if "VmHWM" in line) * 1024 / 1e9


def explored(model, data):
    """Open it on a fifth of the photos with the rest in its grid, draw every tab, run its checks and ban a look."""
    session = hc.widgets.Explorer(model, data[::5]).session
    session.checking.run_checks()
    session.editing.ban(model.concepts_[int(model.coef_[0].argmax())])
    session.grid.filter("doubt", "not sure")
    for tab in TABS:
        session.looking.open_tab(tab)
    assert len(session.album.given) == len(data) and model.edits_


def run(count, options, scratch):
    os.environ["HYPCBM_CACHE"] = str(scratch / "cache")
    warnings.simplefilter("ignore", hc.HypCBMWarning)
    encoder = Patches([(16, 384), (14, 768)] if options.full else [(4, 64), (2, 768)])
    backbone = hc.load_backbone(encoder, text=world.Phrases(), aligned=True, lift="grounded", device="cpu")
    (folder := scratch / "data").mkdir()
    write("files", count, folder, None)
    model = hc.HypCBM(None, backbone)

    def step(name, work):
        start, result = time.process_time(), work()
        print(f"  {name}: {time.process_time() - start:.1f} s, {peak():.2f} GB", flush=True)
        return result

    data = step("load", lambda: hc.load_images(folder))
    step("embed", lambda: backbone.stored(data).shape)
    step("fit", lambda: model.fit(data))
    accuracy = step("predict", lambda: np.mean(model.predict(data) == data.labels))
    step("check_data", lambda: hc.check_data(data, backbone=backbone))
    step("audit", lambda: model.audit(data, probes=0))
    step("explorer", lambda: explored(model, data))
    print(f"{count:,} photos, {len(model.concepts_)} looks, accuracy {accuracy:.1%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    for size in arguments.images:
        with tempfile.TemporaryDirectory() as name:
            job = multiprocessing.Process(target=run, args=(size, arguments, Path(name)))
            job.start()
            job.join()
