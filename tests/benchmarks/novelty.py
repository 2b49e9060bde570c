"""Novelty from DINOv2's class token, as a model of DINOv2's looks has it, beside novelty from SigLIP 2's vector.

python tests/benchmarks/novelty.py DATA

DATA holds leaves, cells, voc4 and cub100, as the results guide describes them. No head is fitted: novelty needs none.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

import hypcbm_nb as hc
from hypcbm_nb.bottleneck.novelty import fit_familiarity

SETS = ("leaves/labels.csv", "cells/labels.csv", "voc4/labels.csv", "cub100")


def embedded(photos):
    """Each encoder's vectors, and the number of each photo's class."""
    backbone = hc.HypCBM().backbone_for(photos)
    token, blocks = backbone.image_encoder.dino_token, backbone.stored(photos).split(64)
    parts = [(backbone.whole(rows).clone(), rows[:, token.start : token.stop].clone()) for rows in blocks]
    siglip, dino = map(torch.cat, zip(*parts, strict=True))
    return {"SigLIP 2": siglip, "DINOv2": dino}, torch.tensor(np.unique(photos.labels, return_inverse=True)[1])


def told(familiarity, own, strangers):
    """The shares that are kept and refused, and the AUROC."""
    own, strangers = familiarity.novelty(own).numpy(), familiarity.novelty(strangers).numpy()
    truth = np.r_[np.zeros(len(own)), np.ones(len(strangers))]
    return np.mean(own <= 1), np.mean(strangers > 1), roc_auc_score(truth, np.r_[own, strangers])


def main(data):
    sets = {name: [embedded(part) for part in hc.load_images(data / name).split()] for name in SETS}
    for name, ((train, learned), (test, shown)) in sets.items():
        for encoder in train:
            others = torch.cat([parts[1][0][encoder] for key, parts in sets.items() if key != name])
            far, near = told(fit_familiarity(train[encoder], learned), test[encoder], others), []
            # Each class is left out in turn, or of many classes each fifth.
            for fold in (learned % 5).unique():
                known, own = learned % 5 != fold, shown % 5 != fold
                familiarity = fit_familiarity(train[encoder][known], learned[known])
                near.append(told(familiarity, test[encoder][own], test[encoder][~own]))
            words = "kept {:.1%}, refused {:.1%}, AUROC {:.3f}".format
            print(f"{name}, {encoder}. Other sets: {words(*far)}. Classes left out: {words(*np.mean(near, 0))}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
