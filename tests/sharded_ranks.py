"""Run by test_sharded.py: forks three ranks on the loopback interface, and stores what each of them got."""

import os
import pickle
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import scipy.sparse
import torch.distributed as dist

import hypcbm_nb as hc
from hypcbm_nb.sparse import design, head  # noqa: F401  (imported once, before the forks)

rng = np.random.default_rng(0)
CODES = np.arange(600) // 100
Y = np.array(list("abcdef"))[CODES]
SIGNED = (0.5 * rng.normal(size=(6, 30))[CODES] + rng.normal(size=(600, 30))).astype(np.float32)
# Constant on each rank, and yet the most telling column.
SIGNED[:, 0] = 3 * (CODES > 0)
X, WEIGHTS, LINKS = (SIGNED - 0.6).clip(0), rng.random(600), rng.random((6, 30)) < 0.4
BY_CLASS = [slice(0, 100), slice(100, 130), slice(130, 600)]
ONE_EMPTY = [slice(0, 0), slice(0, 600, 2), slice(1, 600, 2)]
# The matrix, each rank's rows, and the options.
CASES = {
    "unequal shares that lack classes": (X, BY_CLASS, {}),
    "dense": (SIGNED, BY_CLASS, {}),
    "the first rank has no rows": (scipy.sparse.csr_matrix(X), ONE_EMPTY, {}),
    "weighted": (X, BY_CLASS, {"sample_weight": WEIGHTS, "class_weight": {"a": 3}}),
    "linked, in float64": (X.astype(float), BY_CLASS, {"allowed": LINKS, "positive": True}),
}


def attempt(function, *arguments, **options):
    try:
        return function(*arguments, **{"group": dist.group.WORLD} | options)
    except (ValueError, ConnectionError) as error:
        return error


def work(rank):
    results, own = {}, BY_CLASS[rank]
    for name, (matrix, shares, options) in CASES.items():
        rows = shares[rank]
        options = {key: value[rows] if key == "sample_weight" else value for key, value in options.items()}
        path = attempt(hc.fit_path, matrix[rows], Y[rows], (2, 5), **options)
        results[name] = [*path.values(), attempt(hc.fit_head, matrix[rows], Y[rows], 1e-2, start=path[5], **options)]
    results["pruned"] = attempt(hc.fit_path, X[own], Y[own], [3], prune=True)[3]
    results["NaN"] = attempt(hc.fit_path, X[own] * (np.nan if rank == 2 else 1), Y[own])
    results["one width"] = attempt(hc.fit_path, X[own, rank:], Y[own])
    results["a row for each class"] = attempt(hc.fit_path, X[own], Y[own], allowed=LINKS[:2])
    results["pair"] = attempt(hc.fit_head, X[own], Y[own], 1e-2, group=dist.new_group([1, 2]))
    return results


def main(folder, rank):
    address = (folder / "store").as_uri()
    dist.init_process_group("gloo", address, timedelta(minutes=10), 3, rank)
    results = work(rank)
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(results))
    if rank == 2:
        design.SparseDesign.moments = lambda *arguments: os._exit(1)
    results["dead"] = attempt(hc.fit_path, X[BY_CLASS[rank]], Y[BY_CLASS[rank]])
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    import multiprocessing

    fork = multiprocessing.get_context("fork")
    for process in [fork.Process(target=main, args=(Path(sys.argv[1]), rank)) for rank in range(3)]:
        process.start()
