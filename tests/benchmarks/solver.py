"""Our solver and its peers on the same activations, in one run.

python tests/benchmarks/solver.py CIFAR100_FOLDER BANK.json [--peers sgd saga glm_saga glmnet]

Each solver runs in a process of its own, so its peak memory is its own. glm_saga and R's glmnet are optional.
Our times are the median of three runs.
"""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.special

COLUMNS = ["solver", "seconds", "peak MB", "lam", "weights per class", "objective", "accuracy", "converged"]
BUDGETS = (5, 10, 20, 50, 100)
AUTHORS_LAMS = (1e-3, 5e-4, 1e-4, 5e-5, 1e-5, 5e-6)
GLMNET = """
suppressMessages(library(glmnet)); a <- commandArgs(TRUE); setwd(a[1])
y <- scan("y.txt", quiet=TRUE); lams <- scan("lams.txt", quiet=TRUE)
x <- Matrix::readMM("x.mtx"); x <- as(x, "CsparseMatrix")
took <- system.time(fit <- glmnet(x, factor(y), "multinomial", alpha=0.99, lambda=lams, standardize=FALSE))
last <- length(fit$lambda)
write.table(t(sapply(fit$beta, function(b) b[, last])), "weight.txt", row.names=FALSE, col.names=FALSE)
cat(fit$a0[, last], file="bias.txt"); cat(took[["elapsed"]], fit$lambda[last], file="done.txt")
"""


def ours(X, y, budgets, ridge=0.0, **options):
    import hypcbm_nb as hc

    hc.fit_path(X[:2000], y[:2000], (1,))  # Loads the compiled kernels.
    times = []
    for _ in range(3):
        start = time.perf_counter()
        heads = hc.fit_path(X, y, budgets, ridge=ridge, **options)
        times.append(time.perf_counter() - start)
    return statistics.median(times), [(h.lam, h.weight.numpy(), h.bias.numpy(), h.converged) for h in heads.values()]


def sgd(X, y, lam, folder):
    from sklearn.linear_model import SGDClassifier

    dense, start = X.toarray(), time.perf_counter()
    fits = [
        SGDClassifier("log_loss", penalty="elasticnet", l1_ratio=0.99, alpha=a, random_state=0).fit(dense, y)
        for a in AUTHORS_LAMS
    ]
    return time.perf_counter() - start, [(fit.alpha, fit.coef_, fit.intercept_, None) for fit in fits]


def saga(X, y, lam, folder):
    from sklearn.linear_model import LogisticRegression

    start = time.perf_counter()
    fit = LogisticRegression(solver="saga", l1_ratio=0.99, C=1 / (lam * len(y)), max_iter=8, random_state=0).fit(X, y)
    return time.perf_counter() - start, [(lam, fit.coef_, fit.intercept_, fit.n_iter_[0] < 8)]


def glm_saga(X, y, lam, folder):
    import torch
    from glm_saga.elasticnet import IndexedTensorDataset, train_saga

    data = IndexedTensorDataset(torch.tensor(X.toarray()), torch.tensor(y))
    linear, start = torch.nn.Linear(X.shape[1], y.max() + 1), time.perf_counter()
    linear.weight.data.zero_()
    train_saga(
        linear,
        torch.utils.data.DataLoader(data, 256, shuffle=True),
        0.1,
        20,
        lam,
        0.99,
        group=False,
        n_ex=len(y),
        n_classes=y.max() + 1,
    )
    return time.perf_counter() - start, [(lam, linear.weight.detach().numpy(), linear.bias.detach().numpy(), None)]


def glmnet(X, y, lam, folder):
    import scipy.io

    onehot = np.eye(y.max() + 1)[y]
    largest = np.abs(X.T @ (onehot - onehot.mean(0))).max() / len(y) / 0.99
    np.savetxt(folder / "lams.txt", np.geomspace(largest, lam, round(np.log(lam / largest) / np.log(0.9)) + 1))
    np.savetxt(folder / "y.txt", y)
    scipy.io.mmwrite(folder / "x.mtx", X)
    subprocess.run(["Rscript", "-e", GLMNET.replace("\n", "; ").strip("; "), folder], check=True)
    seconds, reached = np.loadtxt(folder / "done.txt")
    return seconds, [
        (reached, np.loadtxt(folder / "weight.txt"), np.loadtxt(folder / "bias.txt"), np.isclose(reached, lam))
    ]


SOLVERS = {
    "ours, budget 10": lambda X, y, lam, folder: ours(X, y, (10,)),
    "ours, five budgets": lambda X, y, lam, folder: ours(X, y, BUDGETS),
    "ours, with the model's ridge": lambda X, y, lam, folder: ours(X, y, BUDGETS, np.load(folder / "ridge.npy").item()),
    "ours, noise=0": lambda X, y, lam, folder: ours(X, y, BUDGETS, noise=0),
    "sgd": sgd,
    "saga": saga,
    "glm_saga": glm_saga,
    "glmnet": glmnet,
}


