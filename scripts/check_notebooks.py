"""Check that the package and the README are what the notebooks export, and that the notebooks are light and link.

python scripts/check_notebooks.py
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from write_readme import readme

ROOT = Path(__file__).parent.parent
LARGEST = 300_000


def modules(root: Path) -> dict[Path, str]:
    files = (root / "hypcbm_nb").rglob("*.py")
    return {file.relative_to(root): file.read_text("utf-8") for file in files if not file.stem.startswith("__")}


def exported() -> dict[Path, str]:
    """The modules of an export from nothing, so that one whose notebook is gone shows up too."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "nbs", Path(folder) / "nbs")
        shutil.copy(ROOT / "pyproject.toml", folder)
        subprocess.run(["nbdev-export"], cwd=folder, check=True)
        return modules(Path(folder))


def broken_links(file: Path, notebook: dict[str, Any]) -> Iterator[str]:
    """Links to files that are not there. `make docs` checks their anchors too."""
    prose = "\n".join("".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "markdown")
    for link in map(urlsplit, re.findall(r"\]\(([^) ]+)\)", re.sub(r"```.*?```|`[^`]*`", "", prose, flags=re.S))):
        if link.path and not link.scheme and not (file.parent / link.path).exists():
            yield f"{file} links to {link.path}, which is not there."


def problems() -> Iterator[str]:
    for file in (ROOT / "nbs").rglob("*.ipynb"):
        if ".ipynb_checkpoints" in file.parts:
            continue
        notebook = json.loads(file.read_text("utf-8"))
        outputs = json.dumps([cell.get("outputs") for cell in notebook["cells"]])
        yield from broken_links(file, notebook)
        if file.stat().st_size > LARGEST:
            yield f"{file} is over {LARGEST:,} bytes."
        if "widgets" in notebook["metadata"] or "jupyter.widget" in outputs:
            yield f"{file} holds widget state. Run scripts/run_notebooks.py on it."
    present, wanted = modules(ROOT), exported()
    for name in sorted(present.keys() | wanted.keys()):
        if present.get(name) != wanted.get(name):
            yield f"{name} " + ("is stale. Run nbdev-export." if name in wanted else "has no notebook. Delete it.")
    if (ROOT / "README.md").read_text("utf-8") != readme():
        yield "README.md is stale. Run scripts/write_readme.py."


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)
