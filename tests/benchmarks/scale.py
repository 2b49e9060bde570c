"""Fit a synthetic problem of ImageNet's shape to budget 10, at a tenth of the rows and at all of them.

python tests/benchmarks/scale.py [--rows 128000 1280000] [--device cuda]
"""

import argparse
import resource
import time

import numpy as np
import scipy.sparse

import hypcbm_nb as hc

CONCEPTS, CLASSES, STRIPES = 2950, 1000, 147


def synthetic(rows):
    """One active concept in each stripe of 20 columns, so 5% are active. A class favours a concept in 16 stripes."""
    rng = np.random.default_rng(0)
    favourite = rng.integers(20, size=(CLASSES, STRIPES))
    chance = np.where(rng.random((CLASSES, STRIPES)).argsort(1) < 16, 0.45, 0)
    y = rng.permutation(rows) % CLASSES
    columns, values = np.empty((rows, STRIPES), np.int32), np.empty((rows, STRIPES), np.float32)
    for start in range(0, rows, 50_000):
        labels, part = y[start : start + 50_000], slice(start, start + 50_000)
        own = rng.random((len(labels), STRIPES)) < chance[labels]
        columns[part] = np.where(own, favourite[labels], rng.integers(20, size=own.shape)) + 20 * np.arange(STRIPES)
        values[part] = rng.random(own.shape) * np.where(own, 0.6, 0.4) + 1e-3
    return scipy.sparse.csr_matrix(
        (values.ravel(), columns.ravel(), np.arange(rows + 1) * STRIPES), (rows, CONCEPTS)
    ), y


def timed_fit(rows, device):
    X, y = synthetic(rows)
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
    hc.fit_path(*synthetic(2000), (1,))  # Loads the compiled kernels.
    for count in arguments.rows:
        timed_fit(count, arguments.device)
