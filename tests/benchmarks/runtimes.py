"""SigLIP 2's image tower under other runtimes, beside ours, in processor seconds on one thread.

python tests/benchmarks/runtimes.py VOC4

It needs `pip install --no-deps openvino torchao`, which leaves out OpenVINO's telemetry.
The others give only the whole picture's vector; ours gives the patches too.
"""

import copy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

import hypcbm_nb as hc
from hypcbm_nb.backbones.int8_towers import Int8ImageTower

MODEL, BATCH = "google/siglip2-base-patch16-224", 4


class Pooled(torch.nn.Module):
    def __init__(self, tower):
        super().__init__()
        self.tower = tower

    def forward(self, pixels):
        return self.tower(pixel_values=pixels.to(next(self.parameters()).dtype)).pooler_output.float()


def runtimes(network, example, folder):
    half, ours = copy.deepcopy(network).bfloat16(), Int8ImageTower(network.tower)
    yield "transformers, bfloat16", half
    yield "ours, int8", lambda pixels: ours(pixels)[0]
    torch.onnx.export(network, (example,), folder / "float.onnx", input_names=["pixels"], dynamo=False)
    quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
    yield "ONNX Runtime, int8", lambda pixels: session.run(None, {"pixels": pixels.numpy()})[0]
    compiled = openvino.Core().compile_model(folder / "float.onnx", "CPU", {"INFERENCE_NUM_THREADS": 1})
    yield "OpenVINO, in the format that it picks", lambda pixels: compiled(pixels.numpy())[0]
    quantized = copy.deepcopy(network)
    quantize_(quantized.tower.encoder, Int8DynamicActivationInt8WeightConfig())
    yield "torch.compile with torchao, int8", torch.compile(quantized)


def main(voc, folder):
    network = Pooled(transformers.AutoModel.from_pretrained(MODEL).vision_model).eval().requires_grad_(False)
    photos = list(hc.load_images(sorted(voc.rglob("*.jpg"))[::20][:16]))
    batches = transformers.AutoImageProcessor.from_pretrained(MODEL)(photos, return_tensors="pt").pixel_values.split(
        BATCH
    )
    exact = torch.cat([network(batch) for batch in batches])
    for name, run in runtimes(network, batches[0], folder):
        times = []
        for _ in range(4):
            start = time.process_time()
            vectors = torch.cat([torch.as_tensor(run(batch)) for batch in batches])
            times.append(time.process_time() - start)
        rate, cosine = len(exact) / np.median(times[1:]), torch.cosine_similarity(vectors, exact).mean()
        print(
            f"{name}: {rate:.1f} a second after a first pass of {times[0]:.0f} s; {cosine:.4f} to float32", flush=True
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        main(Path(sys.argv[1]), Path(scratch))
