"""Plotly figures of the tables that `evaluate` returns."""

from hypcbm_nb.plots.charts import (
    ablation,
    anec,
    comparison,
    consistency,
    data_efficiency,
    diagnosis,
    intervention_response,
    removal,
    robustness,
    scaling_law,
    table,
    threshold,
)

__all__ = [
    "ablation",
    "anec",
    "comparison",
    "consistency",
    "data_efficiency",
    "diagnosis",
    "intervention_response",
    "removal",
    "robustness",
    "scaling_law",
    "table",
    "threshold",
]
