"""A class that is added from 20 photos, beside a fresh fit on the same photos, with the default model.

python tests/benchmarks/new_class.py SET [SET ...]

The sets are those of looks.py. Figures are means over four classes, each left out in turn.
"""

import argparse
import sys

import looks
import numpy as np

import hypcbm_nb as hc

looks.OPTIONS = argparse.Namespace(develop=False)

if __name__ == "__main__":
    for name in sys.argv[1:]:
        (train, test), rows = looks.parts_of(name), []
        for label in train.classes[:: len(train.classes) // 4][:4]:
            own, others = np.flatnonzero(train.labels == label)[:20], np.flatnonzero(train.labels != label)
            added, fresh = (hc.HypCBM(budgets=()).fit(train[part]) for part in (others, np.r_[others, own]))
            added.add_class(label, train[own])
            rows.append([m.score(part) for part in (test, test[test.labels == label]) for m in (added, fresh)])
        print(f"{name}: accuracy added, fresh; on the new class added, fresh", np.mean(rows, 0).round(3))
