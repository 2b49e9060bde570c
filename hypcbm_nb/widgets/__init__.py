"""The explorer and its panels."""

from hypcbm_nb.widgets.explorer import Explorer
from hypcbm_nb.widgets.panels import ConceptPanel, Disk, ImagePanel, InterventionPanel, ModelPanel
from hypcbm_nb.widgets.playground import ConePlayground
from hypcbm_nb.widgets.session import Session

__all__ = [
    "ConceptPanel",
    "ConePlayground",
    "Disk",
    "Explorer",
    "ImagePanel",
    "InterventionPanel",
    "ModelPanel",
    "Session",
]
