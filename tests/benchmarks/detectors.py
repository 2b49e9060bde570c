"""Phrases, lessons, attributes and answers, on the data beside the checkout.

python tests/benchmarks/detectors.py STUDY [STUDY ...] [--develop] [--set NAME=VALUE ...]

With --develop, parts of the training photos stand in for the test photos. --set changes a constant of DetectorRecipe.
"""

import argparse
import copy
import functools
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from looks import covered, top_reasons
from PIL import Image
from scipy.ndimage import distance_transform_edt, find_objects, label
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import hypcbm_nb as hc
from hypcbm_nb.detect.recipe import DetectorRecipe
from hypcbm_nb.evaluate.truth import part_regions, within_class_auroc
from hypcbm_nb.lifts import grounded

DATA = Path(__file__).parents[3] / "shared" / "data"
SHEETS = {"cells": "attributes.csv", "voc4": "concepts.csv", "cub_seen": "concepts.csv"}
# Model-labelled.
LESIONS = {
    "rust": "orange powdery spots",
    "leaf miner": "a brown papery blotch",
    "phoma": "a dark patch at the leaf's edge",
    "cercospora": "a round spot with a pale centre",
}


@functools.cache
def parts_of(name):
    if name == "cifar100":
        files = {"train-00000-of-00005": 5000, "test-00000-of-00001": 2000}
        train, test = (hc.load_images(DATA / f"cifar100/{f}.parquet", label="fine_label")[:n] for f, n in files.items())
    elif name == "birds":
        data = hc.load_images(DATA / "cub100")
        train, test = data[np.isin(data.labels, data.classes[:20])].split()
    else:
        sheet = DATA / name / SHEETS[name] if name in SHEETS else None
        data = hc.load_images(DATA / name / "labels.csv", annotations=sheet)
        if name == "cub_seen":
            return data, data[::2] if OPTIONS.develop else data
        train, test = data.split()
    return train.split(test_size=0.2 if name == "cifar100" else 0.4) if OPTIONS.develop else (train, test)


def plain(data):
    return replace(data, annotations=None)


def fit(bank, train, **options):
    return hc.HypCBM(bank, **{"budget": 5, "budgets": ()} | options).fit(train)


def show(title, **figures):
    print(
        f"{title}:", ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in figures.items()), flush=True
    )


def margins(model, features, concept):
    return model.bottleneck_.scorer.take([model.bottleneck_.column(concept)]).margins(features)[:, 0].numpy()


def ten_and_ten(truth, seed, count=10):
    random = np.random.default_rng(seed)
    return [random.permutation(np.flatnonzero(truth == side))[:count] for side in (1, 0)]


def active_factor(model, test):
    """How the number of activations above zero changes with a tenth less and more of η."""
    scorer = model.bottleneck_.scorer
    depths = scorer.margins(model.bottleneck_.stored(test))
    less, now, more = (float((depths + step * scorer.eta > 0).float().mean()) for step in (-0.1, 0, 0.1))
    return {"active": now, "with_a_tenth_less_η": less, "with_a_tenth_more": more}


def voc():
    (train, test), bank = parts_of("voc4"), DATA / "voc4/bank.json"
    for title, data in {"VOC, phrases": plain(train), "VOC, annotated": train}.items():
        model = fit(bank, data, budget=10)
        table = hc.evaluate.concept_truth(model, test)
        within = table[~table.concept.isin(test.classes)].within_class_auroc.mean()
        pooled = {k: table.attrs["overall"][k] for k in ("precision", "recall", "calibration_error", "true_reasons")}
        hits = hc.evaluate.pointing(model, test, DATA / "voc4/boxes.csv").query("chance < 0.25")
        show(title, within_class=within, **pooled, pointing=hits.hit.mean(), accuracy=model.score(test))


def cifar():
    train, test = parts_of("cifar100")
    model = hc.HypCBM(DATA / "lfcbm/cifar100_bank.json", budget=5, budgets=()).fit(train, hold_out_pairs=True)
    row = hc.evaluate.consistency(model, test).iloc[0]
    unknown, f1 = 1 - model.bottleneck_.scorer.shown.mean(), hc.evaluate.descendant_f1(model).f1[0]
    show("CIFAR-100", accuracy=model.score(test), κ=row.kappa, seen=row.active, F1=f1, unknown=unknown)
    show("CIFAR-100", **active_factor(model, test))
    answered("CIFAR-100, from links", model, test)


def answered(title, model, test):
    table = hc.evaluate.corrections(model, test, policies=["ask"], propagations=["none", "both"])
    for way, rows in table.groupby("propagation"):
        first, last = rows.iloc[0], rows.iloc[-1]
        figures = {"before": first.accuracy, "after": last.accuracy, "fixed": last.fixed, "broken": last.broken}
        show(f"Five answers, {title}, propagation {way}, {first.errors} errors", **figures)


