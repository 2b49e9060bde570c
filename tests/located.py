"""A toy model whose heat maps are known: each of four things has its own corner of every picture that shows it."""

import numpy as np
import scenes
import torch
from PIL import Image

import hypcbm_nb as hc

CORNERS = {"car": (0, 0), "cat": (1, 0), "person": (0, 1), "lamp": (1, 1)}


class Corners:
    """A thing is there if its corner is a little redder than grey."""

    name, regions, width = "corners", len(CORNERS), scenes.WIDTH

    def quarters(self, image):
        pixels = np.asarray(image.resize((2, 2), Image.Resampling.BOX))
        shown = [(pixels[y, x, 0] > 135) * scenes.vector(thing.encode()) for thing, (x, y) in CORNERS.items()]
        return np.array([thing + 0.5 * scenes.vector(pixels.tobytes() + bytes([n])) for n, thing in enumerate(shown)])

    def encode(self, images):
        return np.array([np.vstack([rows.mean(0), rows]).ravel() for rows in map(self.quarters, images)])

    def patches(self, image):
        grid = self.quarters(image).reshape(2, 2, -1).repeat(7, 0).repeat(7, 1)
        return torch.nn.functional.normalize(torch.tensor(grid).flatten(0, 1).float())


def images(count, seed=0):
    """Cars and cats. The first of every three has a person, and the first of every four a lamp."""
    rows, pixels = np.arange(count), np.random.RandomState(seed).randint(124, 132, (count, 2, 2, 3), np.uint8)
    pixels[..., 0] += 16 * np.uint8([1 - rows % 2, rows % 2, rows % 3 == 0, rows % 4 == 0]).T.reshape(-1, 2, 2)
    return hc.load_images(pixels.repeat(8, 1).repeat(8, 2), np.array(["car", "cat"])[rows % 2])


def model():
    backbone = hc.load_backbone(Corners(), text=scenes.Words(), aligned=True, lift="grounded")
    return hc.HypCBM(list(CORNERS), backbone, budget=1, budgets=()).fit(images(60))
