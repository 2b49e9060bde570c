"""Synthetic stand-ins for SigLIP 2's two encoders, at its sizes, and banks with real names and WordNet's hierarchy."""

import zlib
from functools import cache

import numpy as np

import hypcbm_nb as hc
from hypcbm_nb.concepts.wordnet import PICTURED_TOPICS, bare, wordnet

WIDTH, REGIONS, OWN = 768, 16, 12
LOOKS = [
    "red",
    "green",
    "brown",
    "black",
    "white",
    "long",
    "short",
    "round",
    "flat",
    "furry",
    "shiny",
    "striped",
    "spotted",
    "wooden",
    "large",
    "small",
]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@cache
def hashed(key):
    return unit(np.random.default_rng(zlib.crc32(str(key).encode())).standard_normal(WIDTH, np.float32))


class Phrases:
    """Phrases are alike if they share words or near ancestors."""

    name = "benchmark phrases"

    def encode(self, texts):
        return np.array([self.vector(text) for text in texts])

    def vector(self, text):
        net, words = wordnet(), bare(text).split() or [""]
        senses = net.senses(net.head_noun(text) or "")
        above = net.ancestors(senses[0]) if senses else {}
        kin = sum((0.6**steps * hashed(node) for node, steps in above.items() if steps < 4), 0)
        own = hashed(senses[0] if senses else text)
        return unit(own + kin + 0.6 * unit(sum(map(hashed, words))) + hashed("all phrases"))


def bank(size, n_classes):
    """Three in five are WordNet's nouns. The rest describe one ("a furry tail"), or end in a word that it lacks."""
    net, rng = wordnet(), np.random.default_rng(0)
    nouns = sorted({bare(s.words[0]) for s in net.synsets if s.topic in PICTURED_TOPICS and not s.is_instance})
    names = list(rng.permutation(nouns)[: size * 3 // 5])
    described = (f"a {rng.choice(LOOKS)} {names[row]}" for row in rng.permutation(len(names))[: size * 7 // 20])
    names += described
    names += [f"{LOOKS[n % len(LOOKS)]} zq{n}x" for n in range(size - len(names))]
    order = rng.permutation(size)
    return hc.ConceptBank(hc.Concept(str(names[row]), (f"class {n % n_classes}",)) for n, row in enumerate(order))


class Pictures:
    """An image's three bytes are its number. Its regions show some of its class's concepts, and some at random."""

    regions, width, byte_columns, batch_size = REGIONS, WIDTH, (WIDTH, 127), 256

    def __init__(self, concepts, n_classes):
        self.name, self.n_classes = f"benchmark pictures of {len(concepts)} concepts, {n_classes} classes", n_classes
        shown = concepts.names[: min(len(concepts), 4 * OWN * n_classes)]
        self.things = unit(Phrases().encode(shown) - hashed("all phrases") / 2)
        self.noise = unit(np.random.default_rng(0).standard_normal((4096, WIDTH), np.float32))

    def encode(self, images):
        return self.features([int.from_bytes(image.tobytes()[:3]) for image in images])

    def features(self, numbers):
        draws = np.array([np.random.default_rng(number).integers(1 << 30, size=(4, REGIONS)) for number in numbers])
        own = (np.array(numbers)[:, None] % self.n_classes + self.n_classes * (draws[:, 0] % OWN)) % len(self.things)
        regions = self.things[np.where(draws[:, 1] % 4 == 0, own, draws[:, 2] % len(self.things))]
        regions += 1.5 * self.noise[draws[:, 3] % len(self.noise)]
        levels = (127 * regions / np.abs(regions).max(2, keepdims=True)).round() / np.float32(127)
        return np.concatenate([regions.mean(1, keepdims=True), levels], 1).reshape(len(draws), -1)


def backbone(concepts, n_classes):
    return hc.load_backbone(Pictures(concepts, n_classes), text=Phrases(), aligned=True, lift="grounded", device="cpu")


def labels(count, n_classes):
    return np.array([f"class {n % n_classes}" for n in range(count)])