def cells():
    train, test = parts_of("cells")
    names = [hc.Concept(name, parents=(name.partition(":")[0],) * (":" in name)) for name in train.annotations]
    bank = hc.ConceptBank([*names, *(hc.Concept(p, kind="choice") for each in names for p in each.parents)])
    some = train.annotations.copy()
    some.iloc[np.random.default_rng(0).permutation(len(some))[50:]] = np.nan
    for title, model in {
        "all annotations, with looks": lambda: fit(None, train),
        "all annotations alone": lambda: fit(bank, train),
        "50 annotated cells": lambda: fit(bank, replace(train, annotations=some)),
        "names alone": lambda: fit(bank, plain(train)),
    }.items():
        table = hc.evaluate.concept_truth(model := model(), test)
        overall, attributes = table.attrs["overall"], pd.DataFrame(table.attrs["attributes"]).T
        figures = {name: overall[name] for name in ("auroc", "within_class_auroc", "calibration_error")}
        figures |= {"attributes_right": attributes.accuracy.mean(), "commonest": attributes.commonest.mean()}
        show(f"Cells, {title}", **figures, accuracy=model.score(test), usable=model.bottleneck_.scorer.shown.mean())
        answered(f"cells, {title}", model, test)


def birds():
    """No annotation enters the fit, so the same photos serve to fit and to measure."""
    data, judged = parts_of("cub_seen")
    common = [name for name, column in data.annotations.items() if min(column.sum(), (column == 0).sum()) >= 20]
    model = fit(list(data.annotations), plain(data))
    table = hc.evaluate.concept_truth(model, judged).set_index("concept").loc[common]
    usable = model.bottleneck_.scorer.shown[model.bottleneck_.columns(common)].numpy() > 0
    figures = table[["auroc", "within_class_auroc", "precision", "recall"]].mean()
    show("Birds, from names", **figures, usable=usable.mean(), auroc_of_those=table.auroc[usable].mean())
    features, found = model.bottleneck_.features(data), []
    for seed, name in list(enumerate(common))[:: 3 if OPTIONS.develop else 1]:
        truth, taught = data.annotations[name].to_numpy(), copy.copy(model)
        yes, no = ten_and_ten(truth, seed)
        taught.teach(name, features[yes], features[no])
        rest = np.setdiff1d(np.flatnonzero(~np.isnan(truth)), [*yes, *no])
        found.append([roc_auc_score(truth[rest], margins(each, features[rest], name)) for each in (model, taught)])
    show(f"Birds, {len(found)} attributes", phrase=np.mean(found, 0)[0], ten_and_ten=np.mean(found, 0)[1])


def bird_answers():
    train, seen = parts_of("birds")[0], parts_of("cub_seen")[0]
    species = {name.split(".")[-1]: name for name in train.classes}
    whole = seen[np.isin(seen.labels, list(species))]
    whole.labels = np.array([species[name] for name in whole.labels])
    usual = pd.read_csv(DATA / "cub100_attributes.csv", index_col=0)
    usual = usual.set_axis([name.split(".")[-1] for name in usual.index]).loc[list(species)]
    bank = hc.ConceptBank(seen.annotations.columns)
    linked = bank.with_links(usual[bank.names].to_numpy().T >= 50, list(species.values()))
    answered("20 species, names alone", fit(bank, train, budget=10), whole)
    answered("20 species, with CUB's class links", fit(linked, train, budget=10), whole)
    few, rest = seen.split(0.4)
    answered("48 species of 3 photos, names alone", fit(bank, plain(few), budget=10), rest)
    answered("48 species of 3 photos, annotated", fit(bank, few, budget=10), rest)


@functools.cache
def lesions(name):
    return np.asarray(Image.open(DATA / "leaves/masks" / f"{Path(name).stem}.png")) == 255


def boxes_of(data, rows, count):
    """Each photo with the box around its largest lesion."""
    found = []
    for name in (data.names[row] for row in rows if lesions(data.names[row]).any()):
        spots, _ = label(lesions(name))
        down, across = find_objects(spots)[np.bincount(spots.ravel())[1:].argmax()]
        found.append((name, (across.start, down.start, across.stop, down.stop)))
    return found[:count]


def leaves():
    train, test = parts_of("leaves")
    start = fit({name: [phrase] for name, phrase in (LESIONS | {"healthy": "a plain green leaf"}).items()}, train)
    rows = []
    for seed in range(5):
        model, order, hits = copy.copy(start), np.random.default_rng(seed).permutation(len(train)), []
        for name, phrase in LESIONS.items():
            own = train.labels[order] == name
            model.teach(phrase, boxes_of(train, order[own], 6), boxes_of(train, order[~own], 6))
        for name, kind in zip(test.names, test.labels, strict=True):
            if kind in LESIONS and lesions(name).any():
                x, y = model.locate(name, LESIONS[kind]).peak
                hits.append(distance_transform_edt(~lesions(name))[y, x] <= 12)
        # Any lesion, against boxes of the same places on healthy leaves.
        yes, healthy = boxes_of(train, order, 6), [train.names[row] for row in order if train.labels[row] == "healthy"]
        other = copy.copy(start)
        other.teach("lesion", yes, [(name, box) for name, (_, box) in zip(healthy, yes, strict=False)])
        shares = [(other.locate(name, "lesion").share, lesions(name).mean()) for name in test.names]
        rows.append({"accuracy": model.score(test), "on_a_lesion": np.mean(hits), "spearman": spearmanr(shares)[0]})
    show("Leaves, five phrases", accuracy=start.score(test), usable=start.bottleneck_.scorer.shown.mean())
    for name, figures in pd.DataFrame(rows).agg(["mean", "min", "max"]).iterrows():
        show(f"Leaves, six and six boxes, {name} of five draws", **figures)


