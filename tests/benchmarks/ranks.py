"""The sharded solver on `scale.py`'s synthetic problem: time, memory and traffic for one process and for two ranks.

python tests/benchmarks/ranks.py [--rows 128000] [--ranks 2]

Every process has one thread. The estimates take the time in passes over the rows to divide among the ranks and the rest
to stay, and add a ring all-reduce over 10 Gbit/s with 50 µs a hop.
"""

import argparse
import collections
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse
import torch
import torch.distributed as dist

import hypcbm_nb as hc
from hypcbm_nb.device_check.timings import imagenet_like
from hypcbm_nb.sparse import kernels, sharded

IMAGENET, BYTES_A_SECOND, HOP = 1_281_167, 1.25e9, 50e-6


def metered(meter):
    """Count what is sent, and the processor time of the work that grows with the rows."""

    def wrap(holder, name, note):
        original = getattr(holder, name)

        def call(*arguments, **options):
            start = time.process_time()
            result = original(*arguments, **options)
            meter.update(note(arguments, time.process_time() - start))
            return result

        setattr(holder, name, call)

    wrap(dist, "all_reduce", lambda given, _: {"reduced": given[0].nbytes, "messages": 1})
    wrap(dist, "broadcast_object_list", lambda given, _: {"announced": len(pickle.dumps(given[0]))})
    wrap(sharded.ShardedDatafit, "restricted", lambda *_: {"rounds": 1})
    for name in ("full_pass", "draw_rows"):
        wrap(kernels, name, lambda _, seconds: {"passes": seconds})


def run(rank, ranks, folder):
    torch.set_num_threads(1)
    X, y = scipy.sparse.load_npz(folder / f"{ranks}-{rank}.npz"), np.load(folder / f"{ranks}-{rank}.npy")
    hc.fit_path(X[:500], y[:500] % 3, (1,))  # Loads the compiled kernels.
    if ranks > 1:
        dist.init_process_group("gloo", (folder / "store").as_uri(), world_size=ranks, rank=rank)
        dist.barrier()
    metered(meter := collections.Counter())
    wall, cpu = time.perf_counter(), time.process_time()
    head = hc.fit_path(X, y, (10,), group=dist.group.WORLD)[10]
    meter.update(wall=time.perf_counter() - wall, cpu=time.process_time() - cpu)
    # ru_maxrss would include the parent's memory.
    peak = next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(f"rank {rank} of {ranks}: {meter['wall']:.1f} s, processor {meter['cpu']:.1f} s, peak {peak / 1024:.0f} MB")
    (folder / f"{ranks}-{rank}.pickle").write_bytes(pickle.dumps((meter, head)))


def launch(X, y, ranks, folder):
    for rank in range(ranks):
        scipy.sparse.save_npz(folder / f"{ranks}-{rank}.npz", X[rank::ranks], compressed=False)
        np.save(folder / f"{ranks}-{rank}.npy", y[rank::ranks])
    torch.multiprocessing.spawn(run, (ranks, folder), ranks)
    return pickle.loads((folder / f"{ranks}-0.pickle").read_bytes())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=128_000)
    parser.add_argument("--ranks", type=int, default=2)
    arguments = parser.parse_args()
    X, y = imagenet_like(arguments.rows)
    with tempfile.TemporaryDirectory() as name:
        (one, alone), (many, head) = (launch(X, y, ranks, Path(name)) for ranks in (1, arguments.ranks))
    print(
        f"Speed-up {one['wall'] / many['wall']:.2f}; by the first rank's processor time {one['cpu'] / many['cpu']:.2f}"
    )
    print(f"λ {head.lam / alone.lam - 1:+.1e} and objective {head.objective / alone.objective - 1:+.1e} of one process")
    reduced, announced = (many[key] / many["rounds"] / 1e6 for key in ("reduced", "announced"))
    print(f"{many['rounds']} rounds, each with {reduced:.1f} MB all-reduced and {announced:.1f} MB broadcast")
    passes, rest = one["passes"] * IMAGENET / arguments.rows, one["cpu"] - one["passes"]
    for ranks in (1, 8, 64):
        sent = 2 * (1 - 1 / ranks) * many["reduced"] + np.log2(ranks) * many["announced"]
        talk = sent / BYTES_A_SECOND + 2 * (ranks - 1) * HOP * many["messages"]
        print(f"Estimate for ImageNet's rows on {ranks} ranks: {passes / ranks + rest + talk:.0f} s")


if __name__ == "__main__":
    main()
