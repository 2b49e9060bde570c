"""Concept bottleneck models that you can see as a tree and correct live in a notebook.

The names in `__init__.pyi`, with those of `baselines`, `evaluate`, `plots` and `widgets`, are the public interface.
Each is imported on first use, so that importing the package does not import torch.
"""

from importlib import import_module

import lazy_loader

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    return import_module("importlib.metadata").version("hypcbm-nb") if name == "__version__" else _public(name)
