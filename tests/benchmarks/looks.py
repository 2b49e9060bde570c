"""The default model, with no bank, on the data beside the checkout.

python tests/benchmarks/looks.py MEASURE[,MEASURE] SET [SET ...] [--develop] [--budget N ...]
    [--prune] [--backbone NAME] [--photos N] [--seeds N ...]

The measures are accuracy, probes, covering, hierarchy, answers, names, sticker, seeds, precision, bits and sheets. The
sets are leaves, sample-leaves, cells, voc4, birds (20 species), other-birds (20 more), all-birds and cifar100. With
--develop, a quarter of the training photos stands in for the test photos. Sheets are written to --out. Of several
budgets, the first is fitted, and the others are that fit's further heads. Each seed is a fit of its own.
"""

import argparse
import functools
import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw
from scipy.ndimage import distance_transform_edt
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn.functional import normalize

import hypcbm_nb as hc
from hypcbm_nb.evaluate.hierarchy import matched_threshold, pooled_consistency

DATA = Path(__file__).parents[3] / "shared" / "data"
SPECIES = {"birds": slice(20), "other-birds": slice(40, 60), "all-birds": slice(None)}
ABSENCES = {"healthy"}
SETTINGS = {"budget": 5}


@functools.cache
def parts_of(name):
    if name in SPECIES:
        data = hc.load_images(DATA / "cub100")
        train, test = data[np.isin(data.labels, data.classes[SPECIES[name]])].split()
    elif name == "sample-leaves":
        train, test = hc.load_images(name).split()
    elif name == "cifar100":
        files = {"train-00000-of-00005": 5000, "test-00000-of-00001": 2000}
        train, test = (hc.load_images(DATA / f"cifar100/{f}.parquet", label="fine_label")[:n] for f, n in files.items())
    else:
        train, test = hc.load_images(DATA / name / "labels.csv").split()
    return train.split(test_size=0.25) if OPTIONS.develop else (train, test)


@functools.cache
def first_fit(name, seed, precision):
    backbone = hc.load_backbone(getattr(OPTIONS, "backbone", None), precision=precision)
    return hc.HypCBM(None, backbone, random_state=seed, **SETTINGS).fit(parts_of(name)[0])


def fitted(name, seed=0, precision=None):
    return first_fit(name, getattr(OPTIONS, "seed", 0) + seed, precision).with_budget(SETTINGS["budget"])


def share(marks):
    low, high = binomtest(int(np.sum(marks)), len(marks)).proportion_ci(method="wilson")
    return f"{np.mean(marks):.1%} of {len(marks)} ({low:.0%} to {high:.0%})"


def top_reasons(model, data):
    """For each photo, the true class's largest positive contribution among the concepts that are seen, or None."""
    weights = model.coef_[np.searchsorted(model.classes_, data.labels)]
    sizes = model.transform(data) * (model.concept_proba(data) >= 0.5) * weights
    return [model.concepts_[row.argmax()] if row.max() > 0 else None for row in sizes]


def present(data):
    return data[~np.isin(data.labels, list(ABSENCES))]


def some(data, count):
    return data[np.sort(np.random.default_rng(0).permutation(len(data))[:count])]


@functools.cache
def probes(name):
    """scikit-learn's logistic regression on SigLIP 2's vector of the whole picture, and on DINOv2's class token."""
    (train, test), found = parts_of(name), []
    backbone = hc.HypCBM().backbone_for(train)
    dino, siglip = backbone.image_encoder.grids
    columns = np.r_[: siglip.width, dino.start - dino.width : dino.start]
    seen, unseen = (
        torch.cat([rows[:, columns] for rows in backbone.stored(part).split(32)]).split(siglip.width, 1)
        for part in (train, test)
    )
    for encoder, known, new in zip(("SigLIP 2", "DINOv2"), seen, unseen, strict=True):
        search = LogisticRegressionCV(Cs=[0.01, 0.1, 1, 10], cv=4, scoring="neg_log_loss", max_iter=300)
        probe = make_pipeline(StandardScaler(), search).fit(normalize(known).numpy(), train.labels)
        found.append(f"{encoder} {share(probe.predict(normalize(new).numpy()) == test.labels)}")
    return "; ".join(found)


def accuracy(name):
    model, test = fitted(name), parts_of(name)[1]
    reasons = [reason is not None for reason in top_reasons(model, present(test))]
    sources = Counter(model.bottleneck_.scorer.homes[model.coef_.any(0)].tolist())
    loss = log_loss(test.labels, model.predict_proba(test), labels=model.classes_)
    return (
        f"{share(model.predict(test) == test.labels)}; log loss {loss:.2f}; a seen "
        f"reason for the true class {share(reasons)}; {len(model.concepts_)} concepts, in the head by grid "
        f"{dict(sources)}"
    )


def covered(image, mask):
    pixels = np.array(image)
    pixels[mask] = pixels.mean((0, 1))
    return Image.fromarray(pixels)


