"""The figures of "True of the picture" in the results guide.

python tests/benchmarks/truth.py DATA [voc] [birds] [parts] [cifar] [--no-labels]

DATA holds voc4/, cub_seen/, cub100/, cub100_parts.csv, cub100_attributes.csv, cifar100/ and lfcbm/cifar100_bank.json.
--no-labels leaves out the label-trained lift, which embeds every image again with DINOv2.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import hypcbm_nb as hc


def methods(bank, labels):
    models = {"default": hc.HypCBM(bank, budgets=()), "plain cosines": hc.baselines.PCBM(bank, budgets=())}
    return models | ({"label-trained": hc.HypCBM(bank, "dinov2-small", budgets=())} if labels else {})


def truth_of_objects(model, test):
    table = hc.evaluate.concept_truth(model, test)
    objects = table[~table.concept.isin(test.classes)].set_index("concept").within_class_auroc
    own = {"within_class_auroc": objects.mean(), "person": objects["person"], "accuracy": model.score(test)}
    return table.attrs["overall"] | own


def half_interval(model, test):
    """Of 95%, by bootstrap over the photos."""
    draws = np.random.default_rng(0).integers(len(test), size=(100, len(test)))
    return 1.96 * pd.DataFrame([truth_of_objects(model, test[rows]) for rows in draws]).std()


def voc(root, labels):
    folder = root / "voc4"
    train, test = hc.load_images(folder / "labels.csv", annotations=folder / "concepts.csv").split()
    plain, bank = replace(train, annotations=None), hc.load_concepts(folder / "bank.json")
    models = {name: model.fit(plain) for name, model in methods(bank, labels).items()}
    models["annotated"] = hc.HypCBM(bank, budgets=()).fit(train)
    boxes = pd.read_csv(folder / "boxes.csv")
    rows = {"probe": {"accuracy": hc.baselines.LinearProbe().fit(plain).score(test)}}
    for name, model in models.items():
        rows[name], rows[f"{name} ±"] = truth_of_objects(model, test), half_interval(model, test).to_dict()
        if name in ("default", "annotated"):
            hits = hc.evaluate.pointing(model, test, boxes)
            for size, part in hits.groupby(np.where(hits.chance < 0.25, "small", "large")):
                rows[name] |= {f"pointing, {size}": part.hit.mean(), f"chance, {size}": part.chance.mean()}
                rows[f"{name} ±"][f"pointing, {size}"] = 1.96 * part.hit.sem()
    shuffled = hc.HypCBM(bank.shuffled(), budgets=()).fit(plain)
    print(
        "Shuffled links change no score:", np.array_equal(shuffled.transform(test), models["default"].transform(test))
    )
    return pd.DataFrame(rows)


def birds(root, labels):
    """Nothing is fitted to the annotations, so the same photos serve to fit and to measure."""
    data = hc.load_images(root / "cub_seen/labels.csv", annotations=root / "cub_seen/concepts.csv")
    bank, rows = hc.ConceptBank(data.annotations.columns), {}
    # The label-trained lift needs links: an attribute goes with the species in which CUB's table mostly has it.
    usual = pd.read_csv(root / "cub100_attributes.csv", index_col=0).reindex(data.classes).dropna()
    for name, model in methods(
        bank.with_links(usual[bank.names].to_numpy().T >= 50, list(usual.index)), labels
    ).items():
        table = hc.evaluate.concept_truth(model.fit(replace(data, annotations=None)), data)
        common = table[table.positives >= 20][["auroc", "within_class_auroc", "precision", "recall"]]
        rows[name], rows[f"{name} ±"] = common.mean(), 1.96 * common.sem()
    return pd.DataFrame(rows)


def parts(root, labels):
    test, points = hc.load_images(root / "cub100/test"), pd.read_csv(root / "cub100_parts.csv")
    points["part"] = "bird " + points.part.str.replace("left |right ", "", regex=True)
    hits = hc.evaluate.pointing(hc.HypCBM(["bird", "water"], budgets=()).fit(test[::25]), test, points)
    unseen = hits[~hits.image.isin(test.names[:750:3])]
    print(f"95% interval over the crops: ± {1.96 * hits.groupby('image').hit.mean().sem():.3f}")
    print(f"All: {hits.hit.mean():.3f}, chance {hits.chance.mean():.3f}. Unseen crops: {unseen.hit.mean():.3f}")
    return hits.groupby("concept").hit.mean()


def cifar(root, labels):
    train, test = (hc.load_images(root / f"cifar100/train-0000{shard}-of-00005.parquet") for shard in (0, 1))
    test, bank = test[:3000], hc.load_concepts(root / "lfcbm/cifar100_bank.json")
    rows = {"probe": {"accuracy at 20": hc.baselines.LinearProbe().fit(train).score(test)}}
    for name, model in methods(bank, labels).items():
        model.set_params(budgets=(5, 20)).fit(train, hold_out_pairs=True)
        rows[name] = {f"accuracy at {budget}": model.with_budget(budget).score(test) for budget in (5, 10, 20)}
        rows[name] |= (
            hc.evaluate.consistency(model, test).iloc[0][["active", "consistency", "chance", "kappa"]].to_dict()
        )
        if isinstance(model, hc.HypCBM):
            rows[name]["descendant F1"] = hc.evaluate.descendant_f1(model).f1[0]
    return pd.DataFrame(rows)


if __name__ == "__main__":
    chosen = [each for each in (voc, birds, parts, cifar) if each.__name__ in sys.argv[2:]]
    for study in chosen or (voc, birds, parts, cifar):
        print(study.__name__, study(Path(sys.argv[1]), "--no-labels" not in sys.argv).round(3).to_string(), sep="\n")
