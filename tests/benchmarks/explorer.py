"""The explorer at 3,000 concepts and 10,000 images, in real JupyterLab.

python tests/benchmarks/explorer.py
"""

import importlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent.resolve()
SETUP = f"""
import sys; sys.path.append({str(HERE)!r})
from large_model import *
model, _, _ = large_model(3000, 100, 10_000)
data = hc.load_images(*large_data(100, 10_000))
model.predict(data)
print("fitted", "now")
"""
# One pointer move per frame, for two seconds.
DRAG = """async ([x, y]) => {
  const canvas = document.querySelector('.hc-disk canvas'), start = performance.now();
  let [frames, last] = [0, null];
  while (performance.now() - start < 2000) {
    const turn = (performance.now() - start) / 200;
    const at = {clientX: x + 90 * Math.cos(turn), clientY: y + 90 * Math.sin(turn)};
    canvas.dispatchEvent(new PointerEvent('pointermove', at));
    await new Promise(requestAnimationFrame);
    [frames, last] = [frames + (canvas.drawn !== last), canvas.drawn];
  }
  return 1000 * frames / (performance.now() - start);
}"""
# From the release of the button until the disk, the gallery and the switches all show the concept.
WATCH = """name => { window.repainted = new Promise(done => addEventListener('pointerup', async () => {
  const canvas = document.querySelector('.hc-disk canvas'), start = performance.now();
  const old = canvas.drawn.marks.selected;
  const shown = () => canvas.drawn.marks.selected !== old
    && document.querySelector(`[aria-label="${name} is present"]`)
    && [...document.querySelectorAll('h3')].some(heading => heading.textContent === name);
  do await new Promise(requestAnimationFrame); while (!shown());
  done(performance.now() - start);
}, {once: true, capture: true})) }"""

sys.path.insert(0, str(HERE.parent / "browser"))
lab = importlib.import_module("lab")
with (
    tempfile.TemporaryDirectory() as folder,
    lab.browser_page(1280, 1500) as page,
    lab.notebook_in_lab(page, Path(folder), [SETUP, "hc.explore(model, data)"], run=False),
):
    lab.command(page, "notebook:run-cell-and-select-next")
    page.get_by_text("fitted now").wait_for(timeout=600_000)
    start = time.perf_counter()
    lab.command(page, "notebook:run-cell")
    lab.drawn(page)
    print(f"First paint: {time.perf_counter() - start:.2f} s")
    delays, clicked = [], set()
    for _ in range(12):
        page.wait_for_timeout(700)
        frame = lab.drawn(page)
        label = next(each for each in frame["labels"] if each["name"] not in clicked)
        clicked.add(label["name"])
        box, (x, y, width, height) = page.locator(".hc-disk canvas").bounding_box(), label["box"]
        page.evaluate(WATCH, label["name"])
        page.mouse.click(box["x"] + x + width / 2, box["y"] + y + height / 2)
        delays.append(page.evaluate("repainted"))
    print(f"Click to repaint: median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms")
    page.get_by_role("button", name="Centre").click()
    centre = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    page.mouse.move(*centre)
    page.mouse.down()
    print(f"Dragging: {page.evaluate(DRAG, centre):.0f} frames a second")
    page.mouse.up()
    page.get_by_text("The model: budget").click()
    page.locator(".js-plotly-plot").wait_for()
    print(f"Plotly figures alive: {page.locator('.js-plotly-plot').count()}")
