"""A really fitted HypCBM of any size, on synthetic images and a bank that is a tree."""

import zlib

import numpy as np

import hypcbm_nb as hc


class Pixels:
    name = "benchmark pixels"

    def encode(self, images):
        return np.array([np.asarray(image).ravel() / 255 for image in images])


class Hashed:
    name = "benchmark hashed text"

    def encode(self, texts):
        return np.array([np.random.default_rng(zlib.crc32(text.encode())).normal(size=64) for text in texts])


def large_data(n_classes, n_images):
    rng = np.random.default_rng(0)
    labels = np.arange(n_images) % n_classes
    pixels = rng.normal(128, 25, (n_classes, 16, 16, 3))[labels] + rng.normal(0, 70, (n_images, 16, 16, 3))
    return pixels.clip(0, 255).astype(np.uint8), np.array([f"class {label}" for label in labels])


def large_model(n_concepts, n_classes, n_images, device=None):
    concepts = [
        hc.Concept(f"concept {n}", (f"class {n % n_classes}",), (f"concept {n // 6 - 1}",) * (n >= 6))
        for n in range(n_concepts)
    ]
    pixels, labels = large_data(n_classes, n_images)
    features, backbone = (
        Pixels().encode(pixels).astype(np.float32),
        hc.load_backbone(Pixels(), text=Hashed(), device=device),
    )
    return (
        hc.HypCBM(concepts, backbone, budget=5, budgets=(2,), eta=1.9, device=device).fit(features, labels),
        features,
        labels,
    )
