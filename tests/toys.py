"""Small encoders, images and banks, so that most tests need no download."""

import zlib

import numpy as np
from PIL import Image

import hypcbm_nb as hc

CLASSES = ["car", "cat", "dog", "truck"]
FEATURES = {
    "cat": ["whiskers", "slit pupils", "fur", "paws"],
    "dog": ["a snout", "floppy ears", "fur", "paws"],
    "car": ["a trunk", "a low roof", "wheels", "headlights"],
    "truck": ["a trailer", "a tall cab", "wheels", "headlights"],
}


class Pixels:
    """A 4 × 4 thumbnail. It counts the images that it encodes."""

    def __init__(self, name="toy pixels"):
        self.name, self.seen = name, 0

    def encode(self, images):
        self.seen += len(images)
        return np.array(
            [np.asarray(image.resize((4, 4), Image.Resampling.BOX)).ravel() / 255 - 0.5 for image in images]
        )


class Hashed:
    name = "toy text"

    def encode(self, texts):
        return np.array([np.random.RandomState(zlib.crc32(text.encode())).standard_normal(48) for text in texts])


def backbone(**options):
    return hc.load_backbone(Pixels(), text=Hashed(), **options)


def pixels(per_class=30, seed=0, noise=60, n_classes=4):
    """8 × 8 images around one pattern per class, and the classes' numbers."""
    patterns = np.random.RandomState(0).uniform(90, 165, (n_classes, 4, 4, 3)).repeat(2, 1).repeat(2, 2)
    codes = np.arange(n_classes * per_class) % n_classes
    noisy = patterns[codes] + np.random.RandomState(seed + 1).normal(0, noise, (len(codes), 8, 8, 3))
    return noisy.clip(0, 255).astype(np.uint8), codes


def images(per_class=30, seed=0, noise=60, classes=CLASSES):
    arrays, codes = pixels(per_class, seed, noise, len(classes))
    return hc.load_images(arrays, np.array(classes)[codes])


def oblong_images(per_class, seed=0):
    """Not square, so that resizing and cropping matter."""
    data = images(per_class, seed, noise=15)
    return hc.load_images([image.resize((60, 40), Image.Resampling.NEAREST) for image in data], data.labels)


def bank():
    concepts = []
    for family, members in {"animal": ("cat", "dog"), "vehicle": ("car", "truck")}.items():
        concepts.append(hc.Concept(family, members))
        for label in members:
            concepts.append(hc.Concept(f"{label}-like", (label,), (family,)))
            concepts += [hc.Concept(name, (label,), (f"{label}-like",)) for name in FEATURES[label][:2]]
            concepts += [hc.Concept(name, (label,), (family,)) for name in FEATURES[label][2:]]
    return hc.ConceptBank(concepts, "model-labelled")


def parts():
    return hc.load_concepts(
        {
            label: {"front": [f"{label} front {n}" for n in range(3)], "side": [names[0], names[2], "plain"]}
            for label, names in FEATURES.items()
        }
    )


def models():
    """One unfitted model of every class."""
    kinds = {name: getattr(hc.baselines, name) for name in hc.baselines.__all__}
    sparse = {"budget": 3, "budgets": ()}
    made = {
        name: kind(bank(), backbone(), **(sparse if hasattr(kind, "budget") else {})) for name, kind in kinds.items()
    }
    made["SparsePCBM"].active = 6
    return made | {
        "HypCBM": hc.HypCBM(bank(), backbone(), budget=3, budgets=(1, 2)),
        "SupCBM": hc.SupCBM(parts(), backbone(), scorer=backbone(), epochs=30),
    }


MODEL_NAMES = ["HypCBM", "SupCBM", *hc.baselines.__all__]


def write_folder(root, data):
    """`data` as class folders of PNG files."""
    for row, (image, label) in enumerate(zip(data, data.labels, strict=True)):
        (root / label).mkdir(parents=True, exist_ok=True)
        image.save(root / label / f"{row:03}.png")
    return root
