"""Run notebooks and store the outputs that the docs show.

python scripts/run_notebooks.py nbs/tutorials/*.ipynb

A widget needs a kernel, so its output is dropped.
"""

import os
import sys
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient


def for_the_site(output: Any) -> Any:
    if "execution_count" in output:
        output["execution_count"] = None
    return output


def run(file: Path) -> None:
    notebook = nbformat.read(file, 4)
    client = NotebookClient(notebook, resources={"metadata": {"path": file.parent}}, record_timing=False)
    with client.setup_kernel():
        for index, cell in enumerate(notebook.cells):
            if cell.cell_type == "code" and "#| eval: false" not in cell.source:
                client.execute_cell(cell, index)
                cell.execution_count = None
                # Warnings go to stderr and carry this machine's paths.
                cell.outputs = [
                    for_the_site(output)
                    for output in cell.outputs
                    if output.get("name") != "stderr" and not any("widget" in kind for kind in output.get("data", {}))
                ]
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
    nbformat.write(notebook, file)


if __name__ == "__main__":
    os.environ["HYPCBM_PROGRESS"] = "0"
    for argument in sys.argv[1:]:
        run(Path(argument))
