"""New classes and novelty, on real photos with the default model.

python tests/benchmarks/corrections.py DATA [classes] [novelty]

DATA holds voc4 and cub100, as the results guide describes them.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import hypcbm_nb as hc

DATA = Path(sys.argv[1])


def annotated(name):
    return hc.load_images(DATA / name / "labels.csv", annotations=DATA / name / "concepts.csv")


def without_annotations(data):
    return hc.ImageSet(data.refs, data.labels)


def voc():
    return *annotated("voc4").split(), hc.load_concepts(DATA / "voc4" / "bank.json")


def birds(count=20):
    train, test = (hc.load_images(DATA / "cub100" / part) for part in ("train", "test"))
    return train[np.isin(train.labels, train.classes[:count])], test


def bird_bank():
    return hc.concepts_from_attributes(DATA / "cub100_attributes.csv")


def classes():
    train, test = birds()
    for title, (seen, unseen, bank) in {
        "voc4": voc(),
        "birds": (train, test[np.isin(test.labels, train.classes)], bird_bank()),
    }.items():
        rows, seen = [], without_annotations(seen)
        for label in seen.classes[:: len(seen.classes) // 4]:
            own, others = np.flatnonzero(seen.labels == label)[:20], np.flatnonzero(seen.labels != label)
            added, fresh = (hc.HypCBM(bank, budgets=()).fit(seen[part]) for part in (others, np.r_[others, own]))
            added.add_class(label, seen[own])
            rows.append([m.score(part) for part in (unseen, unseen[unseen.labels == label]) for m in (added, fresh)])
        print(f"{title}: accuracy added, fresh; on the new class added, fresh", np.mean(rows, 0).round(3))


def novelty():
    (train, test), (voc_train, voc_test, bank) = birds(), voc()
    known = np.isin(test.labels, train.classes)
    cases = {
        "20 birds": (bird_bank(), train, test[known], {"voc4": voc_test, "80 other species": test[~known]}),
        "voc4": (bank, without_annotations(voc_train), voc_test, {"birds": test}),
    }
    for title, (concepts, seen, own, strangers) in cases.items():
        model = hc.HypCBM(concepts, budgets=()).fit(seen)
        for name, other in strangers.items():
            truth = np.r_[np.zeros(len(own)), np.ones(len(other))]
            ours = roc_auc_score(truth, np.r_[model.novelty(own), model.novelty(other)])
            softmax = roc_auc_score(truth, -np.r_[model.predict_proba(own), model.predict_proba(other)].max(1))
            kept, refused = model.is_known(own).mean(), 1 - model.is_known(other).mean()
            print(f"{title} against {name}:", end=" ")
            print(f"kept {kept:.1%} of {len(own)}, refused {refused:.1%} of {len(other)},", end=" ")
            print(f"AUROC {ours:.3f} (softmax {softmax:.3f})")


if __name__ == "__main__":
    for part in sys.argv[2:] or ["classes", "novelty"]:
        globals()[part]()
