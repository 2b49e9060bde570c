"""Export a model, and compare onnxruntime's answers with the model's on real photos.

python tests/benchmarks/deployment.py labels.csv [--backbone dinov2-small] [--bank bank.json] [--photos 40]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image

import hypcbm_nb as hc
from hypcbm_nb.storage.resizing import Resizing


def exported(model, file):
    start = time.process_time()
    model.export_onnx(file)
    print(
        f"Export: {time.process_time() - start:.0f} processor seconds, {file.stat().st_size / 1e6:.1f} MB", flush=True
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(file, options)


def compare(model, photos, session):
    about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    resizing, names = Resizing(**about["preprocessing"]), [output.name for output in session.get_outputs()]
    start = time.process_time()
    rows = [session.run(None, {"pixels": resizing(photo)[None]}) for photo in photos]
    print(f"{(time.process_time() - start) / len(photos):.2f} processor seconds a photo")
    theirs = dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))
    ours, seen = model.predict_proba(photos), model.concept_proba(photos) > 0.5
    gaps = np.abs(ours - theirs["probabilities"]).max(1)
    print(f"Of {len(photos)} photos, {(gaps <= 0.05).sum()} are within 0.05. Median, 99%, largest:", end=" ")
    print(np.quantile(gaps, [0.5, 0.99, 1]).round(3))
    print("Same class:", (ours.argmax(1) == theirs["probabilities"].argmax(1)).sum())
    print(f"Concepts on the same side of one half: {(seen == (theirs['concept_probabilities'] > 0.5)).mean():.1%}")
    contributions, same, overlaps = model.coef_[ours.argmax(1)], 0, []
    reasons = [(contributions * each).argmax(1) for each in (model.transform(photos), theirs["activations"])]
    for row, (column, other) in enumerate(zip(*reasons, strict=True)):
        same += column == other
        if (look := model.concepts_[column]) in about["maps"]:
            mask, side = model.locate(photos[row : row + 1], look).mask, about["maps"][look]
            cells = theirs["maps"][row, list(about["maps"]).index(look), :side, :side] > 0
            drawn = np.asarray(Image.fromarray(cells.astype(np.float32)).resize(mask.shape[::-1], 3)) > 0.42
            overlaps += [(mask & drawn).sum() / (mask | drawn).sum()] if (mask | drawn).any() else []
    print(f"Same top reason: {same}. ")
    if overlaps:
        print(f"Its mask's mean IoU: {np.mean(overlaps):.2f}, in {len(overlaps)} photos")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--backbone")
    parser.add_argument("--bank")
    parser.add_argument("--photos", type=int)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    train, test = hc.load_images(arguments.data).split()
    fitted = hc.HypCBM(arguments.bank, arguments.backbone, device="cpu").fit(train)
    print(f"Accuracy on {len(test)} photos: {fitted.score(test):.1%}")
    with tempfile.TemporaryDirectory() as folder:
        compare(fitted, test[: arguments.photos], exported(fitted, arguments.out or Path(folder, "model.onnx")))
