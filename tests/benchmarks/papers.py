"""The experiments of the HypCBM and SupCBM papers, on the data beside the checkout.

python tests/benchmarks/papers.py STUDY [STUDY ...] [--develop] [--photos N]

Studies share their fits, so one call is quicker than several. With --develop, a quarter of the training photos stands
in for the test photos. "banks" gives the rows with phrases in the results guide, and the others the papers guide.
"""

import argparse
import copy
import functools
import warnings
from dataclasses import replace
from unittest.mock import patch

import looks
import numpy as np
import pandas as pd
import torch
from detectors import LESIONS
from looks import DATA, parts_of, share
from scipy.stats import sem, t

import hypcbm_nb as hc
from hypcbm_nb.baselines import LFCBM, PCBM, LinearProbe, RandomConcepts, SparsePCBM
from hypcbm_nb.concepts.senses import is_held_out, wordnet_pairs
from hypcbm_nb.evaluate.comparison import mean_nonzero, standard_methods
from hypcbm_nb.evaluate.hierarchy import cosines, matched_threshold, pooled_consistency
from hypcbm_nb.evaluate.stability import CORRUPTIONS
from hypcbm_nb.evaluate.truth import part_regions
from hypcbm_nb.lifts import grounded
from hypcbm_nb.lifts.relatives import holding_children

BUDGETS = (5, 10, 20)
# For each set, its detectors as they were before parents were moved to hold their children.
UNMOVED = {}


@functools.cache
def bank_of(name):
    if name == "leaves":
        return hc.load_concepts({kind: [text] for kind, text in (LESIONS | {"healthy": "a plain green leaf"}).items()})
    if name == "cells":
        columns = hc.load_images(DATA / "cells/labels.csv", annotations=DATA / "cells/attributes.csv").annotations
        names = [hc.Concept(each, parents=(each.partition(":")[0],) * (":" in each)) for each in columns]
        return hc.ConceptBank([*names, *(hc.Concept(p, kind="choice") for each in names for p in each.parents)])
    if name == "all-birds":
        return hc.concepts_from_attributes(DATA / "cub100_attributes.csv")
    return hc.load_concepts(DATA / {"voc4": "voc4/bank.json", "cifar100": "lfcbm/cifar100_bank.json"}[name])


@functools.cache
def fitted(name, kind=hc.HypCBM):
    """Under the elastic net at budget 5, and without the held-out WordNet pairs."""

    def noted(detectors, *others):
        UNMOVED[name] = detectors
        return holding_children(detectors, *others)

    with patch.object(grounded, "holding_children", noted):
        return kind(bank_of(name), budget=5, budgets=BUDGETS, prune=False).fit(parts_of(name)[0], hold_out_pairs=True)


@functools.cache
def pruned(model):
    """The same concepts under the heads that `prune=True` gives."""
    twin = copy.copy(model).set_params(prune=True)
    path = twin.head_fitter().path(twin.bottleneck_, twin.path_)
    twin.bottleneck_ = replace(twin.bottleneck_, head=path[twin.budget], path=path)
    return twin


def logits(model, data):
    """For each budget, from one pass over the photos."""
    scores = model.bottleneck_.scores(model.bottleneck_.stored(data))
    return {budget: head.logits(scores) for budget, head in model.path_.items()}


def mean(values, scale=100, digits=1):
    """With the half-width of its 95% interval."""
    half = t.ppf(0.975, len(values) - 1) * sem(np.asarray(values, float))
    return f"{scale * np.mean(values):.{digits}f} ± {scale * half:.{digits}f}"


def banks():
    for name in OPTIONS.sets:
        test, plain = parts_of(name)[1], fitted(name)
        for head, model in {"elastic net": plain, "pruned": pruned(plain)}.items():
            right = model.classes_[logits(model, test)[5].argmax(1)] == test.labels
            with patch.object(looks, "fitted", lambda _, model=model: model):
                print(f"{name}, {head}: {share(right)}; {looks.covering(name)}")
        print(f"{name}: {len(plain.concepts_)} phrases, {plain.bottleneck_.scorer.shown.mean():.0%} known")


