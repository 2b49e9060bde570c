"""The entries of the site's API pages."""

import runpy
from pathlib import Path

import hypcbm_nb as hc
from hypcbm_nb.models.estimator import ConceptModel

Entry = runpy.run_path(Path(__file__).parents[1] / "scripts" / "api_entries.py")["Entry"]


def test_a_class_shows_its_parameters_as_a_list_and_its_methods():
    model, base = (Entry(each)._repr_markdown_() for each in (hc.SupCBM, ConceptModel))
    assert "\n- `k` (int): Descriptions kept per part.\n" in model and "`ConceptModel`" in model
    assert all(f"\n.{name}(" in base for name in ("fit", "explain", "teach", "save"))
    assert "set_fit_request" not in model  # scikit-learn adds it to each class
    assert "self," not in base and "(self" not in base and "hypcbm_nb." not in base
