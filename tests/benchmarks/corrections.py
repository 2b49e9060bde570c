"""Teaching, corrections, new classes and novelty, on real photos with the default model.

python tests/benchmarks/corrections.py DATA [teaching] [answers] [cifar] [classes] [novelty]

DATA holds voc4, cub_seen, cub100, cifar100 and lfcbm, as the results guide describes them.
"""

import copy
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import sem
from sklearn.metrics import roc_auc_score

import hypcbm_nb as hc

DATA = Path(sys.argv[1])
SEEDS = range(3)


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


def margins(model, features, concept):
    return model.bottleneck_.scorer.take([model.concepts_.index(concept)]).margins(features)[:, 0].numpy()


def ten_and_ten(truth, seed):
    rng = np.random.default_rng(seed)
    return [rng.permutation(np.flatnonzero(truth == side))[:10] for side in (1, 0)]


def within_class_auroc(truth, scores, labels):
    groups = [rows for label in set(labels) if len(set(truth[rows := (labels == label) & ~np.isnan(truth)])) == 2]
    aurocs = [roc_auc_score(truth[rows], scores[rows]) for rows in groups]
    return np.average(aurocs, weights=[truth[rows].sum() for rows in groups])


def teaching():
    data = annotated("cub_seen")
    common = [name for name, column in data.annotations.items() if min(column.sum(), (column == 0).sum()) >= 20]
    model = hc.HypCBM(list(data.annotations), budget=5, budgets=()).fit(without_annotations(data))
    features, rows = model.backbone_.features(data), []
    for seed, name in enumerate(common):
        truth, taught, concept = data.annotations[name].to_numpy(), copy.copy(model), model.tree_.resolve(name)
        yes, no = ten_and_ten(truth, seed)
        taught.teach(concept, features[yes], features[no])
        rest = np.setdiff1d(np.flatnonzero(~np.isnan(truth)), [*yes, *no])
        rows.append([roc_auc_score(truth[rest], margins(each, features[rest], concept)) for each in (model, taught)])
    print(f"cub_seen, {len(rows)} attributes: AUROC of the phrase and after a lesson", np.mean(rows, 0).round(3))
    print(f"95% interval of the gain, over the attributes: ± {1.96 * sem(np.diff(rows)[:, 0]):.3f}")

    train, test, bank = voc()
    model, rows = hc.HypCBM(bank, budgets=()).fit(without_annotations(train)), []
    seen, unseen = model.backbone_.features(train), model.backbone_.features(test)
    for name in train.annotations.columns.difference(train.classes):
        for seed in SEEDS:
            (yes, no), taught = ten_and_ten(train.annotations[name].to_numpy(), seed), copy.copy(model)
            start = time.perf_counter()
            taught.teach("lesion type B", seen[yes], seen[no])
            seconds, truth = time.perf_counter() - start, test.annotations[name].to_numpy()
            untaught = model.bottleneck_.scorer.of_phrases(["lesion type B"]).margins(unseen)[:, 0].numpy()
            scores = untaught, margins(taught, unseen, "lesion type B")
            rows.append((name, len(yes), *(within_class_auroc(truth, each, test.labels) for each in scores), seconds))
    table = pd.DataFrame(rows, columns=["concept", "yes", "name alone", "taught", "seconds"]).groupby("concept").mean()
    print(
        "voc4, a meaningless name: within-class AUROC",
        pd.concat([table, table.agg(["mean", "sem"])]).round(3),
        sep="\n",
    )


def report(title, bank, train, test, **options):
    heads = {
        head: hc.HypCBM(bank, budgets=(), head=head).fit(without_annotations(train)) for head in ("sparse", "linked")
    }
    tables = [hc.evaluate.corrections(heads, test, **options)]
    tables.append(hc.evaluate.corrections(heads, test, policies=["ask"], propagations=["both"], wrong=0.1))
    table = pd.concat(tables).query("answers in (0, 1, 5)")
    rows = ["model", "errors", "wrong", "policy", "propagation"]
    print(
        title,
        (100 * table.pivot(index=rows, columns="answers", values=["accuracy", "fixed", "broken"])).round(1).to_string(),
        sep="\n",
    )


def answers():
    train, test, bank = voc()
    report("voc4, answered from annotations", bank, train, test, propagations=["none", "both"])
    seen = annotated("cub_seen")
    report(
        "cub_seen, answered from annotations", list(seen.annotations), *seen.split(0.4), propagations=["none", "both"]
    )
    train = birds()[0]
    species = {label.split(".")[-1]: label for label in train.classes}
    whole = seen[np.isin(seen.labels, list(species))]
    whole.labels = np.array([species[label] for label in whole.labels])
    report(
        f"{len(whole)} cub_seen photos, fitted on cub100",
        list(seen.annotations),
        train,
        whole,
        propagations=["none", "both"],
    )


def cifar():
    train, test = (hc.load_images(DATA / "cifar100" / f"train-0000{shard}-of-00005.parquet") for shard in (0, 1))
    report(
        "CIFAR-100, answered from links",
        DATA / "lfcbm" / "cifar100_bank.json",
        train,
        test[:3000],
        policies=["ask", "contrast"],
        propagations=["none", "both"],
    )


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
    for part in sys.argv[2:] or ["teaching", "answers", "cifar", "classes", "novelty"]:
        globals()[part]()
