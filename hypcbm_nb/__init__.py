"""Concept bottleneck models that you can see as a tree and correct live in a notebook.

The names here, with `baselines`, `evaluate`, `plots` and `widgets`, are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hypcbm_nb._errors import DownloadError, HypCBMWarning, UnreadableImageError  # noqa: F401
    from hypcbm_nb._tables import write_table  # noqa: F401
    from hypcbm_nb.backbones.base import Backbone  # noqa: F401
    from hypcbm_nb.backbones.cache import cache_info, clear_cache  # noqa: F401
    from hypcbm_nb.backbones.embedding import Encoder  # noqa: F401
    from hypcbm_nb.backbones.encoders import SentenceEncoder  # noqa: F401
    from hypcbm_nb.backbones.registry import load_backbone  # noqa: F401
    from hypcbm_nb.concepts.attributes import concepts_from_attributes  # noqa: F401
    from hypcbm_nb.concepts.bank import Concept, ConceptBank  # noqa: F401
    from hypcbm_nb.concepts.files import load_concepts  # noqa: F401
    from hypcbm_nb.concepts.filters import filter_concepts  # noqa: F401
    from hypcbm_nb.concepts.generate import concept_prompt, concepts_from_reply, generate_concepts  # noqa: F401
    from hypcbm_nb.concepts.language_models import ChatEndpoint, LocalLanguageModel  # noqa: F401
    from hypcbm_nb.data.dataset import ImageSet  # noqa: F401
    from hypcbm_nb.data.load import load_images  # noqa: F401
    from hypcbm_nb.evaluate.diagnosis import diagnose  # noqa: F401
    from hypcbm_nb.geometry.activation import cone_activation  # noqa: F401
    from hypcbm_nb.geometry.cones import exterior_angle, half_aperture  # noqa: F401
    from hypcbm_nb.geometry.lorentz import distance, exp_map, from_poincare, geodesic, inner_product, log_map, to_poincare  # noqa: F401
    from hypcbm_nb.hierarchy.calibration import ScalingLaw, calibrate_eta, calibrate_eta_text  # noqa: F401
    from hypcbm_nb.models.hypcbm import HypCBM  # noqa: F401
    from hypcbm_nb.models.interventions import lower  # noqa: F401
    from hypcbm_nb.models.storage import load  # noqa: F401
    from hypcbm_nb.models.supcbm import SupCBM  # noqa: F401
    from hypcbm_nb.sparse.head import fit_head, fit_path  # noqa: F401
    from hypcbm_nb.widgets.explorer import explore  # noqa: F401
    from hypcbm_nb.widgets.report import write_report  # noqa: F401

# Each module is imported on first use, so that importing the package does not import torch.
_MODULES = {
    "_errors": ["DownloadError", "HypCBMWarning", "UnreadableImageError"],
    "_tables": ["write_table"],
    "backbones.base": ["Backbone"],
    "backbones.cache": ["cache_info", "clear_cache"],
    "backbones.embedding": ["Encoder"],
    "backbones.encoders": ["SentenceEncoder"],
    "backbones.registry": ["load_backbone"],
    "concepts.attributes": ["concepts_from_attributes"],
    "concepts.bank": ["Concept", "ConceptBank"],
    "concepts.files": ["load_concepts"],
    "concepts.filters": ["filter_concepts"],
    "concepts.generate": ["concept_prompt", "concepts_from_reply", "generate_concepts"],
    "concepts.language_models": ["ChatEndpoint", "LocalLanguageModel"],
    "data.dataset": ["ImageSet"],
    "data.load": ["load_images"],
    "evaluate.diagnosis": ["diagnose"],
    "geometry.activation": ["cone_activation"],
    "geometry.cones": ["exterior_angle", "half_aperture"],
    "geometry.lorentz": ["distance", "exp_map", "from_poincare", "geodesic", "inner_product", "log_map", "to_poincare"],
    "hierarchy.calibration": ["ScalingLaw", "calibrate_eta", "calibrate_eta_text"],
    "models.hypcbm": ["HypCBM"],
    "models.interventions": ["lower"],
    "models.storage": ["load"],
    "models.supcbm": ["SupCBM"],
    "sparse.head": ["fit_head", "fit_path"],
    "widgets.explorer": ["explore"],
    "widgets.report": ["write_report"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
_PACKAGES = ["baselines", "evaluate", "plots", "widgets"]
if not TYPE_CHECKING:
    __all__ = sorted([*_HOMES, *_PACKAGES])


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("hypcbm-nb")
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES])
