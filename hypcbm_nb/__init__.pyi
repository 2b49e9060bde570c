# The public names. `__init__.py` reads this list and imports each on first use.
from . import baselines as baselines, evaluate as evaluate, plots as plots, widgets as widgets
from .backbones.base import Backbone as Backbone
from .backbones.cache import cache_info as cache_info
from .backbones.cache import clear_cache as clear_cache
from .backbones.embedding import Encoder as Encoder
from .backbones.encoders import SentenceEncoder as SentenceEncoder
from .common.errors import DownloadError as DownloadError
from .common.errors import HypCBMWarning as HypCBMWarning
from .common.errors import UnreadableImageError as UnreadableImageError
from .common.tables import write_table as write_table
from .concepts.attributes import concepts_from_attributes as concepts_from_attributes
from .concepts.bank import Concept as Concept
from .concepts.bank import ConceptBank as ConceptBank
from .concepts.files import load_concepts as load_concepts
from .concepts.filters import filter_concepts as filter_concepts
from .concepts.generate import concept_prompt as concept_prompt
from .concepts.generate import concepts_from_reply as concepts_from_reply
from .concepts.generate import generate_concepts as generate_concepts
from .concepts.language_models import ChatEndpoint as ChatEndpoint
from .concepts.language_models import LocalLanguageModel as LocalLanguageModel
from .data.dataset import ImageSet as ImageSet
from .data.load import load_images as load_images
from .evaluate.diagnosis import diagnose as diagnose
from .geometry.activation import cone_activation as cone_activation
from .geometry.cones import exterior_angle as exterior_angle
from .geometry.cones import half_aperture as half_aperture
from .geometry.lorentz import distance as distance
from .geometry.lorentz import exp_map as exp_map
from .geometry.lorentz import from_poincare as from_poincare
from .geometry.lorentz import geodesic as geodesic
from .geometry.lorentz import inner_product as inner_product
from .geometry.lorentz import log_map as log_map
from .geometry.lorentz import to_poincare as to_poincare
from .hierarchy.calibration import ScalingLaw as ScalingLaw
from .hierarchy.calibration import calibrate_eta as calibrate_eta
from .hierarchy.calibration import calibrate_eta_text as calibrate_eta_text
from .lifts.registry import load_backbone as load_backbone
from .models.hypcbm import HypCBM as HypCBM
from .models.interventions import lower as lower
from .models.storage import load as load
from .models.supcbm import SupCBM as SupCBM
from .sparse.head import fit_head as fit_head
from .sparse.head import fit_path as fit_path
from .widgets.explorer import explore as explore
from .widgets.report import write_report as write_report

__version__: str
