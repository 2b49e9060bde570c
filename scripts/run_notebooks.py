"""Run notebooks and store the outputs that the docs show.

python scripts/run_notebooks.py nbs/tutorials/*.ipynb

A widget needs a kernel, so its output is dropped. A figure gets an HTML twin that uses the site's copy of plotly.
"""

import os
import sys
from pathlib import Path
from typing import Any

import nbformat
import plotly.io
from nbclient import NotebookClient

PLOTLY = "application/vnd.plotly.v1+json"


def for_the_site(output: Any, name: str) -> Any:
    data = output.get("data", {})
    if PLOTLY in data:
        figure = {key: data[PLOTLY][key] for key in ("data", "layout")}
        data["text/html"] = plotly.io.to_html(figure, include_plotlyjs=False, full_html=False, div_id=name)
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
                    for_the_site(output, f"figure-{index}-{number}")
                    for number, output in enumerate(cell.outputs)
                    if output.get("name") != "stderr" and not any("widget" in kind for kind in output.get("data", {}))
                ]
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
    nbformat.write(notebook, file)


if __name__ == "__main__":
    os.environ |= {"HYPCBM_PROGRESS": "0", "PLOTLY_RENDERER": "plotly_mimetype"}
    for argument in sys.argv[1:]:
        run(Path(argument))
