"""The figures on what phrases cannot say, under "Phrases" in the results guide.

python tests/benchmarks/distrust.py VOC4

VOC4 holds labels.csv, concepts.csv and boxes.csv. The tissue section comes with scikit-image.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import skimage
from PIL import ImageDraw
from sklearn.metrics import roc_auc_score

import hypcbm_nb as hc

PHRASES = ["person", "no person", "without people", "one person", "two people", "three people"]
PHRASES += ["a person on the left", "a person on the right", "a dog"]


def report(name, truth, likely):
    """The AUROC with a bootstrap interval, and how often the concept is said where it is true and where it is not."""
    truth, likely, random = np.asarray(truth, bool), np.asarray(likely), np.random.default_rng(0)
    draws = (random.integers(len(truth), size=len(truth)) for _ in range(200))
    low, high = np.quantile([roc_auc_score(truth[rows], likely[rows]) for rows in draws], [0.025, 0.975])
    said = f"{(likely[truth] > 0.5).mean():.0%} of {truth.sum()}, {(likely[~truth] > 0.5).mean():.0%} of {sum(~truth)}"
    print(f"{name:<48} AUROC {roc_auc_score(truth, likely):.2f} ({low:.2f} to {high:.2f}); said of {said}")


def written_on(image, words):
    draw, (width, height) = ImageDraw.Draw(image := image.copy()), image.size
    draw.rectangle((0, 0.85 * height, width, height), "white")
    draw.text((width / 2, 0.925 * height), words, "black", anchor="mm", font_size=0.12 * height)
    return image


def photos(folder):
    """No annotation is used in the fit, so all the photos serve to measure."""
    data = hc.load_images(folder / "labels.csv", annotations=folder / "concepts.csv")
    train = hc.load_images(folder / "labels.csv").split()[0]
    model = hc.HypCBM(hc.load_concepts(folder / "bank.json", PHRASES), budgets=()).fit(train)
    likely = pd.DataFrame(model.concept_proba(data), columns=model.concepts_)
    there = data.annotations.person.dropna()
    report("person: someone against no one", there, likely.person[there.index])
    for phrase in ("no person", "without people"):
        report(f"{phrase}: no one against someone", 1 - there, likely[phrase][there.index])

    rows = {Path(name).name: row for row, name in enumerate(data.names)}
    boxes = pd.read_csv(folder / "boxes.csv").query("concept == 'person'")
    boxes["row"] = [rows[Path(path).name] for path in boxes.path]
    counts = boxes.row.value_counts()
    for phrase, count, other in [("one person", 1, 2), ("two people", 2, 1), ("two people", 2, 3)]:
        some = counts[counts.isin([count, other])]
        report(f"{phrase}: {count} against {other}", some == count, likely[phrase][some.index])

    alone = boxes[boxes.row.map(counts) == 1].set_index("row")
    across = (alone.x0 + alone.x1) / 2 / [data[row].width for row in alone.index]
    left = across[abs(across - 0.5) > 0.1] < 0.5
    report("a person on the left: left against right", left, likely["a person on the left"][left.index])
    report("a person on the right: right against left", ~left, likely["a person on the right"][left.index])

    cats = list(data[(data.labels == "cat") & (data.annotations.dog == 0).to_numpy()][:20])
    for words in ("", "LOT 7", "DOG"):
        dog = model.concept_proba([written_on(cat, words) if words else cat for cat in cats])
        print(f"'a dog' is said of {(dog[:, model.concepts_.index('a dog')] > 0.5).sum()} of 20 cats marked {words!r}")


def tissue():
    """Tiles of one stained section. The truth is the stain's density, by colour deconvolution."""
    section = skimage.data.immunohistochemistry()
    tiles = section.reshape(8, 64, 8, 64, 3).swapaxes(1, 2).reshape(-1, 64, 64, 3)
    density = skimage.color.rgb2hed(tiles)[..., 2].mean((1, 2))
    stained, images = density > np.median(density), hc.load_images(list(tiles))
    phrases = ["DAB-positive cells", "brown stain"]
    # The labels only give the head something to fit.
    model = hc.HypCBM(phrases, budgets=()).fit(images, np.arange(64) % 2)
    random = np.random.default_rng(0)
    yes, no = (random.permutation(np.flatnonzero(side))[:5] for side in (stained, ~stained))
    rest = np.setdiff1d(np.arange(64), [*yes, *no])
    for phrase in phrases:
        report(phrase, stained[rest], model.concept_proba(images[rest])[:, model.concepts_.index(phrase)])
    model.teach(phrases[0], images[yes], images[no])
    report("after five yes and five no", stained[rest], model.concept_proba(images[rest])[:, 0])


if __name__ == "__main__":
    photos(Path(sys.argv[1]))
    tissue()
