"""From a bare folder to named looks, checked labels and a sheet of results, by the browser alone.

python tests/benchmarks/folder_to_sheet.py LABELLED_FOLDER NEW_PHOTOS [SCREENSHOTS]

It counts clicks and keys, and times the machine. A person's time to look and to think is not in it.
"""

import importlib
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "browser"))
lab = importlib.import_module("lab")
photos, fresh, *shots = (Path(path).resolve() for path in sys.argv[1:])
COUNT = "window.hits = 0; addEventListener('pointerdown', () => hits++, true)"
NAMED = 10


def shoot(page, name):
    global start
    began = time.perf_counter()
    for scheme, width in (("light", 1440), ("dark", 600), ("dark", 1440), ("light", 600)) * len(shots):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 1000})
        page.wait_for_timeout(2500 if (scheme, width) == ("light", 1440) else 400)
        page.screenshot(path=shots[0] / f"{name}-{scheme}-{width}.png")
    page.set_viewport_size({"width": 1440, "height": 1000})
    start += time.perf_counter() - began


def done(page, step):
    lab.settle(page)
    print(f"{time.perf_counter() - start:5.0f} s, {page.evaluate('hits'):2} clicks: {step}", flush=True)


start = time.perf_counter()
with (
    tempfile.TemporaryDirectory() as folder,
    lab.served(folder, photos) as (_, address),
    lab.browser_page(1440, 1000) as page,
):
    page.set_default_timeout(600_000)
    page.add_init_script(COUNT)
    page.goto(address)
    page.locator(".hc-waiting, .hc-headline").wait_for()
    shoot(page, "waiting")
    done(page, page.locator(".hc-headline").inner_text())
    shoot(page, "overview")

    lab.click(page, "Check the photos")
    done(page, f"{page.locator('.hc-finding').count()} findings")
    shoot(page, "checks")
    while (relabel := page.locator(".hc-remedy button", has_text="Label it")).count():
        relabel.first.click()
        lab.settle(page)
    if page.locator(".hc-stale").is_visible():
        lab.click(page, "Refit, keeping the edits")
        done(page, page.locator(".hc-stale span").inner_text())

    lab.click(page, "All photos")
    shoot(page, "photos")
    lab.click(page, "Name the looks")
    shoot(page, "looks")
    for number in range(NAMED):
        page.keyboard.press("n")
        page.keyboard.type(f"finding {number + 1}\n")
        lab.settle(page)
    done(page, f"{page.locator('.hc-tally').inner_text()}, each with N, its name and Enter")

    lab.click(page, "New photos")
    with page.expect_file_chooser() as chooser:
        page.get_by_text("Choose a folder").click()
    chooser.value.set_files(fresh)
    done(page, page.locator(".hc-panel-new .hc-matches").inner_text())
    shoot(page, "new")
    if shots:
        lab.click(page, page.locator(".hc-panel-new .hc-cell .hc-name").first.inner_text())
        page.locator(".hc-photo").click()
        shoot(page, "photo")
        lab.click(page, "New photos")
    with page.expect_download() as download:
        lab.click(page, "Download the sheet")
    lab.click(page, "Save")
    sheet = pd.read_csv(download.value.path())
    done(page, f"a sheet of {len(sheet)} rows, {sheet.sure.sum()} of them sure")
    print(sheet.head().to_string(), page.faults, sep="\n")
