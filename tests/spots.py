"""Drawn leaves on paper, each with a spot in its class's colour, and a toy encoder whose patches are the cells."""

import copy
import functools

import numpy as np
import toys
from PIL import Image

import hypcbm_nb as hc

SIDE, CELL, WIDTH = 8, 8, 48
KINDS = {"healthy": None, "mould": (30, 60, 230), "rust": (230, 30, 30)}
PAPER, LEAF, STICKER = (200, 200, 200), (40, 150, 40), (255, 0, 255)


class Cells:
    """The first grid sees each cell's colour. The second sees only how rough it is."""

    name, width = "toy cells", WIDTH
    grids = ((WIDTH, SIDE, WIDTH), (WIDTH * (1 + SIDE**2), SIDE, WIDTH))

    def encode(self, images):
        pixels = np.array([np.asarray(image.resize((SIDE * CELL,) * 2, Image.Resampling.NEAREST)) for image in images])
        cells = pixels.reshape(-1, SIDE, CELL, SIDE, CELL, 3).swapaxes(2, 3).reshape(len(images), SIDE**2, -1, 3) / 255
        random = np.random.RandomState(0)
        first, second = (
            np.cos(seen @ random.normal(0, 4, (3, WIDTH)) + random.uniform(0, 6, WIDTH))
            for seen in (cells.mean(2), 2 * cells.std(2))
        )
        return np.hstack([first.mean(1), first.reshape(len(images), -1), second.reshape(len(images), -1)])


def backbone():
    return hc.load_backbone(Cells(), text=toys.Hashed(), aligned=True, lift="grounded")


def drawn(random, spot=None, paper=PAPER, sticker=False, rough=False):
    """A picture, and the (row, column) of its spot."""
    cells, place = np.tile(np.array(paper, float), (SIDE, SIDE, 1)), tuple(random.randint(2, 6, 2))
    cells[2:6, 2:6] = LEAF
    if spot:
        cells[place] = spot
    if sticker:
        cells[random.choice([1, 6]), random.randint(1, 7)] = STICKER
    pixels = (cells + random.normal(0, 7, cells.shape)).repeat(CELL, 0).repeat(CELL, 1)
    pixels += random.normal(0, 2, pixels.shape)
    pixels[16:48, 16:48] += 35 * rough * (np.indices((32, 32, 3))[:2].sum(0) % 2 * 2 - 1)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), place


def images(per_class=20, seed=0, kinds=KINDS, **by_class):
    """`by_class` maps an argument of `drawn` to its value for some classes."""
    random, labels = np.random.RandomState(seed), list(kinds) * per_class
    options = [{key: values[label] for key, values in by_class.items() if label in values} for label in labels]
    return hc.load_images([drawn(random, kinds[a], **b)[0] for a, b in zip(labels, options, strict=True)], labels)


@functools.cache
def _fitted():
    return hc.HypCBM(None, backbone(), budget=2, budgets=(4,)).fit(images())


def model():
    return copy.deepcopy(_fitted())


def write_dino(folder, patch=4):
    """A small, untrained DINOv2."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_ratio": 1}
    config = transformers.Dinov2Config(**sizes, image_size=32, patch_size=patch)
    transformers.Dinov2Model(config).save_pretrained(folder)
    square = {"height": 32, "width": 32}
    transformers.BitImageProcessor(size={"shortest_edge": 32}, crop_size=square).save_pretrained(folder)
    return folder
