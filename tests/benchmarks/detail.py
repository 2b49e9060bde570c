"""What tiles do for small defects, panoramas and the leaves' lesion area. The default model, with no bank.

python tests/benchmarks/detail.py SET [SET ...] [--tiles 1 auto] [--backbone NAME] [--seed N] [--out FOLDER]

The sets are plates (drawn, 12 megapixels), clutter (the same defects on enlarged VOC photos), panoramas and lesions.
All but the first need the data beside the checkout. --seed 1 is for development. Pictures go to --out.
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter
from scipy.ndimage import find_objects, label
from scipy.stats import binomtest, spearmanr

import hypcbm_nb as hc

DATA = Path(__file__).parents[3] / "shared" / "data"
SIZE, TRAIN, TEST = (4000, 3000), 20, 30


def jpeg(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return buffer.getvalue()


def plate(random):
    """Brushed metal under uneven light, with a few harmless stains."""

    def noise(width, height, spread):
        pixels = (128 + spread * random.standard_normal((height, width))).clip(0, 255).astype(np.uint8)
        return Image.fromarray(pixels).resize((SIZE[0] // 2, SIZE[1] // 2), Image.Resampling.BICUBIC)

    grey = noise(4, 3, 14)
    for layer in (noise(12, 700, 8), noise(1000, 750, 5)):
        grey = ImageChops.add(grey, layer, offset=-128 + int(random.integers(15)))
    stains = Image.new("L", (200, 150))
    for x, y, radius in random.uniform((0, 0, 3), (200, 150, 10), (4, 3)):
        ImageDraw.Draw(stains).ellipse((x - radius, y - radius, x + radius, y + radius), 18)
    stains = stains.filter(ImageFilter.GaussianBlur(2)).resize(grey.size, Image.Resampling.BILINEAR)
    return ImageChops.subtract(grey, stains).resize(SIZE, Image.Resampling.BILINEAR).convert("RGB")


def with_defect(image, kind, random):
    """The photo with a dark pit or a spot of rust, and the box of that."""
    side = OPTIONS.defect
    left, top = (int(random.integers(length - side)) for length in image.size)
    turns = np.linspace(0, 2 * np.pi, 10)[:-1]
    radii = side / 2 * random.uniform(0.75, 1, len(turns))
    outline = np.column_stack([left + side / 2 + radii * np.cos(turns), top + side / 2 + radii * np.sin(turns)])
    if kind != "good":
        colour = np.array({"pit": (45, 45, 45), "rust": (165, 85, 35)}[kind]) + random.integers(-15, 15)
        ImageDraw.Draw(image).polygon(outline.ravel().tolist(), tuple(colour.tolist()))
    return jpeg(image), None if kind == "good" else (left, top, left + side, top + side)


def plates(count, random, part):
    labels = ["good", "pit", "rust"] * count
    return [with_defect(plate(random), kind, random) for kind in labels], labels


def clutter(count, random, part):
    labels, photos = ["good", "pit", "rust"] * count, hc.load_images(DATA / "voc4/labels.csv").split()[part]
    backdrops = (photos[int(row)].resize(SIZE, Image.Resampling.BICUBIC) for row in random.permutation(len(photos)))
    return [with_defect(photo, kind, random) for kind, photo in zip(labels, backdrops, strict=False)], labels


def panoramas(count, random, part):
    """Ten photos side by side. One shows a bird, whose species is the class, and the others are from VOC."""
    birds, others = (hc.load_images(DATA / name).split()[part] for name in ("cub100", "voc4/labels.csv"))
    species, made = birds.classes[6 * OPTIONS.seed :: 17][:5], []
    birds = birds[np.isin(birds.labels, species)]
    for bird in birds:
        strip, place = Image.new("RGB", (2240, 224)), int(random.integers(9))
        for slot, row in enumerate(random.permutation(len(others))[:10]):
            strip.paste((bird if slot == place else others[int(row)]).resize((224, 224)), (224 * slot, 0))
        # Otherwise each photo would be exactly one tile.
        shift = int(random.integers(224))
        made.append(
            (jpeg(ImageChops.offset(strip, shift, 0)), (224 * place + shift, 0, 224 * place + shift + 224, 224))
        )
    return made, birds.labels


def share(marks):
    low, high = binomtest(int(np.sum(marks)), len(marks)).proportion_ci(method="wilson")
    return f"{np.mean(marks):.1%} of {len(marks)} ({low:.0%} to {high:.0%})"


def fitted(train, tiles):
    start = time.process_time()
    model = hc.HypCBM(None, OPTIONS.backbone, budget=5, tiles=tiles if tiles == "auto" else int(tiles)).fit(train)
    return model, f"tiles={tiles} gave {model.tiles_}, fit {time.process_time() - start:.0f} s"


def sheet(pictures, name, columns):
    width, height = (4 + max(picture.size[axis] for picture in pictures) for axis in (0, 1))
    page = Image.new("RGB", (columns * width, -(-len(pictures) // columns) * height), "white")
    for number, picture in enumerate(pictures):
        page.paste(picture, (number % columns * width, number // columns * height))
    page.save(Path(OPTIONS.out) / f"{name}.png")


def planted(make):
    """Accuracy, and whether the true class's top reason peaks within a hundredth of the side of what was planted."""
    random = np.random.default_rng(OPTIONS.seed)
    (seen, labels), (unseen, truth) = make(TRAIN, random, 0), make(TEST, random, 1)
    train, test = (hc.load_images([file for file, _ in a], b) for a, b in ((seen, labels), (unseen, truth)))
    for tiles in OPTIONS.tiles:
        (model, about), start, hits, pictures = fitted(train, tiles), time.process_time(), [], []
        right, seconds = model.predict(test) == test.labels, (time.process_time() - start) / len(test)
        sizes = model.transform(test) * model.coef_[np.searchsorted(model.classes_, test.labels)]
        for row, (_, box) in enumerate(unseen):
            if box:
                place = model.locate(test[row : row + 1], reason := model.concepts_[sizes[row].argmax()])
                (x, y), near = place.peak, place.image.width / 100
                hits.append(box[0] - near <= x <= box[2] + near and box[1] - near <= y <= box[3] + near)
                if row % 5 == 0 and len(pictures) < 16:
                    pictures += [place.overlay(600), model.examples(reason, count=6).sheet()]
        sheet(pictures, f"{make.__name__}-{tiles}", 2 if make is panoramas else 4)
        print(f"{make.__name__}, {about}, {seconds:.2f} s a photo: right {share(right)}, on it {share(hits)}")