def covering(name):
    """The control covers a fifth too: the hottest of the rest once the map has been moved by half the picture."""
    model, test = fitted(name), present(parts_of(name)[1])
    photos, out, control, lesions = some(test, OPTIONS.photos), [], [], []
    for image, reason in zip(photos, top_reasons(model, photos), strict=True):
        if reason is None:
            out.append(False)
            continue
        heat = model.locate(image, reason).heat
        hottest = heat > np.quantile(heat, 0.8)
        moved = np.where(hottest, -1, np.roll(heat, (image.height // 2, image.width // 2), (0, 1)))
        pictures = [covered(image, mask) for mask in (hottest, moved > np.quantile(moved, 0.8))]
        gone = model.concept_proba(pictures)[:, model.concepts_.index(reason)] < 0.5
        out.append(gone[0])
        control.append(gone[1])
    for row, reason in enumerate(top_reasons(model, test) if name == "leaves" else ()):
        mask = np.array(Image.open(DATA / "leaves/masks" / f"{Path(test.names[row]).stem}.png")) == 255
        peak = reason and model.locate(test[row], reason).peak
        lesions.append(bool(peak) and mask.any() and distance_transform_edt(~mask)[peak[::-1]] <= 12)
    return f"put out {share(out)}, control {share(control)}" + (f", on a lesion {share(lesions)}" if lesions else "")


def hierarchy(name):
    """The control keeps each look's axis, and gives all of them one width, at which as many are seen."""
    model, test = fitted(name), some(parts_of(name)[1], 500)
    scorer, place = model.bottleneck_.scorer, model.concepts_.index
    pairs = [(place(c), place(up)) for c in model.concepts_ for up in model.tree_.parents(c) if up != "backdrop"]
    seen = torch.tensor(model.concept_proba(test) >= 0.5)
    plain = torch.zeros_like(seen)
    for block in scorer.homes.unique().tolist():
        own, space, grid = scorer.homes == block, scorer.spaces[block], scorer.grids[block]
        axes = normalize(scorer.points[own][:, scorer.coordinates(block)])
        blocks = model.backbone_.stored(test).split(32)
        cosines = torch.cat([(space.points(grid.of(rows)) @ axes.T).amax(1) for rows in blocks])
        plain[:, own] = cosines > matched_threshold(cosines, seen[:, own])
    (_, chance, kappa), control = (pooled_consistency(each, *zip(*pairs, strict=True)) for each in (seen, plain))
    used = np.flatnonzero(model.coef_.any(0))
    depth = np.median([len(set(model.tree_.ancestors(model.concepts_[column])) - {"backdrop"}) for column in used])
    classes = (pd.DataFrame(seen[:, used].numpy()).groupby(test.labels).mean() >= 0.25).sum()
    return (
        f"kappa {kappa:.3f} (chance {chance:.2f}), with one width {control[2]:.3f}; median ancestors {depth:g}; "
        f"a head's look is seen in a quarter of the photos of {classes.mean():.1f} classes"
    )


def answers(name):
    """In each photo that the model gets wrong, the wrong class's top reason is silenced."""
    model, test = fitted(name), parts_of(name)[1]
    wrong = some(test[model.predict(test) != test.labels], 200)
    weights, fixed = model.coef_[np.searchsorted(model.classes_, model.predict(wrong))], {True: [], False: []}
    for row, column in enumerate((model.transform(wrong) * weights).argmax(1)):
        for branch, marks in fixed.items():
            after = model.intervene(wrong[row], {model.concepts_[column]: 0}, propagate=branch)
            marks.append(after.label == wrong.labels[row])
    return f"errors fixed with its branch {share(fixed[True])}, alone {share(fixed[False])}"


REGIONS = dict.fromkeys(["beak", "crown", "forehead", "eye", "nape", "throat"], "head")
REGIONS |= {"breast": "underparts", "belly": "underparts", "back": "upperparts", "wing": "upperparts"}


def names(name):
    model, test = fitted(name), parts_of(name)[1]
    points, scores = pd.read_csv(DATA / "cub100_parts.csv").groupby("path"), model.transform(test)
    named, right, truths = [], [], []
    for column in np.flatnonzero(model.coef_.any(0)):
        look, votes = model.concepts_[column], []
        for row in np.argsort(-scores[:, column])[:10]:
            (x, y), own = (
                model.locate(test[row], look).peak,
                points.get_group("/".join(Path(test.names[row]).parts[-3:])),
            )
            distances = np.hypot(own.x - x, own.y - y)
            part = own.part[distances.idxmin()].split()[-1]
            votes.append(REGIONS.get(part, part) if distances.min() <= 40 else "surroundings")
        truths.append(Counter(votes).most_common(1)[0][0])
        named.append((said := look.split()[-2]) not in ("look", "backdrop"))
        right += [said == truths[-1]] * named[-1]
    commonest = Counter(truths).most_common(1)[0][1] / len(truths)
    return f"name a part {share(named)}, right {share(right)}; always the commonest part {commonest:.0%}"


def with_stickers(data, where, seed):
    """The photos with a sticker in a random place on those `where` says, and each one's box."""
    random, images, boxes = np.random.default_rng(seed), list(data), []
    for image, wanted in zip(images, where, strict=True):
        side = min(image.size) // 5
        left, top = (int(random.integers(length - side)) for length in image.size)
        boxes.append((left, top, left + side, top + side))
        if wanted:
            ImageDraw.Draw(image).ellipse(boxes[-1], "magenta", "white", side // 10)
            ImageDraw.Draw(image).regular_polygon((left + side / 2, top + side / 2, side / 4), 3, fill="yellow")
    return hc.load_images(images, data.labels), boxes


def sticker(name):
    """The last of the first two classes, and of the first five, has it in training. Then all others get it instead."""
    lines = []
    for count in (2, 5):
        train, test = (part[np.isin(part.labels, part.classes[:count])] for part in parts_of(name))
        marked = train.classes[-1]
        model = hc.HypCBM(budget=5).fit(with_stickers(train, train.labels == marked, 0)[0])
        own, boxes = with_stickers(test[test.labels == marked], [True] * (test.labels == marked).sum(), 1)
        reasons, swapped = top_reasons(model, own), with_stickers(test, test.labels != marked, 2)[0]
        peaks = [
            model.locate(image, reason).peak if reason else (-99, -99)
            for image, reason in zip(own, reasons, strict=True)
        ]
        on = [a - 8 <= x <= c + 8 and b - 8 <= y <= d + 8 for (x, y), (a, b, c, d) in zip(peaks, boxes, strict=True)]
        before, edit = model.score(swapped), model.ban(Counter(filter(None, reasons)).most_common(1)[0][0])
        lines.append(
            f"\n  {count} classes: top reason on the sticker {sum(on)} of {len(on)}; accuracy when swapped "
            f"{before:.0%}, after one ban of {len(edit.reached)} looks {model.score(swapped):.0%}; with no stickers "
            f"{model.score(test):.0%}; never stickered {hc.HypCBM(budget=5).fit(train).score(swapped):.0%}"
        )
    return "".join(lines)


def agreement(name, **change):
    test, other = parts_of(name)[1], fitted(name, **change)
    return f"the same for {share(fitted(name).predict(test) == other.predict(test))}; accuracy {other.score(test):.1%}"


def precision(name):
    """A fit in float32, and the default's own fit given float32 features."""
    model, test = fitted(name), parts_of(name)[1]
    moved = model.predict(fitted(name, precision="float32").backbone_.stored(test))
    return (
        f"refitted, {agreement(name, precision='float32')}; moved, the same for {share(model.predict(test) == moved)}"
    )


def bits(name):
    """What a smaller cache would cost: the default's fit, given patches that are rounded to fewer levels."""
    model, test, lines = fitted(name), some(parts_of(name)[1], 250), []
    exact, used = model.backbone_.stored(test).to(), model.coef_.any(0)
    seen = model.concept_proba(exact)[:, used] >= 0.5
    for count in (4, 2):
        rounded, levels = exact.clone(), 2 ** (count - 1) - 1
        for grid in model.backbone_.image_encoder.grids:
            grid.of(rounded).mul_(levels).round_().div_(levels)
        kept = (model.concept_proba(rounded)[:, used] >= 0.5)[seen].mean()
        lines.append(f"{count} bits: accuracy {model.score(rounded, test.labels):.1%}, {kept:.0%} of seen looks stay")
    return f"8 bits: accuracy {model.score(test):.1%}; " + "; ".join(lines)


def sheets(name):
    """A picture to read: each photo with its top reason marked, beside that reason's crops."""
    model, photos = fitted(name), some(parts_of(name)[1], 30)
    sheet = Image.new("RGB", (3 * 520, 10 * 150), "white")
    for number, (image, label) in enumerate(zip(photos, photos.labels, strict=True)):
        why, (x, y) = model.explain(image), (520 * (number % 3), 150 * (number // 3))
        top = why.contributions.concept[0]
        picture = model.locate(image, top).overlay(220 if image.width > 1.6 * image.height else 124)
        sheet.paste(picture, (x, y + 24))
        sheet.paste(model.examples(top, count=3).sheet(), (x + 222, y + 30))
        ImageDraw.Draw(sheet).text(
            (x, y), f"{label} -> {why.label} {why.probability:.0%}\n{why.summary[:100]}", "black", spacing=0
        )
    sheet.save(file := Path(OPTIONS.out) / f"{name}.png")
    return file


MEASURES = {
    each.__name__: each
    for each in (accuracy, probes, covering, hierarchy, answers, names, sticker, precision, bits, sheets)
}
MEASURES["seeds"] = functools.partial(agreement, seed=1)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("measures")
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--budget", type=int, nargs="+", default=[hc.HypCBM().budget])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--backbone")
    parser.add_argument("--prune", action="store_true")
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--out", default=".")
    OPTIONS = parser.parse_args()
    runs = itertools.product(OPTIONS.sets, OPTIONS.seeds, OPTIONS.budget, OPTIONS.measures.split(","))
    for chosen, OPTIONS.seed, budget, measure in runs:
        SETTINGS.update(budget=budget, prune=OPTIONS.prune)
        print(f"{chosen} {measure} at budget {budget}, seed {OPTIONS.seed}: {MEASURES[measure](chosen)}", flush=True)
