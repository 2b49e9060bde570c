"""Take the pictures in nbs/images from the bundled leaves, in real JupyterLab.

python scripts/screenshots.py
"""

import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
CELLS = [
    "import hypcbm_nb as hc\ntrain, test = hc.load_images('sample-leaves').split()\n"
    "model = hc.HypCBM(budget=5).fit(train)",
    "hc.explore(model, test)",
    "hc.widgets.ConePlayground()",
]
REASONS = """
from PIL import Image
pictures, captions, right = [], [], model.predict(test) == test.labels
for label in ('rust', 'leaf miner', 'phoma'):
    # A faint reason has no outline.
    photo = next(p for p in test[right & (test.labels == label)] if model.explain(p).evidence.probability[0] > 0.5)
    look = model.explain(photo).contributions.concept[0]
    pictures.append(picture := Image.new('RGB', (496, 352), 'white'))
    picture.paste(model.locate(photo, look).overlay(496))
    picture.paste(model.examples(look, count=5).sheet(), (0, 254))
    captions.append(f'{label}, because of {look}')
hc.plots.gallery(pictures, captions, side=330)
"""


sys.path.insert(0, str(ROOT / "tests" / "browser"))
lab = importlib.import_module("lab")


def take(page: Any, out: Path) -> None:
    def shoot(selector: str, name: str) -> None:
        lab.settle(page)
        lab.wait_until_still(page)
        page.locator(selector).last.screenshot(path=out / f"{name}.png")

    page.locator(".hc-headline").wait_for()
    page.locator(".hc-explorer").screenshot(path=out / "overview.png")
    lab.click(page, "One photo")
    lab.drawn(page)
    page.get_by_label("Image number").fill("16")
    page.keyboard.press("Enter")
    lab.settle(page)
    page.locator(".hc-reason button").first.click()
    page.locator(".hc-tile .hc-heat[style*=url]").nth(11).wait_for()
    lab.click(page, "Centre")
    shoot(".hc-explorer", "explorer")
    page.get_by_label("View", exact=True).select_option("embedding")
    shoot(".hc-disk", "embedding")
    page.get_by_label("View", exact=True).select_option("tree")
    lab.click(page, "The model: budget, confusions and classes")
    shoot(".hc-panel-drawer", "model-panel")
    lab.command(page, "apputils:change-theme", theme="JupyterLab Dark")
    page.locator("#jupyterlab-splash").wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    page.get_by_role("switch").first.click()
    shoot(".hc-columns", "explorer-dark")


def main(out: Path) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        lab.browser_page(1366, 1900) as page,
        lab.notebook_in_lab(page, Path(folder), CELLS),
    ):
        page.locator("section.hc:has([name=eta])").screenshot(path=out / "playground.png", timeout=1_200_000)
        take(page, out)
        lab.command(page, "apputils:change-theme", theme="JupyterLab Light")
        lab.show(page, REASONS)
        row = page.locator("div:has(> div > img[alt*='because of'])")
        row.wait_for(timeout=600_000)
        row.evaluate("node => Object.assign(node.style, {width: 'max-content', fontSize: '20px', padding: '8px'})")
        row.screenshot(path=out / "reasons.png")


if __name__ == "__main__":
    main(ROOT / "nbs" / "images")
