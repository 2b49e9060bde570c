import itertools
import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import lab
import pytest
import toys
from playwright.sync_api import expect

import hypcbm_nb as hc

MARKUP = ["<img src=x onerror=alert(1)>", "</script><script>alert(2)</script>"]
expect.set_options(timeout=30_000)


def marked(page, kind):
    frame = lab.drawn(page)
    return {node["name"] for node in frame["nodes"] if node["node"] in frame["marks"][kind]}


def wait_for_marks(page, condition):
    page.wait_for_function(f"(marks => {condition})(document.querySelector('.hc-disk canvas').drawn.marks)")


def drag(page, name):
    """Drag a node by (40, 30) pixels and check that it follows the pointer."""
    x, y = lab.position(page, name)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y + 30, steps=5)
    page.mouse.up()
    page.wait_for_timeout(200)
    assert lab.position(page, name) == pytest.approx((x + 40, y + 30), abs=2)


def test_select_drag_intervene_and_undo_in_jupyterlab(page, model, tmp_path):
    model.tree_.use("given")
    model.save(tmp_path / "model.safetensors")
    toys.images(1)[3].save(tmp_path / "truck.png")
    setup = f"import sys; sys.path.append({str(Path(toys.__file__).parent)!r}); import toys, hypcbm_nb as hc"
    show = "hc.explore(hc.load('model.safetensors', backbone=toys.backbone()), toys.images(5)[1:])"
    with lab.notebook_in_lab(page, tmp_path, [setup, show]):
        boxes = [label["box"] for label in lab.drawn(page)["labels"]]
        page.faults.clear()  # JupyterLab's own start-up asks for files that a new folder lacks.
        assert len(boxes) > 8
        for (x, y, w, h), (u, v, s, t) in itertools.combinations(boxes, 2):
            assert x + w <= u or u + s <= x or y + h <= v or v + t <= y
        drag(page, "animal")
        page.mouse.click(*lab.position(page, "cat-like"))
        expect(page.get_by_role("heading", name="cat-like")).to_be_visible()
        expect(page.locator(".hc-gallery button").first).to_contain_text("cat")
        wait_for_marks(page, "marks.branch.length")
        assert marked(page, "branch") == {"whiskers", "slit pupils"}

        prediction = page.get_by_label("The class to explain").locator("option").first
        expect(prediction).to_have_text("cat")
        page.get_by_label("cat-like is present").click()
        wait_for_marks(page, "marks.silenced.length")
        assert marked(page, "silenced") == {"cat-like", "whiskers", "slit pupils"}
        page.get_by_label("Find a concept").fill("snout")
        page.keyboard.press("Enter")
        page.get_by_label("a snout is present").click()
        expect(prediction).to_have_text("dog")
        page.get_by_role("button", name="Undo").click()
        page.get_by_role("button", name="Undo").click()
        wait_for_marks(page, "!marks.silenced.length")
        expect(prediction).to_have_text("cat")

        page.locator(".hc-upload input").set_input_files(tmp_path / "truck.png")
        expect(prediction).to_have_text("truck")
        page.get_by_text("The model: budget").click()
        expect(page.locator(".js-plotly-plot")).to_be_visible()
        page.set_viewport_size({"width": 900, "height": 1500})
        assert page.locator(".hc-columns").evaluate("row => row.scrollWidth <= row.clientWidth + 1")
        assert page.faults == []


@pytest.fixture(scope="module")
def hostile(tmp_path_factory, tiny_vit):
    """A saved model and its images, with markup in concept, class and file names."""
    folder, classes = tmp_path_factory.mktemp("hostile"), [MARKUP[0], "cat", "dog", "truck"]
    data = hc.load_images(toys.write_folder(folder / "photos", toys.images(10, classes=classes)))
    bank = toys.bank().with_links(toys.bank().links(toys.CLASSES), classes)
    bank = bank.rename("animal", MARKUP[1]).rename("car-like", MARKUP[0])
    hc.HypCBM(bank, tiny_vit).fit(data).save(folder / "model.safetensors")
    return folder


def check_that_markup_stays_text(page):
    drag(page, "vehicle")
    for name in MARKUP:
        page.get_by_label("Find a concept").fill(name)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    page.wait_for_timeout(600)
    page.mouse.move(*lab.position(page, MARKUP[1]))
    expect(page.locator(".hc-disk canvas")).to_have_attribute("title", MARKUP[1])
    assert page.locator("img[src=x]").count() == 0 and page.faults == []


def test_the_report_needs_no_kernel_or_network(page, hostile):
    report = hc.write_report(hc.load(hostile / "model.safetensors"), hostile / "photos", hostile / "report.html")
    page.goto(report.as_uri())
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    check_that_markup_stays_text(page)
    assert page.locator(".hc-gallery img").evaluate_all("images => images.filter(i => i.naturalWidth).length") == 6


def test_the_app_is_behind_a_token(page, hostile):
    command = [sys.executable, "-m", "hypcbm_nb", "explore", "model.safetensors", "photos", "--port=0", "--no-browser"]
    with subprocess.Popen(command, cwd=hostile, stdout=subprocess.PIPE, text=True) as app:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", app.stdout.readline()).group()
            home = address.split("?")[0]
            lab.wait_for_server(home + "api/kernels", app)
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.urlopen(home + "api/kernels/00000000-0000-0000-0000-000000000000")
            assert "/login" in urllib.request.urlopen(home).url
            page.goto(address, timeout=120_000)
            lab.drawn(page)
            page.get_by_text("The model: budget").click()
            expect(page.locator(".js-plotly-plot")).to_be_visible()
            check_that_markup_stays_text(page)
        finally:
            page.close()
            app.terminate()
