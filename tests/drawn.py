"""Drawn pictures whose colour, shape and pattern are known exactly."""

import numpy as np
from PIL import Image, ImageDraw

import hypcbm_nb as hc

COLOURS = {"red": (215, 30, 30), "green": (30, 160, 50), "blue": (30, 70, 220), "yellow": (240, 215, 30)}
SIDES = {"circle": 60, "square": 4, "triangle": 3}


def shape(random, colour, outline):
    image = Image.new("RGB", (224, 224), (int(random.integers(215, 256)),) * 3)
    place = (*random.integers(85, 140, 2).tolist(), int(random.integers(50, 80)))
    ImageDraw.Draw(image).regular_polygon(place, SIDES[outline], int(random.integers(-10, 10)), COLOURS[colour])
    return image


def texture(random, colour, pattern):
    y, x = (np.mgrid[:224, :224] + random.integers(40)) / random.uniform(20, 40)
    marks = {
        "stripes": x % 1 < 0.5,
        "checks": (x % 1 < 0.5) ^ (y % 1 < 0.5),
        "dots": np.hypot(x % 1 - 0.5, y % 1 - 0.5) < 0.25,
    }
    return Image.fromarray(np.where(marks[pattern][..., None], COLOURS[colour], 245).astype(np.uint8))


def plate(random, damage):
    grain = random.normal(random.uniform(130, 180), 8, (224, 224, 1)) + random.normal(0, 5, (224, 1, 1))
    draw = ImageDraw.Draw(image := Image.fromarray(grain.repeat(3, 2).astype(np.uint8)))
    if damage == "crack":
        walk = np.cumsum(random.normal((9, 0), (3, 9), (26, 2)), 0) + np.array([0, random.integers(70, 150)])
        draw.line(walk.flatten().tolist(), (25, 25, 25), 3)
    for x, y in random.integers(20, 200, (6 * (damage in ("holes", "rust")), 2)):
        for dx, dy in random.normal(0, 7, (40, 2)) if damage == "rust" else [(0, 0)]:
            draw.circle((x + dx, y + dy), *((3, (150, 75, 30)) if damage == "rust" else (8, (15, 15, 15))))
    return image


def drawn(kind, each, seed=0):
    """Images whose labels give nothing away, and the words that are true of each."""
    random = np.random.default_rng(seed)
    classes = {
        shape: [("red", "circle"), ("blue", "circle"), ("red", "square"), ("green", "triangle"), ("yellow", "square")],
        texture: [("red", "stripes"), ("blue", "stripes"), ("blue", "dots"), ("green", "checks")],
        plate: [("clean",), ("crack",), ("holes",), ("rust",)],
    }[kind]
    truths = [words for words in classes for _ in range(each)]
    labels = [f"type_{classes.index(words)}" for words in truths]
    return hc.load_images([kind(random, *words) for words in truths], labels), truths
