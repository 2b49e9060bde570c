"""Concept bottleneck models that you can see as a tree and correct live in a notebook.

The names here, with `baselines`, `evaluate`, `plots` and `widgets`, are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hypcbm_nb.common.errors import DownloadError as DownloadError
    from hypcbm_nb.common.errors import HypCBMWarning as HypCBMWarning
    from hypcbm_nb.common.errors import UnreadableImageError as UnreadableImageError
    from hypcbm_nb.common.tables import write_table as write_table
    from hypcbm_nb.backbones.base import Backbone as Backbone
    from hypcbm_nb.backbones.cache import cache_info as cache_info
    from hypcbm_nb.backbones.cache import clear_cache as clear_cache
    from hypcbm_nb.backbones.embedding import Encoder as Encoder
    from hypcbm_nb.backbones.encoders import SentenceEncoder as SentenceEncoder
    from hypcbm_nb.lifts.registry import load_backbone as load_backbone
    from hypcbm_nb.concepts.attributes import concepts_from_attributes as concepts_from_attributes
    from hypcbm_nb.concepts.bank import Concept as Concept
    from hypcbm_nb.concepts.bank import ConceptBank as ConceptBank
    from hypcbm_nb.concepts.files import load_concepts as load_concepts
    from hypcbm_nb.concepts.filters import filter_concepts as filter_concepts
    from hypcbm_nb.concepts.generate import concept_prompt as concept_prompt
    from hypcbm_nb.concepts.generate import concepts_from_reply as concepts_from_reply
    from hypcbm_nb.concepts.generate import generate_concepts as generate_concepts
    from hypcbm_nb.concepts.language_models import ChatEndpoint as ChatEndpoint
    from hypcbm_nb.concepts.language_models import LocalLanguageModel as LocalLanguageModel
    from hypcbm_nb.data.dataset import ImageSet as ImageSet
    from hypcbm_nb.data.load import load_images as load_images
    from hypcbm_nb.evaluate.diagnosis import diagnose as diagnose
    from hypcbm_nb.geometry.activation import cone_activation as cone_activation
    from hypcbm_nb.geometry.cones import exterior_angle as exterior_angle
    from hypcbm_nb.geometry.cones import half_aperture as half_aperture
    from hypcbm_nb.geometry.lorentz import distance as distance
    from hypcbm_nb.geometry.lorentz import exp_map as exp_map
    from hypcbm_nb.geometry.lorentz import from_poincare as from_poincare
    from hypcbm_nb.geometry.lorentz import geodesic as geodesic
    from hypcbm_nb.geometry.lorentz import inner_product as inner_product
    from hypcbm_nb.geometry.lorentz import log_map as log_map
    from hypcbm_nb.geometry.lorentz import to_poincare as to_poincare
    from hypcbm_nb.hierarchy.calibration import ScalingLaw as ScalingLaw
    from hypcbm_nb.hierarchy.calibration import calibrate_eta as calibrate_eta
    from hypcbm_nb.hierarchy.calibration import calibrate_eta_text as calibrate_eta_text
    from hypcbm_nb.models.hypcbm import HypCBM as HypCBM
    from hypcbm_nb.models.interventions import lower as lower
    from hypcbm_nb.models.storage import load as load
    from hypcbm_nb.models.supcbm import SupCBM as SupCBM
    from hypcbm_nb.sparse.head import fit_head as fit_head
    from hypcbm_nb.sparse.head import fit_path as fit_path
    from hypcbm_nb.widgets.explorer import explore as explore
    from hypcbm_nb.widgets.report import write_report as write_report

# Each module is imported on first use, so that importing the package does not import torch.
_MODULES = {
    "common.errors": ["DownloadError", "HypCBMWarning", "UnreadableImageError"],
    "common.tables": ["write_table"],
    "backbones.base": ["Backbone"],
    "backbones.cache": ["cache_info", "clear_cache"],
    "backbones.embedding": ["Encoder"],
    "backbones.encoders": ["SentenceEncoder"],
    "lifts.registry": ["load_backbone"],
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
