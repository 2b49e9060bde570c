"""The explorer in real JupyterLab: at 3,000 concepts and 10,000 images, at 50,000 concepts, and on photos.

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
"""
LARGE_BANK = """
import resource
from large_tree import grown
shown.close()
model, data = grown(model, 50_000), data[:2000]
"""
PEAK = "print(f'{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}')"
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
shown.close()
source, bank = {!r}
train, data = hc.load_images(source).split()
model = hc.HypCBM(bank, budgets=()).fit(train)
"""


def summary(what, delays):
    print(f"{what}: median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms", flush=True)


def first_paint(page, title):
    page.locator(".hc").first.wait_for(state="detached")
    start = time.perf_counter()
    lab.show(page, "(shown := hc.explore(model, data))")
    lab.click(page, "One photo")
    lab.drawn(page)
    print(f"{title}. First paint: {time.perf_counter() - start:.2f} s", flush=True)


def on_the_disk(page, clicks):
    delays, clicked, box = [], set(), page.locator(".hc-disk canvas").bounding_box()
    for _ in range(clicks):
        lab.wait_until_still(page)
        label = next(each for each in lab.drawn(page)["labels"] if each["name"] not in clicked)
        clicked.add(label["name"])
        x, y, width, height = label["box"]
        page.evaluate(WATCH, label["name"])
        page.mouse.click(box["x"] + x + width / 2, box["y"] + y + height / 2)
        delays.append(page.evaluate("repainted"))
    summary("Click to repaint", delays)
    centre = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    for view in ("tree", "embedding"):
        page.get_by_label("View", exact=True).select_option(view)
        page.get_by_role("button", name="Centre").click()
        page.mouse.move(*centre)
        page.mouse.down()
        print(f"Dragging the {view}: {page.evaluate(DRAG, centre):.0f} frames a second", flush=True)
        page.mouse.up()


def heat_maps(page):
    rows, ready, stepped, jumped = page.locator(".hc-reason, .hc-seen"), [], [], []

    def point(row, delays):
        page.evaluate(UNTIL, HEAT)
        lab.point(row)
        delays.append(page.evaluate("repainted"))

    point(rows.first, [])  # The first map loads the encoder.
    for turn in range(8):
        page.wait_for_timeout(1000)
        if turn < 5:
            lab.click(page, "Next image")
        else:
            page.get_by_label("Image number").click()
            page.get_by_label("Image number").fill(str(7 * turn))
            page.keyboard.press("Enter")
            lab.settle(page)
        point(rows.first, stepped if turn < 5 else jumped)
        for row in rows.all()[1:4]:
            point(row, ready)
    summary("Pointing to heat map", ready)
    summary("The same, at once after stepping to the next photo", stepped)
    summary("The same, at once after jumping to any photo", jumped)


def lessons(page, name):
    """Each round marks two more images, as soon as the gallery has its heat maps."""
    page.get_by_label("Try a new phrase").fill(name)
    page.get_by_role("heading", name=name, exact=True).wait_for()
    unmarked, delays = page.locator(".hc-tile:not(:has([aria-pressed=true]))"), []
    for _ in range(4):
        page.locator(".hc-thumb .hc-heat[style*=url]").nth(11).wait_for()
        for tile, answer in ((unmarked.first, "Yes"), (unmarked.last, "No")):
            tile.get_by_label(answer, exact=True).click()
            lab.settle(page)
        page.evaluate(UNTIL, ["click", ".hc-trial", ["className"]])
        lab.click(page, "Learn from the marks")
        delays.append(page.evaluate("repainted"))
    summary(f"A lesson on {name!r} to its new gallery", delays)


sys.path.insert(0, str(HERE.parent / "browser"))
lab = importlib.import_module("lab")
with (
    tempfile.TemporaryDirectory() as folder,
    lab.browser_page(1280, 1500) as page,
    lab.notebook_in_lab(page, Path(folder), [""], run=False),
):
    lab.run(page, SETUP)
    first_paint(page, "3,000 concepts, 10,000 images")
    on_the_disk(page, 12)
    lab.run(page, LARGE_BANK)
    first_paint(page, "50,000 concepts, 2,000 images")
    on_the_disk(page, 4)
    print(f"The kernel's peak memory: {lab.run(page, PEAK)} GB; a matrix of all pairs would take 10")
    if photos := [str(Path(path).resolve()) for path in sys.argv[1:]]:
        lab.run(page, PHOTOS.format(photos))
        first_paint(page, "The photos")
        heat_maps(page)
        lessons(page, lab.run(page, "print(shown.session.explanation.contributions.concept[0])"))
        lessons(page, "lesion type B")
