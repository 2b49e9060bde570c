"""A toy model whose heat maps are known: each concept is in one corner of every picture."""

import copy

import numpy as np

import hypcbm_nb as hc
from hypcbm_nb.bottleneck.location import Location
from hypcbm_nb.data.load import as_images


def corner(concept):
    """(column, row), each 0 or 1."""
    return divmod(len(concept) % 4, 2)


class Located(hc.HypCBM):
    can_locate = True

    def locate(self, image, concept):
        grid, (column, row) = np.zeros((2, 2), np.float32), corner(concept)
        grid[row, column] = 1
        return Location(concept, 1.0, as_images(image)[0], grid)


def located(model):
    twin = copy.deepcopy(model)
    twin.__class__ = Located
    return twin
