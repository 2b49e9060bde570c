"""Our solver and its peers on the default model's activations, in processor seconds on one thread each.

python tests/benchmarks/solver.py CIFAR100_FOLDER BANK.json [--peers sgd glmnet] [--keep FOLDER]

The peers take minutes. `--keep` stores the activations and the peers' fits, and a later run reuses them.
glmnet needs R. Our times are the median of three runs.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import scipy.special
import threadpoolctl
import torch
from sklearn.linear_model import SGDClassifier

import hypcbm_nb as hc

ROWS, HELD_OUT, BUDGETS = 5000, 1000, (5, 10, 20, 50, 100)
AUTHORS_LAMS, SGD_SCALE = (1e-3, 5e-4, 1e-4, 5e-5, 1e-5, 5e-6), 10
GLMNET = """
suppressMessages(library(glmnet)); a <- commandArgs(TRUE); setwd(a[1])
y <- scan("y.txt", quiet=TRUE); lams <- scan("lams.txt", quiet=TRUE)
x <- Matrix::readMM("x.mtx"); x <- as(x, "CsparseMatrix"); low <- as.numeric(a[2])
took <- system.time(f <- glmnet(x, factor(y), "multinomial", alpha=0.99, lambda=lams, standardize=FALSE, lower=low))
last <- length(f$lambda)
write.table(t(sapply(f$beta, function(b) b[, last])), "weight.txt", row.names=FALSE, col.names=FALSE)
cat(f$a0[, last], file="bias.txt"); cat(took[["user.self"]] + took[["sys.self"]], f$lambda[last], file="done.txt")
"""


def activations(data, bank):
    """The scores as log-odds, on which the model's own mix of penalties is the paper's l1_ratio of 0.99."""
    development = hc.load_images(data, verify=False).subset("train")[: ROWS + HELD_OUT]
    model = hc.HypCBM(bank, budgets=()).fit(development[:ROWS])
    scores = model.bottleneck_.scorer.sharpness * model.transform(development)
    links = model.bottleneck_.links.T.numpy()
    return {"X": scores, "y": np.searchsorted(model.classes_, development.labels), "links": links}


def ours(X, y, budgets, **options):
    times = []
    for _ in range(3):
        start = time.process_time()
        heads = hc.fit_path(X, y, budgets, **options).values()
        times.append(time.process_time() - start)
    assert all(head.converged for head in heads)
    fits = {name: [np.asarray(getattr(head, name)) for head in heads] for name in ("lam", "weight", "bias")}
    return fits | {"seconds": np.median(times)}


def sgd(X, y):
    """The authors' λ and step sizes suit activations of up to about 1. On the log-odds themselves, SGD diverges."""
    dense, start = X.toarray() / SGD_SCALE, time.process_time()
    options = {"penalty": "elasticnet", "l1_ratio": 0.99, "random_state": 0}
    fits = [SGDClassifier("log_loss", alpha=lam, **options).fit(dense, y) for lam in AUTHORS_LAMS]
    weight, bias = [fit.coef_ / SGD_SCALE for fit in fits], [fit.intercept_ for fit in fits]
    lams = SGD_SCALE * np.array(AUTHORS_LAMS)
    return {"lam": lams, "weight": weight, "bias": bias, "seconds": time.process_time() - start}


def glmnet(X, y, lam, lower):
    """Down to `lam` in steps of 5%: in steps of 10% it fails to converge."""
    onehot = np.eye(y.max() + 1)[y]
    largest = np.abs(X.T @ (onehot - onehot.mean(0))).max() / len(y) / 0.99
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "lams.txt", np.geomspace(largest, lam, round(np.log(lam / largest) / np.log(0.95)) + 1))
        np.savetxt(folder / "y.txt", y)
        scipy.io.mmwrite(folder / "x.mtx", X)
        subprocess.run(["Rscript", "-e", GLMNET.replace("\n", "; ").strip("; "), folder, f" {lower}"], check=True)
        (seconds, reached), weight, bias = (np.loadtxt(folder / f"{part}.txt") for part in ("done", "weight", "bias"))
    assert np.isclose(reached, lam, rtol=1e-4), "glmnet stopped short"
    return {"lam": [reached], "weight": [weight], "bias": [bias], "seconds": seconds}


def kept(file, work):
    if not file.exists():
        np.savez_compressed(file, **work())
    return dict(np.load(file))


def measured(name, run, X, y):
    """A row for each of a run's heads. The objective is on the training rows, and the accuracy on the others."""
    rows = []
    for lam, weight, bias in zip(run["lam"], run["weight"], run["bias"], strict=True):
        logits = X @ (weight := weight.astype(float)).T + bias
        loss = -scipy.special.log_softmax(logits[:ROWS], 1)[np.arange(ROWS), y[:ROWS]].mean()
        objective = loss + lam * (0.99 * np.abs(weight).sum() + 0.005 * np.square(weight).sum())
        accuracy = 100 * (logits[ROWS:].argmax(1) == y[ROWS:]).mean()
        rows.append([name, float(run["seconds"]), float(lam), (weight != 0).sum(1).mean(), objective, accuracy])
    table = pd.DataFrame(rows, columns=["solver", "seconds", "lam", "weights", "objective", "accuracy"])
    print(table.to_string(index=False, float_format="%.6g"), flush=True)
    return table


def main(arguments, folder):
    data = kept(folder / "activations.npz", lambda: activations(arguments.data, arguments.bank))
    X, y = scipy.sparse.csr_matrix(data["X"]), data["y"]
    train = X[:ROWS], y[:ROWS]
    print(f"{X.shape[1]} concepts, {X.nnz / np.prod(X.shape):.1%} active")
    hc.fit_path(X[:2000], y[:2000], (1,))  # Loads the compiled kernels.
    heads = {"free": {}, "positive": {"positive": True}, "linked": {"positive": True, "allowed": data["links"]}}
    ten = {name: measured(name, ours(*train, (10,), **options), X, y).iloc[0] for name, options in heads.items()}
    five = {name: measured(name, ours(*train, BUDGETS, **heads[name]), X, y) for name in ("free", "linked")}
    if "sgd" in arguments.peers:
        peer = measured("sgd", kept(folder / "sgd.npz", lambda: sgd(*train)), X, y).sort_values("weights")
        for name, run in five.items():
            matched = np.interp(run.weights, peer.weights, peer.accuracy).round(1).tolist()
            print(f"{name}: {peer.seconds[0] / run.seconds[0]:.0f} times as fast as sgd, which scores {matched}")
    if "glmnet" in arguments.peers and shutil.which("Rscript"):
        # glmnet can bound the weights, but cannot give each class its own columns.
        for name, lower in {"free": -np.inf, "positive": 0}.items():
            run = kept(folder / f"glmnet-{name}.npz", lambda n=name, low=lower: glmnet(*train, ten[n].lam, low))
            peer = measured(f"glmnet, {name}", run, X, y).iloc[0]
            # A kept fit may be at a slightly different λ from today's, and objectives compare only at one λ.
            head = hc.fit_head(*train, peer.lam, tol=1e-2, **heads[name])
            speed, excess = peer.seconds / ten[name].seconds, head.objective / peer.objective - 1
            print(f"{name}: {speed:.0f} times as fast as glmnet; objective {excess:+.3%}")
        print(f"linked: {peer.seconds / ten['linked'].seconds:.0f} times as fast as glmnet's positive head")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("bank")
    parser.add_argument("--peers", nargs="*", choices=["sgd", "glmnet"], default=["sgd", "glmnet"])
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    torch.set_num_threads(1)
    with threadpoolctl.threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
        (place := given.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        main(given, place)
