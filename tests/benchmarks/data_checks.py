"""check_data and the audit, against faults that were planted in the data beside the checkout.

python tests/benchmarks/data_checks.py MEASURE[,MEASURE] [SET ...] [--develop] [--photos N] [--out FOLDER]

The measures are labels, clean, copies, strays, cue and time. The sets are leaves, cells, voc4, birds (20 species) and
other-birds (20 more). --develop takes the seeds on which the constants were chosen. labels needs cleanlab, which is
no dependency: pip install --no-deps --target FOLDER cleanlab termcolor, and put FOLDER on PYTHONPATH.
"""

import argparse
import functools
import io
import itertools
import time
from pathlib import Path

import numpy as np
from PIL import ImageDraw, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import hypcbm_nb as hc
from hypcbm_nb.checks.copies import Copies
from hypcbm_nb.checks.data import run_checks
from hypcbm_nb.checks.strays import Strays
from hypcbm_nb.checks.survey import Survey, whole_vectors
from hypcbm_nb.checks.wrong_labels import WrongLabels
from hypcbm_nb.data.images import ImageRef

DATA = Path(__file__).parents[3] / "shared" / "data"
SPECIES = {"birds": slice(20), "other-birds": slice(40, 60), "all-birds": slice(None)}


@functools.cache
def photos_of(name):
    if name not in SPECIES:
        return hc.load_images(DATA / name / "labels.csv")
    data = hc.load_images(DATA / "cub100")
    return data[np.isin(data.labels, data.classes[SPECIES[name]])]


def generator(number=0):
    return np.random.default_rng(number + 100 * OPTIONS.develop)


def vectors_of(data):
    backbone = hc.HypCBM().backbone_for(data)
    return whole_vectors(backbone, backbone.stored(data))


def flagged(table, *problems):
    return {row for rows in table.images[table.problem.isin(problems)] for row in rows}


def scores(found, truth):
    hits = len(found & truth)
    return hits / len(truth), hits / max(1, len(found)), 2 * hits / (len(found) + len(truth))


def labels(name):
    """Ten draws. cleanlab gets the same vectors, with logistic regressions of four strengths; its best is shown."""
    from cleanlab.filter import find_label_issues

    data, results, right = photos_of(name), {}, []
    vectors, (classes, truth) = vectors_of(data), np.unique(data.labels, return_inverse=True)
    for random in map(generator, range(10)):
        moved, given = random.choice(len(data), round(0.05 * len(data)), replace=False), truth.copy()
        given[moved] = (truth[moved] + random.integers(1, len(classes), len(moved))) % len(classes)
        table = run_checks(Survey(vectors, given, range(len(classes)), data, quick=True), [Strays(), WrongLabels()])
        results.setdefault("ours", []).append(scores(flagged(table, "wrong label"), set(moved)))
        right += [row.likely == truth[row.images[0]] for row in table.itertuples() if row.images[0] in moved]
        for strength in (0.1, 1, 10, 100):
            peer, folds = LogisticRegression(C=strength, max_iter=500), StratifiedKFold(5, shuffle=True, random_state=0)
            probabilities = cross_val_predict(peer, vectors, given, cv=folds, method="predict_proba")
            found = set(np.flatnonzero(find_label_issues(given, probabilities, n_jobs=1)))
            results.setdefault(f"cleanlab, C={strength}", []).append(scores(found, set(moved)))
    best = max(list(results)[1:], key=lambda key: np.mean(results[key], 0)[2])
    lines = [
        "{}: recall {:.3f}, precision {:.3f}, F1 {:.3f}".format(k, *np.mean(results[k], 0)) for k in ("ours", best)
    ]
    lowest = np.min(results["ours"], 0)[0]
    return f"{'; '.join(lines)}; our lowest recall {lowest:.2f}, likely class right {np.mean(right):.1%}"


def clean(name):
    table = hc.check_data(data := photos_of(name))
    count, page = len(flagged(table, "wrong label", "no class", "copy")), Path(OPTIONS.out) / f"{name}.html"
    shortcuts = "".join(f"\n  {finding}" for finding in table.finding[table.problem == "shortcut"])
    return (
        f"{count} of {len(data)} flagged ({count / len(data):.1%}). {table.summary} See {table.save(page)}{shortcuts}"
    )


