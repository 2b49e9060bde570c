"""How much of the accuracy at five weights a class is lost to the elastic net's shrinkage, on the development split.

python tests/benchmarks/pruning.py CIFAR100_FOLDER BANK.json
"""

import sys

import numpy as np
import torch

import hypcbm_nb as hc


def heads(model, train):
    problem, small, large = model.head_fitter().problem(model.bottleneck_), model.path_[5], model.path_[20]
    yield "elastic net", small
    relaxed = hc.fit_head(**problem | {"allowed": small.weight != 0}, lam=small.lam / 10, start=small, tol=0.01)
    yield "its weights refitted at a tenth of the penalty", relaxed
    pruned, spread = large, torch.tensor(model.transform(train)).std(0)
    for budget in (15, 11, 8, 6.5, 5.6, 5):
        effect = pruned.weight.abs() * spread
        kept = effect >= effect.flatten().topk(int(budget * len(effect))).values[-1]
        pruned = hc.fit_head(**problem | {"allowed": kept}, lam=large.lam, tol=0.01)
    yield "pruned in steps from budget 20", pruned


if __name__ == "__main__":
    images = hc.load_images(sys.argv[1]).subset("train")
    train, test = images[:10_000], images[10_000:13_000]
    for method in (hc.HypCBM, hc.baselines.PCBM):
        model = method(sys.argv[2], budget=5, budgets=(20,)).fit(train)
        scores = torch.tensor(model.transform(test))
        for name, head in heads(model, train):
            accuracy = np.mean(model.classes_[head.logits(scores).argmax(1).numpy()] == test.labels)
            print(f"{method.__name__}, {name}: {accuracy:.1%} with {head.budget:.2f} weights a class", flush=True)
