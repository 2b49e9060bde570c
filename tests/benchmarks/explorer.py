"""The explorer in real JupyterLab: at 3,000 concepts and 10,000 images, and then on photos with the default model.

python tests/benchmarks/explorer.py [LABELLED_PHOTOS BANK]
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
# From an event until the frame in which a part of the page has changed.
UNTIL = """([type, selector, property]) => { window.repainted = new Promise(done => addEventListener(type, async () => {
  const read = () => property.reduce((value, name) => value?.[name], document.querySelector(selector));
  const [start, old] = [performance.now(), read()];
  do await new Promise(requestAnimationFrame); while (read() === old);
  done(performance.now() - start);
}, {once: true, capture: true})) }"""
HEAT = ["pointerover", ".hc-photo .hc-heat", ["shows"]]
PHOTOS = """
source, bank = {!r}
train, test = hc.load_images(source).split()
hc.explore(hc.HypCBM(bank).fit(train), test)
"""


def summary(what, delays):
    print(f"{what}: median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms", flush=True)


def on_photos(page):
    ready, early, lessons = [], [], []
    for _ in range(6):
        lab.click(page, "Next image")
        rows = page.locator(".hc-reason")
        for delays, row in [(early, rows.first), *((ready, row) for row in rows.all()[1:4])]:
            page.evaluate(UNTIL, HEAT)
            row.hover()
            delays.append(page.evaluate("repainted"))
    summary("Pointing to heat map", ready)
    summary("The same, at once after changing the photo", early)
    rows.first.get_by_role("button").click()
    lab.settle(page)
    for tile in range(6):
        page.locator(".hc-tile").nth(tile).get_by_label("No" if tile % 2 else "Yes").click()
        lab.settle(page)
        page.wait_for_timeout(1000)
        page.evaluate(UNTIL, ["click", ".hc-trial", ["className"]])
        lab.click(page, "Learn from the marks")
        lessons.append(page.evaluate("repainted"))
    summary("A lesson to its new gallery", lessons)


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
    summary("Click to repaint", delays)
    page.get_by_role("button", name="Centre").click()
    centre = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    page.mouse.move(*centre)
    page.mouse.down()
    print(f"Dragging: {page.evaluate(DRAG, centre):.0f} frames a second")
    page.mouse.up()
    photos = [str(Path(path).resolve()) for path in sys.argv[1:]]
    if photos:
        lab.show(page, PHOTOS.format(photos))
        page.locator(".hc-reason[data-heat]").first.wait_for(timeout=3_600_000)
        on_photos(page)