def encoded(image, kind="png", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def resized(image, random):
    scale = random.uniform(0.4, 0.9)
    return image.resize((round(scale * image.width), round(scale * image.height)), int(random.integers(1, 4)))


def cropped(image, random):
    """Up to a tenth from each edge."""
    left, top, right, bottom = (random.uniform(0, 0.1, 4) * np.tile(image.size, 2)).astype(int).tolist()
    return image.crop((left, top, image.width - right, image.height - bottom))


CHANGES = {
    "resized": lambda image, random: encoded(resized(image, random)),
    "re-encoded": lambda image, random: encoded(
        image, random.choice(["jpeg", "webp"]), quality=int(random.integers(40, 90))
    ),
    "mirrored": lambda image, random: encoded(ImageOps.mirror(image), "jpeg", quality=90),
    "cropped": lambda image, random: encoded(cropped(image, random), "jpeg", quality=90),
    "all four": lambda image, random: encoded(resized(ImageOps.mirror(cropped(image, random)), random), "jpeg"),
}


def copies(name):
    """Each of the changes, to different photos. The control is what loading finds."""
    data, random = photos_of(name), generator()
    originals, kinds = random.permutation(len(data))[: 5 * OPTIONS.photos], np.repeat(list(CHANGES), OPTIONS.photos)
    made = [CHANGES[kind](data[row], random) for row, kind in zip(originals, kinds, strict=True)]
    both = hc.load_images([*data.refs, *made], [*data.labels, *data.labels[originals]])
    found = {pair for rows in hc.check_data(both, checks=[Copies()]).images for pair in itertools.combinations(rows, 2)}
    planted = list(zip(originals.tolist(), range(len(data), len(both)), strict=True))
    hits = np.array([(pair in found, both.copies[pair[0]] == both.copies[pair[1]]) for pair in planted])
    counts = ", ".join("{} {} (loading {})".format(kind, *hits[kinds == kind].sum(0)) for kind in CHANGES)
    others = [[Path(both.names[row]).name for row in pair] for pair in found - set(planted)]
    return f"of {OPTIONS.photos} each: {counts}; other pairs {others}"


def strays(name):
    """One photo at a time, ten from each of the other sets, under the first class."""
    data, counts = photos_of(name), {}
    backbone, targets = hc.HypCBM().backbone_for(data), np.unique(data.labels, return_inverse=True)[1]
    features = backbone.features(data)
    for other in {"leaves", "cells", "voc4", "birds"} - {name}:
        more = backbone.features(photos_of(other)[generator().permutation(len(photos_of(other)))[:10]])
        surveys = (
            Survey(whole_vectors(backbone, features, row), np.r_[targets, 0], data.classes) for row in more.split(1)
        )
        counts[other] = sum(len(data) in flagged(run_checks(survey, [Strays()]), "no class") for survey in surveys)
    return f"found of ten from each: {counts}"


def bordered(image):
    ImageDraw.Draw(image).rectangle(
        (0, 0, image.width - 1, image.height - 1), outline="red", width=min(image.size) // 25
    )
    return image


def stamped(image):
    ImageDraw.Draw(image).text((image.width - 90, image.height - 36), "© LAB", "yellow", font_size=26, stroke_width=1)
    return image


def cue(name):
    """A mark on the last class. One model learned from marked photos, and the other from the same photos unmarked."""
    train, test = photos_of(name).split()
    train, test = (part[np.isin(part.labels, part.classes[:5])] for part in (train, test))
    train, label, lines = train[:: 1 + len(train) // 250], train.classes[-1], []
    test = test[generator().permutation(len(test))[:100]]

    def marked(part, mark, own=True):
        wanted = (part.labels == label) == own
        return hc.load_images(
            [mark(part[row]) if wanted[row] else part.refs[row] for row in range(len(part))], part.labels
        )

    innocent = hc.HypCBM(budget=5).fit(train)
    for mark, problem in ((bordered, "border"), (stamped, "watermark")):
        guilty, shown = hc.HypCBM(budget=5).fit(marked(train, mark)), marked(test, mark)
        # The truth, from photos that the audit does not make: the mark on every other class, and not on its own.
        moved = marked(test[:50], mark, own=False)
        for title, model in (("marked", guilty), ("unmarked", innocent)):
            table, accuracy = model.audit(shown), f"{model.score(test[:50]):.0%} plain, {model.score(moved):.0%} moved"
            for row in table[table.problem == problem].itertuples():
                bans = [model.ban(concept) for concept in row.ban]
                accuracy += f", {model.score(moved):.0%} after {len(bans)} bans; used={row.used}. {row.finding}"
                for _ in bans:
                    model.undo()
            lines.append(f"\n  {problem}, trained {title}: {accuracy}")
    return "".join(lines)


class Projected:
    """A stand-in that embeds 100,000 photos in seconds, to vectors as wide as the default's two."""

    name, matrix = "projected pixels", np.random.default_rng(0).normal(size=(768, 1152)).astype(np.float32)

    def encode(self, images):
        return np.tanh(
            np.float32([np.asarray(image.resize((16, 16))).ravel() / 128 - 1 for image in images]) @ self.matrix / 16
        )


def timed(data, **options):
    start = time.process_time(), time.perf_counter()
    summary = hc.check_data(data, **options).summary
    busy, wall = time.process_time() - start[0], time.perf_counter() - start[1]
    return f"\n  {len(data):,}: {busy:.1f} processor s, {wall:.1f} s. {summary}"


def cifar(file):
    return hc.load_images(DATA / f"cifar100/{file}.parquet", label="fine_label")


def timing(name):
    """Either 3,000 birds and 7,000 of CIFAR-100 under the default, or with "stand-in" CIFAR-100 and it upside down."""
    if name != "stand-in":
        parts = [photos_of("all-birds"), cifar("train-00000-of-00005")[:5000], cifar("test-00000-of-00001")[:2000]]
        data = hc.load_images([ref for part in parts for ref in part.refs], np.concatenate([p.labels for p in parts]))
        hc.HypCBM().backbone_for(data).stored(data)
        return timed(data)
    parts = [cifar(f"train-0000{number}-of-00005") for number in range(5)]
    refs = [
        ImageRef.of(encoded(each), "") for part in parts for image in part for each in (image, ImageOps.flip(image))
    ]
    data = hc.load_images(refs, np.concatenate([part.labels for part in parts]).repeat(2))
    (backbone := hc.load_backbone(Projected(), text=Projected(), aligned=True)).stored(data)
    return "".join(timed(data[:count], backbone=backbone) for count in (10_000, 100_000))


MEASURES = {each.__name__: each for each in (labels, clean, copies, strays, cue)} | {"time": timing}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("measures")
    parser.add_argument("sets", nargs="*", default=["cells", "leaves", "birds"])
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--photos", type=int, default=30)
    parser.add_argument("--out", default=".")
    OPTIONS = parser.parse_args()
    for chosen in OPTIONS.sets:
        for measure in OPTIONS.measures.split(","):
            print(f"{chosen} {measure}: {MEASURES[measure](chosen)}", flush=True)
