"""SigLIP 2's image tower and DINOv2-small under other runtimes, beside ours, in processor seconds on one thread.

python tests/benchmarks/runtimes.py VOC4 [--looks]

More rows need `pip install --no-deps openvino nncf torchao` and `pip install pydot tabulate`, which leaves out
OpenVINO's telemetry. Its 8 bits are calibrated on other photos than those that are timed.
The others give only the whole picture's vector; ours gives the patches too, and normalises the pixels.
--looks measures instead what each runtime's rounding does to a model of the bundled leaves.
"""

import copy
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

import hypcbm_nb as hc
from hypcbm_nb.backbones.patches import DINO, DinoPatches, _rows

MODEL, BATCH = "google/siglip2-base-patch16-224", 4


class Pooled(torch.nn.Module):
    def __init__(self, tower):
        super().__init__()
        self.tower = tower

    def forward(self, pixels):
        return self.tower(pixel_values=pixels.to(next(self.parameters()).dtype)).pooler_output.float()


def runtimes(network, encoder, calibration, folder):
    mean, std = (torch.tensor(values)[:, None, None] for values in (encoder.mean, encoder.std))
    yield "transformers, bfloat16", copy.deepcopy(network).bfloat16()
    yield "ours, int8", lambda pixels: encoder.forward(list(255 * (pixels * std + mean)))[:, : encoder.width]
    torch.onnx.export(network, calibration[:1], folder / "float.onnx", input_names=["pixels"], dynamo=False)
    quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
    yield "ONNX Runtime, int8", lambda pixels: session.run(None, {"pixels": pixels.numpy()})[0]
    if find_spec("openvino") and find_spec("nncf"):
        yield from openvino_runtimes(folder / "float.onnx", calibration)
    if find_spec("torchao"):
        from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

        quantized = copy.deepcopy(network)
        quantize_(quantized.tower.encoder, Int8DynamicActivationInt8WeightConfig())
        yield "torch.compile with torchao, int8", torch.compile(quantized)


def openvino_runtimes(file, calibration):
    import nncf
    import openvino

    core, photos = openvino.Core(), nncf.Dataset([batch.numpy() for batch in calibration])
    models = {
        "in the format that it picks": core.read_model(file),
        "int8, calibrated": nncf.quantize(
            core.read_model(file), photos, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(calibration)
        ),
    }
    for name, model in models.items():
        compiled = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1})
        yield f"OpenVINO, {name}", lambda pixels, compiled=compiled: compiled(pixels.numpy())[0]


def compare(network, encoder, photos, folder):
    """The runtimes take turns, since a shared machine's speed drifts."""
    mean, std = (torch.tensor(values)[:, None, None] for values in (encoder.mean, encoder.std))
    batches = ((torch.stack([*map(encoder.prepare, photos)]) / 255 - mean) / std).split(BATCH)
    batches, runs = batches[::2], dict(runtimes(network, encoder, batches[1::2], folder))
    exact = torch.cat([network(batch) for batch in batches])
    times, cosines = {name: [] for name in runs}, {}
    for name in list(runs) * 4:
        start = time.process_time()
        vectors = torch.cat([torch.as_tensor(runs[name](batch)) for batch in batches])
        times[name].append(time.process_time() - start)
        cosines[name] = torch.cosine_similarity(vectors, exact).mean()
    for name, own in times.items():
        print(f"  {name}: {len(exact) / np.median(own[1:]):.1f} a second; {cosines[name]:.4f} to float32", flush=True)


class States(Pooled):
    def forward(self, pixels):
        return self.tower(pixel_values=pixels).last_hidden_state


def moved_looks(photos, folder):
    """The model is fitted in float32, and OpenVINO is calibrated on the `photos`, as it would have to be shipped."""
    (train, test), ours = hc.load_images("sample-leaves").split(), DinoPatches(DINO, "int8")
    model = hc.HypCBM(None, hc.load_backbone("dinov2-small", precision="float32")).fit(train)
    calibration, pixels = (ours._inputs([*map(ours.prepare, each)]).float().split(BATCH) for each in (photos, test))
    network = States(transformers.AutoModel.from_pretrained(DINO)).eval()
    names = {"input_names": ["pixels"], "dynamic_axes": {"pixels": [0]}}
    torch.onnx.export(network, calibration[:1], folder / "states.onnx", dynamo=False, **names)
    features = {"ours, int8": ours.forward([*map(ours.prepare, test)])}
    for name, run in openvino_runtimes(folder / "states.onnx", calibration):
        features[name] = _rows(torch.cat([torch.as_tensor(run(batch)) for batch in pixels]))
    used, exact = model.coef_.any(0), model.predict_proba(test)
    seen = model.concept_proba(test)[:, used] >= 0.5
    for name, rows in features.items():
        kept, moves = model.concept_proba(rows)[:, used][seen] >= 0.5, np.abs(model.predict_proba(rows) - exact).max(1)
        print(f"  {name}: {kept.mean():.0%} of seen looks stay; {np.mean(moves <= 0.05):.0%} of photos within 0.05")


def main(voc, folder):
    photos = list(hc.load_images(sorted(voc.rglob("*.jpg"))[::40][:24]))
    if "--looks" in sys.argv:
        return moved_looks(photos, folder)
    encoders = {MODEL: hc.load_backbone(precision="int8", device="cpu").image_encoder, DINO: DinoPatches(DINO, "int8")}
    for name, encoder in encoders.items():
        print(name)
        model = transformers.AutoModel.from_pretrained(name)
        compare(Pooled(getattr(model, "vision_model", model)).eval().requires_grad_(False), encoder, photos, folder)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        main(Path(sys.argv[1]), Path(scratch))
