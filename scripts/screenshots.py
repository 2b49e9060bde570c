"""Take the pictures in nbs/images from the bundled sample, in real JupyterLab.

python scripts/screenshots.py
"""

import importlib
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
CELLS = [
    "import hypcbm_nb as hc\ntrain, test = hc.load_images('sample').split()\nmodel = hc.HypCBM('sample', "
    "budgets=(1, 2, 5, 20)).fit(train)",
    "hc.explore(model, test)",
    "hc.widgets.ConePlayground()",
]


def main(out: Path) -> None:
    sys.path.insert(0, str(ROOT / "tests" / "browser"))
    lab = importlib.import_module("lab")
    with (
        tempfile.TemporaryDirectory() as folder,
        lab.browser_page(1280, 1900) as page,
        lab.notebook_in_lab(page, Path(folder), CELLS),
    ):

        def shoot(selector: str, name: str) -> None:
            page.wait_for_timeout(1200)
            page.locator(selector).last.screenshot(path=out / f"{name}.png")

        page.mouse.click(*lab.position(page, "goods vehicle"))
        page.get_by_role("button", name="Centre").wait_for()
        page.wait_for_timeout(800)
        page.get_by_role("button", name="Centre").click()
        shoot(".hc-columns", "explorer")
        page.get_by_text("The model: budget").click()
        page.locator(".hc-chart").wait_for()
        shoot(".hc-panel-drawer", "model-panel")
        shoot("section.hc", "playground")
        page.get_by_label("View", exact=True).select_option("embedding")
        shoot(".hc-disk", "embedding")
        page.get_by_label("View", exact=True).select_option("tree")
        page.set_viewport_size({"width": 900, "height": 1900})
        lab.command(page, "apputils:change-theme", theme="JupyterLab Dark")
        page.wait_for_timeout(2500)
        page.get_by_role("switch").first.click()
        shoot(".hc-columns", "explorer-dark")


if __name__ == "__main__":
    main(ROOT / "nbs" / "images")
