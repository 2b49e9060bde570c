"""The grid and the switches in real JupyterLab, with 2,000 looks and 50,000 photos.

python tests/benchmarks/album.py

The photos are drawn and the encoder is a toy, so only the explorer's own work is timed.
"""

import importlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).parents[1].resolve()
SETUP = f"""
import sys; sys.path.append({str(TESTS)!r})
from dataclasses import replace
import numpy as np, spots, torch, hypcbm_nb as hc
from hypcbm_nb.correct.look_edits import with_looks
model = spots.model()
old, more = model.bottleneck_, 2000 - len(model.concepts_)
copies = old.scorer.take([n % len(old.concepts) for n in range(more)])
copies = replace(copies, points=copies.points * (1 + 0.05 * torch.randn(copies.points.shape)))
names = [*old.concepts, *(f"look {{n}}" for n in range(100, 100 + more))]
looks = [hc.Concept(name, (), (names[n // 4],), "look") for n, name in enumerate(names[-more:])]
new = with_looks(old, copies, looks, model.training_)
weight = torch.nn.functional.pad(old.head.weight, (0, more)) + 0.01 * (torch.rand(3, 2000) < 0.08)
model.bottleneck_ = replace(new, head=replace(old.head, weight=weight), path={{}})
few, rows = spots.images(100, 1), np.arange(50_000) % 300
photos = replace(few[rows], refs=[replace(few.refs[row], name=f"IMG_{{n}}.png") for n, row in enumerate(rows)])
"""
# From an event until the frame after the kernel's answer has been drawn.
UNTIL = """type => { window.answered = new Promise(done => addEventListener(type, async () => {
  const start = performance.now();
  do await new Promise(requestAnimationFrame); while (document.querySelector('.hc[aria-busy=true]'));
  done(performance.now() - start);
}, {once: true, capture: true})) }"""


def timed(title, event, steps):
    delays = []
    for step in steps:
        page.wait_for_timeout(700)
        page.evaluate(UNTIL, event)
        step()
        delays.append(page.evaluate("answered"))
    print(f"{title}: median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms", flush=True)


def choosing(label, count):
    return [lambda n=n: page.get_by_label(label).select_option(index=n % count) for n in range(1, 2 * count + 1)]


def typing(label, texts):
    return [lambda text=text: (page.get_by_label(label).fill(text), page.keyboard.press("Enter")) for text in texts]


sys.path.insert(0, str(TESTS / "browser"))
lab = importlib.import_module("lab")
with (
    tempfile.TemporaryDirectory() as folder,
    lab.browser_page(1440, 1000) as page,
    lab.notebook_in_lab(page, Path(folder), [""], run=False),
):
    page.set_default_timeout(300_000)
    lab.run(page, SETUP)
    start = time.perf_counter()
    lab.show(page, "hc.widgets.Explorer(hc.widgets.Session(model, photos[:2000], others=photos))")
    lab.click(page, "All photos")
    print(f"{page.locator('.hc-matches').inner_text()}, all scored: {time.perf_counter() - start:.0f} s", flush=True)
    for label, count in (("Filter by label", 4), ("Filter by prediction", 4), ("Filter by doubt", 5)):
        timed(label, "change", choosing(label, count))
    timed("Filter by concept", "change", typing("Filter by concept", [*(f"look {n}" for n in range(200, 206)), ""]))
    timed("The next page", "click", [lab.button(page, "Next page of photos").click] * 8)
    timed("Picking a photo", "click", [page.locator(".hc-pick").nth(n).click for n in range(8)])
    lab.click(page, "One photo")
    timed("A switch", "change", [page.get_by_role("switch").nth(n // 2).click for n in range(10)])