def lesion_mask(name):
    return np.asarray(Image.open(DATA / "leaves/masks" / f"{Path(name).stem}.png")) == 255


def largest_box(mask):
    spots, _ = label(mask)
    down, across = find_objects(spots)[np.bincount(spots.ravel())[1:].argmax()]
    return across.start, down.start, across.stop, down.stop


def lesions():
    """A lesion is taught by the boxes that a person would draw on six leaves, and the same on six healthy ones."""
    train, test = hc.load_images(DATA / "leaves/labels.csv").split()
    train, test = train.split(test_size=0.25) if OPTIONS.seed else (train, test)
    truth = [lesion_mask(name) for name in test.names]
    for tiles in OPTIONS.tiles:
        (model, about), rows = fitted(train, tiles), []
        right = model.predict(test) == test.labels
        for draw in range(3):
            order = train[np.random.default_rng(draw).permutation(len(train))]
            yes = [(name, largest_box(lesion_mask(name))) for name in order.names if lesion_mask(name).any()][:6]
            healthy = order[order.labels == "healthy"].names
            model.teach("lesion", yes, [(name, box) for name, (_, box) in zip(healthy, yes, strict=False)])
            places = [model.locate(name, "lesion") for name in test.names]
            found, true, both = np.array(
                [[(m := p.mask).sum(), t.sum(), (m & t).sum()] for p, t in zip(places, truth, strict=True)]
            ).T
            overlap, ratios = both.sum() / (found + true - both).sum(), found[true > 0] / true[true > 0]
            rows.append([found.sum() / true.sum(), np.median(ratios), overlap, spearmanr(found, true)[0]])
            model.undo()
        sheet([place.overlay(400) for place in places[:: len(places) // 20][:20]], f"lesions-{tiles}", 4)
        print(f"lesions, {about}: right {share(right)}")
        for name, values in zip(
            ("total area ratio", "median ratio", "IoU", "Spearman"), np.transpose(rows), strict=True
        ):
            print(f"  {name} {values.mean():.2f} ({values.min():.2f} to {values.max():.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["plates", "clutter", "panoramas", "lesions"])
    parser.add_argument("--tiles", nargs="+", default=["1", "auto"])
    parser.add_argument("--backbone")
    parser.add_argument("--defect", type=int, default=SIZE[0] // 100, help="Its side in pixels.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default=".")
    OPTIONS = parser.parse_args()
    for chosen in OPTIONS.sets:
        lesions() if chosen == "lesions" else planted(globals()[chosen])
