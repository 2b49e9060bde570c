"""A toy aligned pair with regions. An image is one row of pixels, lit for each of `THINGS` that it shows."""

import zlib

import numpy as np
import pandas as pd

import hypcbm_nb as hc

THINGS, WIDTH = ["car", "cat", "person", "lamp", "sky", "giraffe"], 160


def vector(key):
    values = np.random.RandomState(zlib.crc32(key)).standard_normal(WIDTH)
    return values / np.linalg.norm(values)


class Words:
    name = "scene words"

    def encode(self, texts):
        return np.array([vector(text.encode()) + vector(b"all phrases") for text in texts])


class Scenes:
    name, regions, width = "scenes", len(THINGS), WIDTH

    def encode(self, images):
        return np.array([self.vectors(np.asarray(image)[0]).ravel() for image in images])

    def vectors(self, pixels):
        shown = [(pixel[0] > 0) * vector(thing.encode()) for pixel, thing in zip(pixels, THINGS, strict=True)]
        regions = np.array([thing + 0.7 * vector(pixels.tobytes() + bytes([n])) for n, thing in enumerate(shown)])
        return np.vstack([regions.mean(0), regions])


def backbone():
    return hc.load_backbone(Scenes(), text=Words(), aligned=True, lift="grounded")


def images(count, seed=0):
    """Cars and cats. A person and a lamp come at random, the sky always and a giraffe never."""
    random, cat = np.random.RandomState(seed), np.arange(count) % 2
    shown = np.stack([1 - cat, cat, *(random.rand(count) < share for share in (0.3, 0.2, 1, 0))], 1)
    pixels = random.randint(256, size=(count, 1, len(THINGS), 3), dtype=np.uint8)
    pixels[:, 0, :, 0] = 255 * shown
    return hc.load_images(list(pixels), np.array(THINGS)[cat], annotations=pd.DataFrame(shown, columns=THINGS))
