"""What a user waits for, in processor seconds on one thread, each beside its floor.

OMP_NUM_THREADS=1 python tests/benchmarks/start_up.py MODEL PHOTOS [predict] [cache] [explain] [one_at_a_time]

MODEL is a saved model, and PHOTOS a folder that it reads.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image


def process(*arguments):
    """The processor seconds and the peak gigabytes of one Python process."""
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def beside_torch(what, arguments, pairs=5):
    process(*arguments())
    runs = np.array([[*process("-c", "import torch"), *process(*arguments())] for _ in range(pairs)])
    floor, floor_peak, seconds, peak = np.median(runs, 0)
    print(f"{what}: {seconds:.2f} s, {peak:.2f} GB. import torch: {floor:.2f} s, {floor_peak:.2f} GB.", end=" ")
    print(f"{np.median(runs[:, 2] / runs[:, 0]):.2f} times", flush=True)


def predict(model, photos):
    with tempfile.TemporaryDirectory() as folder:

        def on_a_new_photo():
            pixels = np.random.default_rng().integers(0, 256, (16, 32, 3), np.uint8)
            Image.fromarray(pixels).resize((512, 256)).save(file := Path(folder, "new.jpg"))
            return "-m", "hypcbm_nb", "predict", model, file

        beside_torch("predict", on_a_new_photo)


def cache(model, photos):
    beside_torch("cache", lambda: ("-m", "hypcbm_nb", "cache"), 1)


def explain(model, photos):
    from hypcbm_nb.cli import main

    def seconds(*arguments):
        start = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(io.StringIO()):
            main(["predict", model, *arguments], standalone_mode=False)
        return (time.process_time() - start) / (printed.getvalue().count("\n") - 1)

    seconds(photos)
    plain, explained = 1000 * np.median([(seconds(photos), seconds(photos, "--explain")) for _ in range(3)], 0)
    print(f"A cached photo: {plain:.1f} ms, and {explained:.1f} ms with --explain: {explained / plain:.1f} times")


class Thumbnails:
    """Takes no time, so that only the cache's is left."""

    name = "thumbnails"

    def encode(self, images):
        return np.array([np.ravel(image) for image in images], np.float32)


def one_at_a_time(model, photos, calls=10_000):
    import hypcbm_nb as hc

    with tempfile.TemporaryDirectory() as os.environ["HYPCBM_CACHE"]:
        backbone, times = hc.load_backbone(Thumbnails(), text=Thumbnails()), []
        for photo in np.random.default_rng(0).integers(0, 256, (calls, 1, 16, 16, 3), np.uint8):
            start = time.process_time()
            backbone.features(photo)
            times.append(1000 * (time.process_time() - start))
    print(f"One photo a call: {np.mean(times[1:257]):.1f} ms at first, {np.mean(times[-256:]):.1f} ms after {calls:,}")


if __name__ == "__main__":
    studies = (predict, cache, explain, one_at_a_time)
    for study in [each for each in studies if each.__name__ in sys.argv[3:]] or studies:
        study(*sys.argv[1:3])