def harm():
    """What 20 random true lessons cost, each alone."""
    for name, bank in (("leaves", None), ("cells", None), ("voc4", DATA / "voc4/bank.json")):
        train, test = parts_of(name)
        model, changes = fit(bank, plain(train)), []
        seen, unseen = model.bottleneck_.stored(train), model.bottleneck_.features(test)
        for seed in range(20):
            random, taught = np.random.default_rng(seed), copy.copy(model)
            if name == "leaves":
                kind, order = random.choice(list(LESIONS)), random.permutation(len(train))
                own = train.labels[order] == kind
                taught.teach(LESIONS[kind], boxes_of(train, order[own], 6), boxes_of(train, order[~own], 6))
            else:
                column = random.choice(train.annotations.columns)
                taught.teach(column, *(seen[rows] for rows in ten_and_ten(train.annotations[column].to_numpy(), seed)))
            changes.append(taught.score(unseen, test.labels) - model.score(unseen, test.labels))
        show(f"Lessons on {name}", worst=min(changes), mean=np.mean(changes), best=max(changes))


def nameless():
    train, test = parts_of("voc4")
    model, rows = fit(DATA / "voc4/bank.json", plain(train)), []
    seen, unseen = model.bottleneck_.features(train), model.bottleneck_.features(test)
    for seed, name in enumerate(train.annotations.columns.difference(train.classes)):
        (yes, no), taught = ten_and_ten(train.annotations[name].to_numpy(), seed), copy.copy(model)
        if len(yes):
            taught.teach("lesion type B", seen[yes], seen[no])
            known = test.annotations[name].notna().to_numpy()
            scores = margins(taught, unseen[known], "lesion type B")
            rows.append(within_class_auroc(test.annotations[name].to_numpy()[known], scores, test.labels[known]))
    show("VOC's objects under a meaningless name", within_class=np.nanmean(rows))


def locality():
    """Only the test photos have part points, so this has no --develop."""
    train, test = parts_of("birds")
    bank, some = hc.concepts_from_attributes(DATA / "cub100_attributes.csv"), test[::8]
    points = pd.read_csv(DATA / "cub100_parts.csv").replace({"part": {"beak": "bill"}})
    regions = part_regions(some, points)
    models = {"SupCBM": hc.SupCBM(bank, allow_ties=True), "HypCBM": hc.HypCBM(bank, budgets=())}
    models["SupCBM on patches"] = hc.SupCBM(bank, allow_ties=True, patches=True)
    for name, model in models.items():
        moves = hc.evaluate.concept_locality(model.fit(train), some, regions).groupby("blanked").relative.mean()
        show(f"Locality, {name}", **moves, accuracy=model.score(test))


def covering():
    """As for looks: the top seen reason's hottest fifth is filled, and as much elsewhere for the control."""
    train, test = parts_of("voc4")
    model, out = fit(DATA / "voc4/bank.json", plain(train)), []
    for image, name in zip(some := test[::8], top_reasons(model, some), strict=True):
        if name is None:
            out.append([False, False])
            continue
        hottest = (heat := model.locate(image, name).heat) > np.quantile(heat, 0.8)
        moved = np.where(hottest, -1, np.roll(heat, (image.height // 2, image.width // 2), (0, 1)))
        pictures = [covered(image, mask) for mask in (hottest, moved > np.quantile(moved, 0.8))]
        out.append(model.concept_proba(pictures)[:, model.bottleneck_.column(name)] < 0.5)
    show(f"Covering VOC's phrases, {len(out)} photos", put_out=np.mean(out, 0)[0], control=np.mean(out, 0)[1])


def eta():
    for name, bank in (("leaves", None), ("cells", None), ("voc4", None), ("voc4", DATA / "voc4/bank.json")):
        train, test = parts_of(name)
        show(f"{name}, {'phrases' if bank else 'looks'}", **active_factor(fit(bank, plain(train)), test))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "studies",
        nargs="+",
        choices=[
            "voc",
            "cifar",
            "cells",
            "birds",
            "bird_answers",
            "leaves",
            "harm",
            "nameless",
            "locality",
            "covering",
            "eta",
        ],
    )
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--set", nargs="+", default=[])
    OPTIONS = parser.parse_args()
    changes = {name: type(getattr(DetectorRecipe, name))(value) for name, value in (s.split("=") for s in OPTIONS.set)}
    grounded.DetectorRecipe = functools.partial(DetectorRecipe, **changes)
    warnings.simplefilter("ignore", hc.HypCBMWarning)
    for study in OPTIONS.studies:
        globals()[study]()
