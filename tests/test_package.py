import ast
import shutil
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import hypcbm_nb as hc

ROOT = Path(__file__).parent.parent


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


def private_imports(root):
    """Underscore names imported from another package. ruff sees only those from outside `hypcbm_nb`."""
    for file in (root / "hypcbm_nb").rglob("*.py"):
        parts = file.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1])).split(".")
                yield from (a.name for a in node.names if a.name.startswith("_") and source[:2] != list(parts[:2]))


def test_no_package_imports_anothers_underscore_names():
    assert list(private_imports(ROOT)) == []


def test_each_check_of_the_architecture_can_fail(tmp_path):
    shutil.copytree(ROOT / "hypcbm_nb", tmp_path / "hypcbm_nb", ignore=shutil.ignore_patterns("assets", "__pycache__"))
    for name in (".importlinter", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    faults = {
        "common/up": "from ..sparse import head",
        "backbones/aside": "from ..geometry import cones",
        "lifts/aside": "from ..sparse import head",
        "hierarchy/aside": "from ..data import load",
        "storage/root": "import hypcbm_nb",
        "plots/hen": "from . import egg",
        "plots/egg": "from . import hen",
        "evaluate/prying": "from ..sparse.head import _Path\nprint(_Path._floor)",
    }
    for name, code in faults.items():
        (tmp_path / "hypcbm_nb" / f"{name}.py").write_text(code)

    def output(program, *arguments):
        command = [Path(sys.executable).with_name(program), *arguments, "--no-cache"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "Contracts: 0 kept" in output("lint-imports") and "`_floor`" in output("ruff", "check", "hypcbm_nb/evaluate")
    assert list(private_imports(tmp_path)) == ["_Path"]
