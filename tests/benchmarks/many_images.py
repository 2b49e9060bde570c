"""Fit, score and save a default model on a tenth of the images and on all, each in a process of its own.

python tests/benchmarks/many_images.py [--images 10000 100000] [--concepts 600] [--sources files memmap]

"files" goes from PNG files through a stand-in encoder and an empty cache. "memmap" starts from a .npy file.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import world
from PIL import Image

import hypcbm_nb as hc

CLASSES = 100


def write(source, count, folder, pictures):
    if source == "files":
        for number, label in enumerate(world.labels(count, CLASSES)):
            (folder / label).mkdir(exist_ok=True)
            Image.frombytes("RGB", (1, 1), number.to_bytes(3)).resize((8, 8)).save(folder / label / f"{number}.png")
        return
    with (folder / "features.npy").open("wb") as file:
        shape = (count, (1 + world.REGIONS) * world.WIDTH)
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for start in range(0, count, 250):
            pictures.features(range(start, min(count, start + 250))).tofile(file)


def run(source, count, concepts, scratch):
    os.environ["HYPCBM_CACHE"] = str(scratch / "cache")
    backbone = world.backbone(bank := world.bank(concepts, CLASSES), CLASSES)
    (folder := scratch / "data").mkdir()
    write(source, count, folder, backbone.image_encoder)
    # Compiles the solver's kernels and caches the phrases, which would flatter the ratio.
    hc.HypCBM(bank, backbone).fit(backbone.image_encoder.features(range(300)), world.labels(300, CLASSES))
    times = [time.process_time()]
    if source == "files":
        backbone.stored(X := hc.load_images(folder))
        y = X.labels
    else:
        X, y = np.load(folder / "features.npy", mmap_mode="r"), world.labels(count, CLASSES)
    times.append(time.process_time())
    model = hc.HypCBM(bank, backbone).fit(X, y)
    times.append(time.process_time())
    accuracy = model.score(X, y)
    model.save(scratch / "model.safetensors")
    times.append(time.process_time())
    steps = "read and embed {:.1f} s, fit {:.1f} s, score and save {:.1f} s".format(*np.diff(times))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{source}, {count:,} images: {steps}; all {times[-1] - times[0]:.1f} s, peak {peak:.2f} GB, {accuracy=:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--concepts", type=int, default=600)
    parser.add_argument("--sources", nargs="+", choices=["files", "memmap"], default=["files", "memmap"])
    arguments = parser.parse_args()
    for source in arguments.sources:
        for count in arguments.images:
            with tempfile.TemporaryDirectory() as scratch:
                job = multiprocessing.Process(target=run, args=(source, count, arguments.concepts, Path(scratch)))
                job.start()
                job.join()
