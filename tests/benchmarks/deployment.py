"""Export the default model, and compare onnxruntime's answers with the model's on real photos.

python tests/benchmarks/deployment.py labels.csv bank.json [--photos 40] [--out model.onnx]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch

import hypcbm_nb as hc
from hypcbm_nb.storage.resizing import Resizing


def compare(model, photos, file):
    start = time.process_time()
    model.export_onnx(file)
    print(f"Export: {time.process_time() - start:.0f} processor seconds, {file.stat().st_size / 1e6:.0f} MB")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options)
    resizing = Resizing(**json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"]))
    exact = hc.load_backbone("siglip2", precision="float32", device="cpu").image_encoder
    exact.encode([photos[0]])
    outputs, features, seconds = [], [], np.zeros(2)
    for first in range(0, len(photos), 4):
        batch, start = list(photos[first : first + 4]), time.process_time()
        outputs.append(session.run(None, {"pixels": np.stack([*map(resizing, batch)])}))
        middle = time.process_time()
        features.append(exact.encode(batch))
        seconds += middle - start, time.process_time() - middle
    print("Processor seconds a photo, onnxruntime and torch in float32:", (seconds / len(photos)).round(2))
    rows, methods = {}, [model.predict_proba, model.transform, model.concept_proba, model.novelty]
    for precision, inputs in {"float32": torch.cat(features), model.backbone_.image_encoder.precision: photos}.items():
        theirs = [np.concatenate(parts) for parts in zip(*outputs, strict=True)]
        rows[precision] = {m.__name__: np.abs(m(inputs) - t).max() for m, t in zip(methods, theirs, strict=True)}
        rows[precision]["same class"] = (model.predict_proba(inputs).argmax(1) == theirs[0].argmax(1)).mean()
    print(f"Largest differences on {len(photos)} photos\n{pd.DataFrame(rows).to_string(float_format='%.2g')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("bank")
    parser.add_argument("--photos", type=int, default=40)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    train, test = hc.load_images(arguments.data).split()
    fitted = hc.HypCBM(arguments.bank, device="cpu").fit(train)
    with tempfile.TemporaryDirectory() as folder:
        compare(fitted, test[: arguments.photos], arguments.out or Path(folder, "model.onnx"))