def work(name, folder, lam):
    X, labels = scipy.sparse.load_npz(folder / "X.npz"), np.load(folder / "y.npy")
    train, y, test, truth = X[:10_000], labels[:10_000], X[10_000:], labels[10_000:]
    seconds, fits = SOLVERS[name](train, y, lam, folder)
    # ru_maxrss would include the parent's memory at the fork.
    own = next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    memory = (resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss if name == "glmnet" else own) / 1024
    rows = []
    for strength, weight, bias, converged in fits:
        weight = weight.astype(float)
        loss = -scipy.special.log_softmax(train @ weight.T + bias, 1)[np.arange(len(y)), y].mean()
        objective = loss + strength * (0.99 * np.abs(weight).sum() + 0.005 * np.square(weight).sum())
        accuracy = ((test @ weight.T + bias).argmax(1) == truth).mean()
        rows.append(
            [
                name,
                seconds,
                memory,
                strength,
                np.count_nonzero(weight) / len(bias),
                objective,
                accuracy,
                None if converged is None else bool(converged),
            ]
        )
    (folder / "rows.json").write_text(json.dumps(rows))


def activations(data, bank, backbone, resolution, folder):
    import hypcbm_nb as hc

    development = hc.load_images(data, verify=False).subset("train")[:13_000]
    model = hc.HypCBM(bank, hc.load_backbone(backbone, resolution=resolution), budgets=()).fit(development[:10_000])
    X = scipy.sparse.csr_matrix(model.transform(development))
    scipy.sparse.save_npz(folder / "X.npz", X)
    np.save(folder / "y.npy", np.searchsorted(model.classes_, development.labels))
    np.save(folder / "ridge.npy", ridge := model.head_fitter().problem(model.bottleneck_)["ridge"])
    print(f"{X.shape[1]} concepts, {X.nnz / np.prod(X.shape):.1%} active, ridge {ridge:.2g}")
    model.backbone_.text_encoder.encode(["loads the encoder"])
    for edit in (
        lambda: model.ban(model.concepts_[np.abs(model.coef_).sum(0).argmax()]),
        lambda: model.add_concept("a speckled shell"),
    ):
        start = time.perf_counter()
        entry = edit()
        print(f"Warm refit, {entry.action} {entry.concept!r}: {time.perf_counter() - start:.2f} s", flush=True)


def compare(table):
    """Our runs against the authors' sweep, whose accuracy is interpolated to our numbers of weights, and glmnet."""
    runs = dict(list(table.groupby("solver", sort=False)))
    if "sgd" in runs:
        peer = runs["sgd"].sort_values("weights per class")
        for name, run in runs.items():
            if name.startswith("ours") and len(run) == len(BUDGETS):
                lead = run.accuracy - np.interp(run["weights per class"], peer["weights per class"], peer.accuracy)
                speed = peer.seconds.max() / run.seconds.max()
                print(f"{name}: {speed:.0f} times as fast as sgd; points ahead {(100 * lead).round(1).tolist()}")
    if "glmnet" in runs:
        peer, run = runs["glmnet"].iloc[0], runs["ours, budget 10"].iloc[0]
        speed, excess = peer.seconds / run.seconds, run.objective / peer.objective - 1
        print(f"ours, budget 10: {speed:.0f} times as fast as glmnet; objective {excess:+.3%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("bank")
    parser.add_argument("--backbone", default="dinov2-small")
    parser.add_argument("--resolution", type=int)
    parser.add_argument("--peers", nargs="*", default=["sgd", "saga", "glm_saga", "glmnet"])
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        activations(arguments.data, arguments.bank, arguments.backbone, arguments.resolution, folder)
        ridged = ["ours, with the model's ridge"] if np.load(folder / "ridge.npy") else []
        for solver in ["ours, budget 10", "ours, five budgets", "ours, noise=0", *ridged, *arguments.peers]:
            if (solver == "glmnet" and not shutil.which("Rscript")) or (solver == "glm_saga" and not find_spec(solver)):
                print(f"{solver} is not installed")
                continue
            lam = rows[0][3] if rows else 0
            subprocess.run([sys.executable, "-W", "ignore", __file__, "--work", solver, name, str(lam)], check=True)
            rows += (new := json.loads((folder / "rows.json").read_text()))
            print(pd.DataFrame(new, columns=COLUMNS).to_string(index=False, float_format="%.6g"), flush=True)
    compare(pd.DataFrame(rows, columns=COLUMNS))


if __name__ == "__main__":
    work(sys.argv[2], Path(sys.argv[3]), float(sys.argv[4])) if sys.argv[1:2] == ["--work"] else main()
