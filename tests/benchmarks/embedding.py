"""The figures of "Embedding" in the speed guide.

python tests/benchmarks/embedding.py VOC4 BANK [points] [busy] [images] [phrases] [large] [agreement] [--cpu-time]

VOC4 is the folder of the VOC photos, and BANK any concept file with 300 phrases or more.
--cpu-time counts processor seconds, for one thread on a busy machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import transformers

import hypcbm_nb as hc

MODEL, DINO = "google/siglip2-base-patch16-224", "facebook/dinov2-small"
clock = time.process_time if "--cpu-time" in sys.argv else time.perf_counter


def timed(function, clock=clock):
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, HYPCBM_CACHE=cache), torch.no_grad():
        start = clock()
        function()
        return clock() - start


def fastest_bare(run, inputs, sizes, model=MODEL):
    """transformers' forward pass on prepared inputs, in whichever format, attention and batch size is quickest."""

    def bare(network, size, rows):
        rows = rows.to(network.dtype) if rows.is_floating_point() else rows
        return [run(network, batch) for batch in rows.split(size)]

    trials, few = {}, inputs[: max(sizes)]
    for dtype, attention in [(torch.float32, "sdpa"), (torch.bfloat16, "sdpa"), (torch.bfloat16, "eager")]:
        network = transformers.AutoModel.from_pretrained(model, dtype=dtype, attn_implementation=attention).eval()
        timed(lambda network=network: bare(network, 1, few[:1]))
        for size in sizes:
            seconds = timed(lambda network=network, size=size: bare(network, size, few))
            trials[f"{dtype}, {attention}, batches of {size}"] = seconds, network, size
    print("Bare trials, per second:", {name: round(len(few) / trial[0], 1) for name, trial in trials.items()})
    _, network, size = min(trials.values(), key=lambda trial: trial[0])
    return lambda: bare(network, size, inputs)


def side_by_side(what, count, bare, ours, pairs=5):
    """Short runs in pairs, since a shared machine's speed drifts."""
    timed(ours)
    theirs, mine = np.array([(timed(bare), timed(ours)) for _ in range(pairs)]).T
    low, ratio, high = np.quantile(theirs / mine, [0, 0.5, 1])
    rates = f"{count / np.median(mine):.1f} a second against {count / np.median(theirs):.1f}"
    print(f"{what}: {rates}, {ratio:.2f} times ({low:.2f} to {high:.2f})", flush=True)


def _files(what, paths):
    backbone, processor = hc.load_backbone("siglip2"), transformers.AutoImageProcessor.from_pretrained(MODEL)
    pixels = torch.cat([processor(image, return_tensors="pt").pixel_values for image in hc.load_images(paths)])
    bare = fastest_bare(lambda network, batch: network.get_image_features(pixel_values=batch), pixels, (4, 8))
    side_by_side(f"{what} in {backbone.image_encoder.precision}", len(paths), bare, lambda: backbone.features(paths))


def images(voc, bank):
    _files("VOC photos", sorted(voc.rglob("*.jpg"))[::20][:32])


def points(voc, bank):
    """From files to the cached patches of the default and of the small model."""
    paths = sorted(voc.rglob("*.jpg"))[::20][:16]
    processor = transformers.AutoImageProcessor.from_pretrained(MODEL)
    pixels = torch.cat([processor(image, return_tensors="pt").pixel_values for image in hc.load_images(paths)])
    siglip = fastest_bare(lambda network, batch: network.get_image_features(pixel_values=batch), pixels, (4,))
    dino = fastest_bare(lambda network, batch: network(pixel_values=batch), pixels, (4,), DINO)
    for name, bare in (("siglip2", lambda: (siglip(), dino())), ("dinov2-small", dino)):
        backbone = hc.HypCBM(None, name).backbone_for(paths)
        side_by_side(f"Patches of {name}", len(paths), bare, lambda backbone=backbone: backbone.features(paths))


def busy(voc, bank):
    """By the clock, while other programs take all cores but one."""
    paths, rates = sorted(voc.rglob("*.jpg"))[::20][:16], {1: [], 2: []}
    backbone, before = hc.HypCBM().backbone_for(paths), torch.get_num_threads()
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count() - 1)]
    try:
        for count in [1, 2] * 4:
            torch.set_num_threads(count)
            rates[count].append(len(paths) / timed(lambda: backbone.features(paths), time.perf_counter))
    finally:
        torch.set_num_threads(before)
        for other in others:
            other.kill()
    print("Photos a second on a busy machine, by threads:", {n: np.round(own[1:], 1) for n, own in rates.items()})


def large(voc, bank):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{row}.jpg" for row in range(16)]
        for path, image in zip(paths, hc.load_images(voc / "labels.csv")[:16], strict=True):
            image.resize((4000, 3000)).save(path, quality=90)
        _files("12-megapixel photos", paths)


def phrases(voc, bank):
    backbone, names = hc.load_backbone("siglip2"), hc.load_concepts(bank).names[:256:2]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer(names, padding="max_length", max_length=64, return_tensors="pt").input_ids
    bare = fastest_bare(lambda network, batch: network.get_text_features(input_ids=batch), tokens, (16, 32))
    side_by_side(f"Phrases in {backbone.text_encoder.precision}", len(names), bare, lambda: backbone.phrases(names))


def agreement(voc, bank):
    """A fit in each format, and the int8 fit opened where the processor picks float32."""
    train, test = hc.load_images(voc / "labels.csv", annotations=voc / "concepts.csv").split()
    rows, answers = {}, {}

    def measure(name, model):
        table = hc.evaluate.concept_truth(model, test)
        objects = table[~table.concept.isin(test.classes)].within_class_auroc.mean()
        rows[name] = table.attrs["overall"] | {"within_class_auroc": objects, "accuracy": model.score(test)}
        answers[name] = model.predict_proba(test), model.concept_proba(test)

    with tempfile.TemporaryDirectory() as folder:
        for precision in ("int8", "float32"):
            with patch.dict(os.environ, HYPCBM_PRECISION=precision):
                model = hc.HypCBM(voc / "bank.json", budgets=()).fit(replace(train, annotations=None))
            measure(precision, model)
            model.save(Path(folder) / f"{precision}.safetensors")
        with patch.dict(os.environ, HYPCBM_PRECISION="float32"):
            measure("moved", hc.load(Path(folder) / "int8.safetensors"))
    print(pd.DataFrame(rows).round(3).to_string())
    for what, here, there in zip(("Class", "Concept"), answers["int8"], answers["moved"], strict=True):
        gaps = np.abs(here - there).max(1)
        print(f"{what} probabilities, an image's largest gap at 50, 99, 100%:", np.quantile(gaps, [0.5, 0.99, 1]))
    print("Same class:", np.mean(answers["int8"][0].argmax(1) == answers["moved"][0].argmax(1)))
    print("Same side of one half:", np.mean((answers["int8"][1] > 0.5) == (answers["moved"][1] > 0.5)))


if __name__ == "__main__":
    studies = (points, busy, images, large, phrases, agreement)
    print(f"{torch.get_num_threads()} threads")
    for study in [each for each in studies if each.__name__ in sys.argv[3:]] or studies:
        study(Path(sys.argv[1]), sys.argv[2])
