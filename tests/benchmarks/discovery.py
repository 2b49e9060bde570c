"""Discovered banks and the audit, on the data beside the checkout.

python tests/benchmarks/discovery.py [accuracy] [audit] [senses] [time]

`time` embeds the vocabulary into an empty cache, and wants a quiet machine.
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ImageDraw, ImageOps

import hypcbm_nb as hc
from hypcbm_nb.common.names import name_key
from hypcbm_nb.concepts.senses import choose_senses
from hypcbm_nb.concepts.wordnet import wordnet
from hypcbm_nb.models.discovery import pictured_senses

DATA = Path(__file__).parents[3] / "shared" / "data"
CUB_PARTS = {"plumage": "primary", "head": "crown", "wings": "wing", "tail": "upper_tail"}
CUB_COLOURS = {"brown": ["brown", "buff", "rufous"], "green": ["green", "olive"], "red": ["red", "rufous"]}


def birds(count=20):
    parts = [hc.load_images(DATA / "cub100" / split) for split in ("train", "test")]
    return [part[np.isin(part.labels, parts[0].classes[:count])] for part in parts]


def voc(**options):
    return hc.load_images(DATA / "voc4/labels.csv", **options).split()


def reasons(model, data):
    """Each image's three largest positive contributions from concepts that are seen."""
    sizes = model.transform(data) * model.coef_[np.searchsorted(model.classes_, model.predict(data))]
    return [[model.concepts_[column] for column in np.argsort(-row)[:3] if row[column] > 0] for row in sizes]


def colours_right(found, labels):
    """The share of colour reasons that CUB's labellers saw in 30% of the species' photos, and that for any species."""
    table, own, chance = pd.read_csv(DATA / "cub100_attributes.csv", index_col=0).rename(index=name_key), [], []
    for names, label in zip(found, labels, strict=True):
        for colour, _, part in (name.partition(" ") for name in names):
            columns = [f"has_{CUB_PARTS.get(part, part)}_color::{word}" for word in CUB_COLOURS.get(colour, [colour])]
            if columns[0] in table:
                own.append((seen := table[columns].sum(axis=1) >= 30)[name_key(label)])
                chance.append(seen.mean())
    return f"colours right {np.mean(own):.2f} of {len(own)} (chance {np.mean(chance):.2f})"


def accuracy():
    for name, (train, test) in {"birds": birds(), "voc4": voc(), "sample": hc.load_images("sample").split()}.items():
        model = hc.HypCBM(budgets=(), looks=False).fit(train)
        found, codes = reasons(model, test), {label: f"c{n}" for n, label in enumerate(train.classes[::-1])}
        renamed = hc.HypCBM(budgets=(), looks=False).fit(train, [codes[label] for label in train.labels])
        print(
            f"{name}: {len(model.concepts_)} concepts, accuracy {model.score(test):.3f}, "
            f"probe {hc.baselines.LinearProbe().fit(train).score(test):.3f}, "
            f"with a reason {np.mean(list(map(bool, found))):.3f}; renamed: "
            f"same concepts {renamed.concepts_ == model.concepts_}, "
            f"accuracy {renamed.score(test, [codes[label] for label in test.labels]):.3f}"
        )
        if name == "birds":
            print(colours_right(found, test.labels))
        if name == "voc4":
            annotated = voc(annotations=DATA / "voc4/concepts.csv")[1]
            named = set(annotated.annotations) & set(model.concepts_)
            print(hc.evaluate.concept_truth(model, annotated).to_string() if named else "No concept is annotated.")


def stamped(image):
    ImageDraw.Draw(image, "RGBA").text(
        (image.width - 90, image.height - 30), "© 2007", (255, 255, 255, 160), font_size=22
    )
    return image


def audit():
    train, test = voc()
    bank = hc.load_concepts(DATA / "voc4/bank.json")
    false = {"giraffe": "car", "snowman": "bus", "wings": "train", "steering wheel": "cat", "purple fur": "cat"}
    for name, linked in (("linked", false), ("unlinked", dict.fromkeys(false, ()))):
        planted = bank
        for phrase, label in linked.items():
            planted = planted.add(phrase, label)
        table = hc.HypCBM(planted, budgets=()).fit(train).audit(test, probes=0).set_index("concept")
        table = table.problem.mask(table.finding.str.match("It is seen in (none|only)") & (table.problem == ""), "idle")
        print(name, table[list(false)].to_dict(), "of the bank's own:", table[bank.names][lambda p: p != ""].to_dict())
    few = train[np.concatenate([np.flatnonzero(train.labels == label)[:15] for label in train.classes])]
    marks = {"clean": lambda image: image, "border": lambda image: ImageOps.expand(image, 8, "red"), "stamp": stamped}
    for name, mark in marks.items():
        photos = [
            mark(image) if few.labels[row] == "bus" and row % 4 else few.refs[row] for row, image in enumerate(few)
        ]
        data = few if name == "clean" else hc.load_images(photos, few.labels)
        table = hc.HypCBM(bank, budgets=()).fit(data).audit(data, probes=0)
        print(name, table[["concept", "class", "problem"]][:3].to_numpy().tolist(), table.finding[0])


def senses():
    data = hc.load_images(DATA / "cifar100/train-00000-of-00005.parquet")[:2000]
    before, after = choose_senses(data.classes), choose_senses(data.classes, seen := pictured_senses(data, data.labels))
    for label in seen:
        print(label, *(wordnet().synsets[chosen[label]].gloss[:60] for chosen in (before, after)), sep=" | ")


def timing():
    (train, test), backbone = birds(12), hc.load_backbone("siglip2")
    data = hc.ImageSet([*train.refs, *test.refs[::2]], np.r_[train.labels, test.labels[::2]])
    features = backbone.features(data)
    with tempfile.TemporaryDirectory() as os.environ["HYPCBM_CACHE"]:
        for run in ("first", "again"):
            wall, cpu = time.perf_counter(), time.process_time()
            hc.discover_concepts(features, data.labels, backbone=backbone)
            print(f"{run}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} core-seconds")


if __name__ == "__main__":
    warnings.simplefilter("ignore", hc.HypCBMWarning)
    for name in sys.argv[1:] or ["accuracy", "audit"]:
        {"accuracy": accuracy, "audit": audit, "senses": senses, "time": timing}[name]()
