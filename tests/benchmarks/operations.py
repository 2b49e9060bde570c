"""Cone activation, interventions and start-up, each beside its floor.

python tests/benchmarks/operations.py [--device cuda] [--only activation intervention start]
"""

import argparse
import statistics
import subprocess
import sys
import time

import numpy as np
import torch
from large_model import large_model

import hypcbm_nb as hc


def timed(function):
    start = time.perf_counter()
    function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def medians(*functions, repeats=5):
    """Interleaved, so that a noisy machine affects all alike. The first round warms up."""
    rounds = [[timed(function) for function in functions] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def activation(device):
    torch.manual_seed(0)
    images, concepts = (0.028 * torch.randn(50_000, 512)).to(device), (0.015 * torch.randn(2950, 512)).to(device)

    # The product gets a result buffer from the same allocator as the activation's.
    def buffer():
        return torch.from_numpy(np.empty((50_000, 2950), np.float32)) if device == "cpu" else None

    bare, ours = medians(
        lambda: torch.mm(images, concepts.T, out=buffer()),
        lambda: hc.cone_activation(images, concepts, 2.6, curvature=0.1),
    )
    exact = hc.cone_activation(images[:3000].cpu().double(), concepts.cpu().double(), 2.6, curvature=0.1)
    error = (hc.cone_activation(images[:3000], concepts, 2.6, curvature=0.1).cpu() - exact).abs().max()
    print(
        f"Activation: {ours:.3f} s, product {bare:.3f} s, ratio {ours / bare:.2f}, largest error {error:.1e} "
        f"({(exact > 0).double().mean():.0%} active)"
    )
    assert error < 1e-4


def intervention(device):
    model, features, _ = large_model(3000, 1000, 2000, device)
    root = max(model.tree_.nodes[:10], key=lambda name: len(model.tree_.descendants(name)))
    (seconds,) = medians(lambda: model.intervene(features[0], {root: 0}).label, repeats=200)
    print(
        f"Intervention at 3,000 × 1,000, over {len(model.tree_.descendants(root))} descendants: {1000 * seconds:.2f} ms"
    )


def start(device):
    for arguments in (["-c", "import hypcbm_nb"], ["-m", "hypcbm_nb", "--help"]):
        (seconds,) = medians(lambda a=arguments: subprocess.run([sys.executable, *a], check=True, capture_output=True))
        print(f"python {' '.join(arguments)}: {seconds:.3f} s")


if __name__ == "__main__":
    benchmarks = {function.__name__: function for function in (activation, intervention, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", default=list(benchmarks), choices=benchmarks)
    options = parser.parse_args()
    print(torch.cuda.get_device_name() if options.device == "cuda" else f"{torch.get_num_threads()} CPU threads")
    for name in options.only:
        benchmarks[name](options.device)
