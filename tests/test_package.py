import subprocess
import sys

import pytest

import hypcbm_nb as hc


def test_listing_the_names_imports_nothing_heavy():
    program = """
import sys, hypcbm_nb as hc
assert "HypCBM" in dir(hc) and "anec" in dir(hc.evaluate) and "anec" in dir(hc.plots) and "Disk" in dir(hc.widgets)
assert hc.__version__ and not {"torch", "pandas", "plotly"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", ["baselines", "evaluate", "plots", "widgets", None])
def test_every_listed_name_exists(name):
    package = getattr(hc, name) if name else hc
    assert all(hasattr(package, public) for public in package.__all__) and not hasattr(package, "no_such_name")
