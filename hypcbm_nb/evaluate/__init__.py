"""The papers' experiments and our own. Each returns a DataFrame, which `plots` can draw."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