def heads(title, plain, test):
    """Each budget under both heads: accuracy, log loss, and what pruning gains on the same photos."""
    targets = torch.tensor(plain.bottleneck_.targets(test.labels))
    before, after = (logits(model, test) for model in (plain, pruned(plain)))
    for budget in before:
        old, new = ((each[budget].argmax(1) == targets).float().numpy() for each in (before, after))
        losses = [f"{torch.nn.functional.cross_entropy(each[budget], targets):.2f}" for each in (before, after)]
        print(f"{title} at {budget}: {mean(old)}, pruned {mean(new)}, gain {mean(new - old)}; log loss", *losses)


def budgets():
    train, test = parts_of("cifar100")
    for kind in (hc.HypCBM, PCBM, LFCBM, RandomConcepts):
        heads(kind.__name__, fitted("cifar100", kind), test)
    print("Linear probe:", mean(LinearProbe().fit(train).predict(test) == test.labels))


def broadest():
    """The paper's norm filter: the head may not use the broadest fifth of the concepts."""
    model, test = fitted("cifar100").with_budget(10), parts_of("cifar100")[1]
    norms, scores = (
        model.bottleneck_.scorer.points.norm(dim=1),
        model.bottleneck_.scores(model.bottleneck_.stored(test)),
    )
    kept = norms >= norms.quantile(0.2) - 1e-3
    head = model.head_fitter().path(model.bottleneck_, [10], allowed=kept.expand(len(model.classes_), -1))[10]
    old, new = (model.classes_[each.logits(scores).argmax(1)] == test.labels for each in (model.head_, head))
    print(f"Without the {int((~kept).sum())} broadest concepts: {mean(new)}, a change of {mean(1.0 * new - old)}")


def few():
    (train, test), bank, rows = parts_of("cifar100"), bank_of("cifar100"), []
    test = test[:1000]
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(train))
        five = train[np.sort(np.concatenate([order[train.labels[order] == label][:5] for label in train.classes]))]
        model, flat = (kind(bank, budget=20, budgets=(), prune=False).fit(five) for kind in (hc.HypCBM, PCBM))
        # An η at even odds leaves no near misses, and only shifts the scores.
        scorer, scores = model.bottleneck_.scorer, torch.from_numpy(model.transform(test))
        strict = model.head_fitter().path(replace(scorer, eta=scorer.eta - scorer.threshold), [20])[20]
        guesses = {
            "HypCBM": model.classes_[model.head_.logits(scores).argmax(1)],
            "HypCBM, no near misses": model.classes_[strict.logits((scores - scorer.threshold).relu()).argmax(1)],
            "P-CBM": flat.predict(test),
            "Linear probe": LinearProbe().fit(five).predict(test),
        }
        rows.append({name: np.mean(guess == test.labels) for name, guess in guesses.items()})
        print(f"Draw {seed}: {model.head_.budget:.1f} weights a class, and {flat.head_.budget:.1f} in P-CBM")
    for name, column in (table := pd.DataFrame(rows)).items():
        print(f"Five a class, {name}: {mean(column)}; against P-CBM {mean(column - table['P-CBM'])}")


def hierarchy():
    model, test = fitted("cifar100"), parts_of("cifar100")[1]
    bottleneck, lift, features = model.bottleneck_, model.backbone_, model.bottleneck_.stored(test)
    pairs = [pair for pair in wordnet_pairs(model.concepts_) if is_held_out(pair[0])]
    sides = [bottleneck.columns(side) for side in zip(*pairs, strict=True)]
    seen, views = (
        bottleneck.scale.active(bottleneck.scores(features)),
        lift.held_views(features, torch.arange(len(test))),
    )
    unmoved = UNMOVED["cifar100"](views)[:, [lift.settings["phrases"].index(name) for name in model.concepts_]]
    masks = {"cones": seen, "detectors": lift.detectors(bottleneck.scorer.points)(views) > 0, "unmoved": unmoved > 0}
    others = {"unmoved, matched": unmoved} | cosines(model, features)
    masks |= {name: scores > matched_threshold(scores, seen) for name, scores in others.items()}
    draws = np.random.default_rng(0).integers(len(test), size=(50, len(test)))
    for name, mask in masks.items():
        spread = 1.96 * np.std([pooled_consistency(mask[rows], *sides)[2] for rows in draws])
        print(
            "{}: consistency {:.2f}, chance {:.2f}, kappa {:.2f}".format(name, *pooled_consistency(mask, *sides)),
            f"± {spread:.3f}; active {mask.float().mean():.1%}, as the cones in {(mask == seen).float().mean():.3%}",
        )
    print(f"{len(pairs)} pairs; commonest parents", pd.Series([parent for _, parent in pairs]).value_counts()[:2])
    print(hc.evaluate.descendant_f1(model).round(2).to_string())


