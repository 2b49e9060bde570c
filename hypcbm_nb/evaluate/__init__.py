"""The papers' experiments and our own. Each returns a DataFrame, which `plots` can draw."""

from hypcbm_nb.evaluate.accuracy import ablation, anec, data_efficiency
from hypcbm_nb.evaluate.comparison import compare, generation_sweep, removal_curves, standard_methods, trimmed
from hypcbm_nb.evaluate.diagnosis import diagnose
from hypcbm_nb.evaluate.hierarchy import consistency, descendant_f1, grounding
from hypcbm_nb.evaluate.leakage import (
    concept_locality,
    concept_perturbation,
    concept_removal,
    cub_part_points,
    errors_fixed,
)
from hypcbm_nb.evaluate.responses import intervention_response
from hypcbm_nb.evaluate.stability import robustness

__all__ = [
    "ablation",
    "anec",
    "compare",
    "concept_locality",
    "concept_perturbation",
    "concept_removal",
    "consistency",
    "cub_part_points",
    "data_efficiency",
    "descendant_f1",
    "diagnose",
    "errors_fixed",
    "generation_sweep",
    "grounding",
    "intervention_response",
    "removal_curves",
    "robustness",
    "standard_methods",
    "trimmed",
]
