"""What the tree of looks adds: other ways to group the same patches, under the same head.

python tests/benchmarks/dictionaries.py MEASURE[,MEASURE] SET [SET ...]

The measures are accuracy, covering, bans and autoencoder, and the sets are those of looks.py.
"""

import argparse
import contextlib
import functools
import sys
from collections import Counter
from unittest.mock import patch

import looks
import numpy as np
import torch
from sklearn.cluster import KMeans
from torch.nn.functional import normalize

import hypcbm_nb as hc
from hypcbm_nb.looks import growth
from hypcbm_nb.sparse.head import fit_path

BUDGETS, SEEDS, TREE = (1, 2, 5), range(3), growth._nodes
looks.OPTIONS = argparse.Namespace(develop=False, photos=50)


def flat(rounds, share, directions, photos, groups, least, recipe, seed):
    """A `share` as many groups as the tree has nodes, around random patches that k-means moves for some `rounds`."""
    counts, nodes = Counter(origin for *_, origin in TREE(directions, photos, groups, least, recipe, seed)), []
    for origin, most in counts.items():
        points, count = directions[rows := groups[origin]], max(2, round(share * most))
        centres = points[torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))[:count]]
        if rounds:
            means = KMeans(count, init=centres.numpy(), max_iter=rounds, tol=1e-3).fit(points.numpy())
            centres = normalize(torch.from_numpy(means.cluster_centers_))
        nearest = torch.cat([(block @ centres.T).argmax(1) for block in points.split(4096)])
        members = (rows[nearest == label] for label in nearest.unique())
        nodes += [(own, -1, origin) for own in members if len(photos[own].unique()) >= least]
    return nodes


KINDS = {
    "tree": {"_nodes": TREE},
    "flat k-means": {"_nodes": functools.partial(flat, 10, 1)},
    "flat k-means, an eighth as many": {"_nodes": functools.partial(flat, 10, 1 / 8)},
    "random patches": {"_nodes": functools.partial(flat, 0, 1)},
}


@contextlib.contextmanager
def grown_by(kind):
    with patch.multiple(growth, **KINDS[kind]):
        yield


@functools.cache
def fitted(name, kind, seed=0):
    with grown_by(kind):
        return hc.HypCBM(budget=5, budgets=BUDGETS, random_state=seed).fit(looks.parts_of(name)[0])


def in_words(scores):
    """The mean over the seeds at each budget, with their range."""
    columns = zip(BUDGETS, 100 * np.transpose(scores), strict=True)
    return "; ".join(f"{own.mean():.1f} ({own.min():.0f} to {own.max():.0f}) at {budget}" for budget, own in columns)


def accuracy(name, kind):
    test = looks.parts_of(name)[1]
    return in_words([[fitted(name, kind, s).with_budget(b).score(test) for b in BUDGETS] for s in SEEDS])


def covering(name, kind):
    with patch.object(looks, "fitted", lambda name: fitted(name, kind)):
        return looks.covering(name)


def bans(name, kind):
    """A sticker marks one of two classes in training, and the other in the test. Its top reason is banned in turn."""
    train, test = (part[np.isin(part.labels, part.classes[-2:])] for part in looks.parts_of(name))
    marked, scores = train.classes[-1], []
    swapped = looks.with_stickers(test, test.labels != marked, 2)[0]
    own = looks.with_stickers(test, test.labels == marked, 2)[0][test.labels == marked]
    with grown_by(kind):
        model = hc.HypCBM(budget=5).fit(looks.with_stickers(train, train.labels == marked, 0)[0])
        while (scores := [*scores, model.score(swapped)])[-1] < 0.9 and len(scores) <= 5:
            model.ban(Counter(filter(None, looks.top_reasons(model, own))).most_common(1)[0][0])
    return "accuracy after each ban " + ", ".join(f"{score:.0%}" for score in scores)


def autoencoder(name, width=1024, active=8):
    """A top-k sparse autoencoder on the looks' own patch space. A photo has each unit's largest code."""
    model, (train, test), scores = fitted(name, "tree"), looks.parts_of(name), []
    scorer = model.bottleneck_.scorer
    seen, unseen = (
        torch.cat(
            [scorer.spaces[0].directions(scorer.grids[0].of(rows)) for rows in model.backbone_.stored(part).split(32)]
        )
        for part in (train, test)
    )
    patches, targets = seen.flatten(0, 1), torch.tensor(np.searchsorted(model.classes_, train.labels))
    for seed in SEEDS:
        torch.manual_seed(seed)
        atoms = patches[torch.randperm(len(patches))[:width]].clone().requires_grad_()
        encoder = torch.nn.Linear(patches.shape[1], width)
        encoder.weight.data = 0.3 * atoms.detach()
        optimiser = torch.optim.Adam([atoms, *encoder.parameters()], 3e-3)

        def codes(rows, encoder=encoder):
            best = (raw := encoder(rows)).topk(active)
            return torch.zeros_like(raw).scatter(-1, best.indices, best.values.relu())

        for _ in range(1000):
            rows = patches[torch.randint(len(patches), (512,))]
            optimiser.zero_grad()
            (codes(rows) @ normalize(atoms) - rows).square().sum(1).mean().backward()
            optimiser.step()
        with torch.no_grad():
            X, held = (torch.stack([codes(photo).amax(0) for photo in part]) for part in (seen, unseen))
        heads = fit_path(X, targets, BUDGETS, positive=True, sample_weight=model.training_.fair_weights)
        scores.append([(model.classes_[heads[b].logits(held).argmax(1)] == test.labels).mean() for b in BUDGETS])
    return in_words(scores)


if __name__ == "__main__":
    for chosen in sys.argv[2:]:
        for measure in sys.argv[1].split(","):
            if measure == "autoencoder":
                print(f"{chosen} accuracy, sparse autoencoder: {autoencoder(chosen)}", flush=True)
            for way in KINDS if measure != "autoencoder" else ():
                found = {"accuracy": accuracy, "covering": covering, "bans": bans}[measure](chosen, way)
                print(f"{chosen} {measure}, {way}: {found}", flush=True)
