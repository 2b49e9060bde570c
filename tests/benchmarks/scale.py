"""Fit a synthetic problem of ImageNet's shape to budget 10, at a tenth of the rows and at all of them.

python tests/benchmarks/scale.py [--rows 128000 1280000] [--device cuda]
"""

import argparse
import resource
import time

import hypcbm_nb as hc
from hypcbm_nb.device_check.timings import imagenet_like


def timed_fit(rows, device):
    X, y = imagenet_like(rows)
    start = time.perf_counter()
    head = hc.fit_path(X, y, (10,), device=device)[10]
    seconds = time.perf_counter() - start
    accuracy = (head.logits(X[:5000].toarray()).argmax(1).cpu().numpy() == y[:5000]).mean()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{rows:,} rows: {seconds:.1f} s, peak {peak:.1f} GB, {head}, training accuracy {accuracy:.1%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[128_000, 1_280_000])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    hc.fit_path(*imagenet_like(2000), (1,))  # Loads the compiled kernels.
    for count in arguments.rows:
        timed_fit(count, arguments.device)