def interventions():
    (train, test), model = parts_of("cifar100"), fitted("cifar100").with_budget(10)
    flat = SparsePCBM(model.bank_, budgets=(), prune=False, active=mean_nonzero(model, train[:500])).fit(train)
    for each in (model, flat):
        table = hc.evaluate.intervention_response(each, test, [np.inf])
        print(type(each).__name__, table[["strategy", "propagation", "fixed", "fixed_se", "errors"]].round(3), sep="\n")


def corruptions():
    """Each corruption gets ten images of its own."""
    test, (model, flat) = parts_of("cifar100")[1], (fitted("cifar100", k).with_budget(10) for k in (hc.HypCBM, PCBM))
    tables = [
        hc.evaluate.robustness(model, test[10 * n : 10 * n + 10], flat, [name], (1, 3, 5), size=224)
        for n, name in enumerate(CORRUPTIONS)
    ]
    for severity, rows in pd.concat(tables).groupby("severity"):
        ours, theirs = (rows[rows.method == name].reset_index() for name in ("HypCBM", "PCBM"))
        for measure, form in {"jaccard": (1, 2), "accuracy": (100, 0)}.items():
            figures = [mean(each, *form) for each in (ours[measure], theirs[measure], ours[measure] - theirs[measure])]
            print("Severity {}, {}: HypCBM {}, P-CBM {}, lead {}".format(severity, measure, *figures))


@functools.cache
def on_birds(name):
    if name == "HypCBM":
        return fitted("all-birds").with_budget(10)
    methods = standard_methods(bank_of("all-birds"), parts=bank_of("all-birds"))
    methods["SupCBM, on patches"] = copy.copy(methods["SupCBM"]).set_params(patches=True)
    return methods[name].fit(parts_of("all-birds")[0])


def birds():
    test = parts_of("all-birds")[1]
    variants = [f"SupCBM, {name}" for name in ("learned head", "random matrix", "random pooling", "shuffled links")]
    for name in (
        "Linear probe",
        "SupCBM",
        *variants,
        "HypCBM",
        "P-CBM",
        "LF-CBM",
        "LaBo",
        "Yan et al.",
        "Random concepts",
    ):
        model = on_birds(name)
        area, errors = hc.evaluate.concept_removal(model, test).auc[0], hc.evaluate.errors_fixed(model, test).iloc[0]
        right = np.arange(len(test)) >= errors.errors
        print(f"{name}: {mean(right)}; removal {area:.2f}; fixed {errors.fixed} of {errors.errors}")


# HypCBM is first, since its embedding of a picture serves the others too.
LEAKY = ("HypCBM", "SupCBM", "SupCBM, random pooling", "LaBo")


def locality():
    """Only the test photos have part points, so this has no --develop."""
    some = parts_of("all-birds")[1][::40]
    regions = part_regions(some, DATA / "cub100_parts.csv")
    for name in LEAKY:
        table = hc.evaluate.concept_locality(on_birds(name), some, regions)
        moves = table.pivot(index="part", columns="blanked", values="relative")
        figures = [mean(each, 1, 3) for each in (moves.other, moves.own, moves.own - moves.other)]
        print("{}: another part {}, its own {}, difference {}".format(name, *figures), f"over {len(moves)} parts")


def perturbation():
    for name in LEAKY:
        (row,) = hc.evaluate.concept_perturbation(
            on_birds(name), parts_of("all-birds")[1][::250], [(2, 1)], 5
        ).itertuples()
        print(f"{name}: {row.relative:.2f} ± {t.ppf(0.975, row.images - 1) * row.relative_se:.2f}, raw {row.l2:.2f}")


STUDIES = {
    each.__name__: each
    for each in (banks, budgets, broadest, few, hierarchy, interventions, corruptions, birds, locality, perturbation)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=list(STUDIES))
    parser.add_argument("--sets", nargs="+", default=["leaves", "cells", "voc4", "all-birds", "cifar100"])
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--photos", type=int, default=40)
    looks.OPTIONS = OPTIONS = parser.parse_args()
    warnings.simplefilter("ignore", hc.HypCBMWarning)
    for study in OPTIONS.studies:
        STUDIES[study]()
