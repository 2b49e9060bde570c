"""The explorer in one real JupyterLab, with one kernel for all the tests."""

import contextlib
import functools
import itertools
import pickle
import re
from pathlib import Path

import lab
import located
import numpy as np
import pandas as pd
import pytest
import spots
import toys
from playwright.sync_api import Locator, expect

import hypcbm_nb as hc

# No name here is `model`, `data` or `image`, which "As code" used to assume.
SETUP = f"""
import sys; sys.path.append({str(Path(toys.__file__).parent)!r})
import copy, pathlib, pickle, located, spots, toys, hypcbm_nb as hc
from ipywidgets import HBox, Tab
fitted, cosines, cornered = pickle.loads(pathlib.Path("models.pickle").read_bytes())
fitted.tree_.use("given")
clear, noisy = toys.images(8, seed=2), toys.images(10, seed=3, noise=400)
"""
in_both_browsers = pytest.mark.parametrize("notebook", ["chromium", "firefox"], indirect=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def open_lab(folder, fitted, train):
    """Opens the notebook in a page. The server starts with the first, and its one kernel serves them all."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def address():
            started = stack.enter_context(lab.lab_server(folder, [""]))
            cosines = hc.baselines.PCBM(toys.bank(), toys.backbone(aligned=True), budgets=()).fit(train)
            (folder / "models.pickle").write_bytes(pickle.dumps([fitted("HypCBM"), cosines, located.model()]))
            return started

        yield lambda page: (lab.open_notebook(page, address()), lab.run(page, SETUP))


@pytest.fixture(scope="module")
def in_chromium(chromium, open_lab):
    with lab.new_page(chromium, 1366, 768) as page:
        open_lab(page)
        yield page


@pytest.fixture(scope="module")
def in_firefox(firefox, open_lab):
    with lab.new_page(firefox, 1366, 768) as page:
        open_lab(page)
        yield page


@pytest.fixture
def notebook(request):
    return request.getfixturevalue(f"in_{getattr(request, 'param', 'chromium')}")


@pytest.fixture
def explore(notebook):
    """Shows a new explorer on a new copy of the model, `mine`. No test may leave an error in the console."""

    def opened(images, shown="hc.explore(mine, {})", tab="One photo"):
        notebook.faults.clear()
        lab.show(notebook, f"mine = copy.deepcopy(fitted)\n(shown := {shown.format(images)})")
        expect(notebook.locator(".hc h3").first).to_be_visible()
        if "explore" in shown:
            expect(notebook.locator(".hc")).to_have_count(12)
            lab.click(notebook, tab)
        if "explore" in shown and tab == "One photo":
            lab.drawn(notebook)
        return notebook

    yield opened
    lab.run(notebook, "shown.close(); [path.unlink() for path in pathlib.Path().glob('*.safetensors')]")
    expect(notebook.locator(".hc")).to_have_count(0)
    assert notebook.faults == []


def marked(page, kind):
    frame = lab.drawn(page)
    return {node["name"] for node in frame["nodes"] if node["node"] in frame["marks"][kind]}


def tab_to(page, locator):
    """Reach a control by the Tab key alone."""
    target = locator.element_handle()
    back = target.evaluate("node => node.compareDocumentPosition(document.activeElement) & 4")
    for _ in range(150):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Shift+Tab" if back else "Tab")
    pytest.fail(f"Tab never reaches {locator}")


def press(page, name):
    tab_to(page, lab.button(page, name))
    page.keyboard.press("Enter")
    lab.settle(page)


@in_both_browsers
def test_the_first_screen_and_the_disk(explore):
    page = explore("clear[1:]")
    expect(page.locator(".hc-panel-concept .hc-steps")).to_be_in_viewport(ratio=1)
    for part in (".hc-photo", ".hc-panel-image .hc-bars >> nth=1", ".hc-disk canvas"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    labels = lab.drawn(page)["labels"]
    assert set(page.locator(".hc-reason button").all_inner_texts()) <= {label["name"] for label in labels}
    for (x, y, w, h), (u, v, s, t) in itertools.combinations([label["box"] for label in labels], 2):
        assert x + w <= u or u + s <= x or y + h <= v or v + t <= y
    lab.drag(page, "animal")
    page.mouse.click(*lab.position(page, "cat-like"))
    expect(page.locator(".hc-tile").first).to_contain_text("cat")
    expect(page.locator(".hc-tile").last).to_be_in_viewport()
    lab.wait_for_disk(page, "marks.branch.length")
    assert marked(page, "branch") == {"whiskers", "slit pupils"}

    page.get_by_label("cat-like is present").click()
    lab.wait_for_disk(page, "marks.silenced.length")
    assert marked(page, "silenced") == {"cat-like", "whiskers", "slit pupils"}
    lab.switch(page, "a snout")
    expect(page.locator(".hc-prediction")).to_have_text("dog")
    lab.click(page, "Undo")
    lab.click(page, "Undo")
    expect(page.locator(".hc-prediction")).to_have_text("cat")


@in_both_browsers
def test_heat_maps_follow_the_pointer_and_the_focus(explore):
    page = explore("(four := located.images(24, seed=1))", "hc.explore(cornered, {})")
    photo, rows = page.locator(".hc-photo"), page.locator(".hc-reason button, .hc-seen button")
    for name, point in (("car", lab.point), ("lamp", lab.point), ("person", Locator.focus)):
        point(rows.filter(has_text=name))
        likely = float(lab.run(page, f"print(cornered.locate(four[0], {name!r}).probability)"))
        expect(page.locator(".hc-caption")).to_have_text(f"{name}: {min(likely, 0.99):.0%} likely, found by its phrase")
        assert lab.lit_corner(photo) == located.CORNERS[name]
    page.keyboard.press("Enter")
    assert lab.lit_corner(page.locator(".hc-thumb").nth(3)) == located.CORNERS["person"]
    lab.click(page, "Borderline")
    nearest = lab.run(page, "print(four.names[abs(cornered.concept_proba(four)[:, 2] - 0.5).argmin()])")
    expect(page.locator(".hc-tile > button").first).to_have_attribute("title", nearest)
    lab.click(page, "Close this concept")
    expect(photo.locator(".hc-heat")).to_have_css("background-image", "none")


@in_both_browsers
def test_uploads_and_the_pasted_code(explore, folder):
    page = explore("clear[8:]")
    lab.click(page, "Next image")
    lab.switch(page, "animal")
    lab.click(page, "Make it permanent")
    lab.click(page, "The model: budget, confusions and classes")
    lab.click(page, page.locator(".hc-point").first.get_attribute("aria-label"))
    lab.switch(page, "wheels")
    lab.click(page, "As code")

    def check_the_code():
        printed = lab.run(page, page.locator(".hc pre").inner_text())
        assert printed == "ban 'animal': the model has this edit already\n" + lab.run(page, "print(shown.result)")

    expect(page.locator(".hc pre")).to_contain_text("mine.with_budget(1).intervene(clear[9], {'wheels': ")
    check_the_code()
    toys.images(1)[3].save(folder / "truck.png")
    for _ in range(2):
        lab.click(page, "Next image")
        page.locator(".hc-panel-image [type=file]").set_input_files(folder / "truck.png")
        expect(page.locator(".hc-photo img")).to_have_attribute("title", "truck.png")
    expect(page.locator(".hc pre")).to_contain_text("photo(-2)")
    check_the_code()
    dropped = page.evaluate_handle(
        "bytes => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(bytes)], 'd.png')); return d }",
        list((folder / "truck.png").read_bytes()),
    )
    page.locator(".hc-disk canvas").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.locator(".hc-photo img")).to_have_attribute("title", "d.png")
    # No browser decodes it, and no one message to the kernel holds it.
    toys.images(1)[3].resize((2100, 2100), 0).save(folder / "large.tif")
    page.locator(".hc-panel-image [type=file]").set_input_files(folder / "large.tif")
    expect(page.locator(".hc-photo img")).to_have_attribute("title", "large.tif")
    assert (
        lab.run(page, "print((s := shown.session).selection.photo.image.size, s.result.label)") == "(2100, 2100) truck"
    )
    lab.run(page, "renamed, mine = mine, None")
    expect(page.locator(".hc pre")).to_contain_text("print(renamed.")


def test_a_look_is_shown_by_its_crops_and_can_be_named(explore):
    page = explore("spots.images(3, 1)[2:]", "hc.explore(mine := spots.model(), {})")
    first = page.locator(".hc-pictured").first
    expect(first).to_contain_text("red look")
    assert first.locator("img").evaluate("image => image.naturalWidth") > 100
    lab.wait_for_disk(page, "nodes.some(node => node.picture)")
    first.locator("button").click()
    page.get_by_label("Rename this look").fill(lab.MARKUP[0])
    page.keyboard.press("Enter")
    expect(first).to_have_text(lab.MARKUP[0])
    expect(page.locator(".hc-panel-concept .hc-crops")).to_be_visible()
    assert lab.run(page, "print(mine.edits_[0].action, len(mine.edits_))") == "rename 1"


def test_panels_follow_edits_from_a_cell(explore):
    page = explore("clear")
    lab.run(page, "mine.add_concept('rust'); mine.ban('animal', refit=False); mine.ban('wheels', refit=False)")
    accuracy, errors = lab.run(page, "a = mine.score(clear); print(f'{a:.1%}', round(32 - 32 * a))").split()
    assert int(errors) > 4
    expect(page.locator(".hc-accuracy")).to_have_text(f"{accuracy} right on 32 held-out images")
    expect(page.locator(".hc-position")).to_contain_text(f"{errors} errors")
    lab.find(page, "rust")
    page.locator(".hc-edit", has_text="wheels").get_by_role("button", name="Take back").click()
    expect(page.locator(".hc-edit")).to_have_count(2)
    assert lab.run(page, "print(*(edit.concept for edit in mine.edits_))") == "rust animal"

    page.locator(".hc-edit", has_text="animal").get_by_role("button", name="breaks").click()
    expect(page.locator(".hc-position")).to_have_text(re.compile(r"1 of \d+ broken by edit 2"))
    expect(page.locator(".hc-panel-image")).to_contain_text("✗ wrong")
    expect(page.locator(".hc-true")).to_contain_text(re.compile("cat|dog"))
    lab.click(page, "Compare")
    page.locator(".hc-panel-drawer table").get_by_role("button").first.click()
    expect(page.locator(".hc-position")).to_contain_text("that only the other gets right")
    expect(page.locator(".hc-photo")).to_be_in_viewport()
    expect(page.locator(".hc-rival")).to_contain_text(re.compile("Before the edits: (cat|dog)"))


def test_a_finding_leads_to_its_images_and_a_double_click_acts_once(explore):
    page = explore("(animals := toys.images(20)[[row for row in range(80) if row % 4 in (1, 2)]])", tab="Checks")
    lab.click(page, "Run the checks")
    lab.run(page, """found = mine.audit(animals).query("concept != ''")""")
    concept, row = lab.run(page, "print(found.concept.iloc[0], found.images.iloc[0][0], sep='|')").split("|")
    finding = page.locator(".hc-finding", has=page.get_by_label(f"Done with {concept}", exact=True))
    finding.get_by_role("checkbox").click()
    expect(page.locator(".hc-panel-checks")).to_contain_text(re.compile(r"1 of \d+ findings done"))
    finding.get_by_role("checkbox").click()
    finding.get_by_role("button", name="Show").click()
    expect(page.get_by_role("heading", name=concept, exact=True)).to_be_in_viewport()
    expect(page.get_by_label("Image number")).to_have_value(row)
    lab.click(page, "Ban it")
    assert lab.run(page, f"print(mine.coef_[:, mine.concepts_.index({concept!r})].any())") == "False"
    expect(page.locator(".hc-shown-finding")).to_contain_text(f"Banned {concept!r}. Right before: ")
    lab.button(page, "Done, next").dblclick(delay=150)
    lab.settle(page)
    expect(page.locator(".hc-shown-finding")).not_to_contain_text("Banned")
    assert lab.run(page, "print(len(shown.session.checking.done))") == "1"


@in_both_browsers
def test_a_cue_that_the_model_uses_is_removed(explore, notebook):
    # Only the pink paper tells the classes apart.
    lab.run(notebook, "kinds, pink = dict(healthy=None, rust=None), dict(rust=(235, 170, 200))")
    lab.run(notebook, "twins = lambda seed: spots.images(12, seed, kinds, paper=pink)")
    fit = "hc.explore(mine := hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(twins(0)), {})"
    page = explore("twins(1)", fit, "Overview")
    on_pink = "print((mine.predict(spots.images(20, 2, {'a': None}, paper={'a': (235, 170, 200)})) == 'rust').mean())"
    on_grey = "print((mine.predict(spots.images(20, 2, {'a': None})) == 'rust').mean())"
    assert float(lab.run(page, on_pink)) - float(lab.run(page, on_grey)) > 0.9
    lab.click(page, "Check the photos")
    first = page.locator(".hc-finding").first
    expect(first).to_contain_text("The model uses it")
    first.locator(".hc-remedy button").click()
    expect(first).to_contain_text("Right before: 24 of 24")
    assert abs(float(lab.run(page, on_pink)) - float(lab.run(page, on_grey))) < 0.3


@in_both_browsers
def test_labels_are_put_right_in_the_grid_and_learned(explore, notebook, downloads):
    lab.run(notebook, "true = spots.images(12)[[2, 5, 8, *range(9, 36), 0, 1, 3, 4, 6, 7]]")
    lab.run(notebook, "mixed = true[:]; mixed.labels[:3] = 'mould'")
    fit = "hc.explore(mine := hc.HypCBM(None, spots.backbone(), budget=2, budgets=()).fit(mixed), {})"
    page = explore("spots.images(4, 1)", fit, "All photos")
    expect(page.locator(".hc-panel-photos .hc-matches")).to_have_text("48 photos")
    page.get_by_label("Filter by label").select_option(label="mould")
    page.get_by_label("Filter by part").select_option(label="training")
    expect(cells := page.locator(".hc-cell")).to_have_count(15)
    expect(cells.last.locator("img")).to_have_attribute("src", re.compile("^data:image"))
    cells.first.locator(".hc-pick").click()
    lab.settle(page)
    cells.nth(2).locator(".hc-pick").click(modifiers=["Shift"])
    expect(page.locator(".hc-picking")).to_contain_text("3 picked")
    lab.click(page, "Label as rust")
    expect(page.locator(".hc-stale")).to_contain_text("3 training photos relabelled")
    lab.click(page, "Refit, keeping the edits")
    expect(page.locator(".hc-stale")).to_contain_text("Refitted on 36 photos. Of the same 12 held-out photos")
    assert lab.run(page, "print((mine.training_photos.labels == true.labels).all())") == "True"
    sheet = pd.read_csv(lab.downloaded(page, downloads, "Download the labels"))
    assert sheet.dropna().label.tolist() == ["rust"] * 3 and set(sheet.note.dropna()) == {"corrected, was mould"}


@in_both_browsers
def test_dropped_photos_end_in_a_sheet(explore, downloads, tmp_path):
    page = explore("spots.images(15, 1)", "hc.explore(mine := spots.model(), {})", "Overview")
    files = sorted(toys.write_folder(tmp_path, spots.images(7, 3)).rglob("*.png"))[:20]
    dropped = page.evaluate_handle(
        """files => { const d = new DataTransfer();
        files.forEach((bytes, n) => d.items.add(new File([new Uint8Array(bytes)], `${n}.png`))); return d }""",
        [list(file.read_bytes()) for file in files] + [[1, 2, 3]],
    )
    page.locator(".hc-headline").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.locator(".hc-panel-new .hc-matches")).to_have_text("20 photos")
    expect(page.locator(".hc-skipped")).to_contain_text("1 file could not be read")
    model = spots.model()
    best = np.sort(model.predict_logits(files))
    expect((first := page.locator(".hc-cell").first).locator(".hc-name")).to_have_text(
        f"{(row := (best[:, -1] - best[:, -2]).argmin())}.png"
    )
    first.locator(".hc-pick").click()
    page.get_by_label("Label as another class").fill("scab")
    page.keyboard.press("Enter")
    expect(first).to_contain_text("by you")
    look = model.explain_class("rust").contributions.concept[0]
    page.get_by_placeholder("a concept…").fill(look)
    page.keyboard.press("Enter")
    expect(page.locator(".hc-panel-new .hc-chip")).to_contain_text(look)
    sheet = pd.read_csv(lab.downloaded(page, downloads, "Download the sheet"))[:20]
    assert sheet.predicted.tolist() == model.predict(files).tolist() and sheet["class"][row] == "scab"
    assert sheet.sure.tolist() == model.calibrate(spots.images(15, 1), risk=0.05).is_sure(files).tolist()
    assert np.allclose(sheet[f"share of {look}"], [model.locate(file, look).share for file in files], atol=1e-4)


@in_both_browsers
def test_looks_are_named_by_keys_and_a_spot_starts_a_lesson(explore):
    page = explore("(three := spots.images(3, 1))", "hc.explore(mine := spots.model(), {})", "Name the looks")
    title, names = page.locator(".hc-naming h3"), []
    expect(page.locator(".hc-naming [data-home]")).to_be_focused()
    for keys in ("nkbs 1\n", "k", "b", "u", "s"):
        names.append(title.inner_text())
        page.keyboard.type(keys)
        lab.settle(page)
        expect(title).not_to_have_text(names[-1])
    assert lab.run(page, "print(*(f'{e.action} {e.concept}' for e in mine.edits_), sep='|')").split("|") == [
        f"rename {names[0]}",
        f"split {names[2]}",
    ]
    assert lab.run(page, f"print(mine.tree_.resolve({names[0]!r}))") == "kbs 1"

    lab.run(page, "shown.session.show(2)")
    look = "mine.explain(three[2]).contributions.concept[0]"
    x, y, name = lab.run(page, f"print(*mine.locate(three[2], {look}).peak, {look})").split(" ", 2)
    expect(photo := page.locator(".hc-photo")).to_be_visible()
    side = photo.bounding_box()["width"] / 64
    photo.click(position={"x": int(x) * side, "y": int(y) * side})
    expect(page.locator(".hc-here")).to_contain_text(name)
    page.get_by_label("What is at this spot").fill("speck")
    page.keyboard.press("Enter")
    expect(page.locator(".hc-marks")).to_contain_text("1 yes")
    lab.click(page, "Learn from the marks")
    lab.button(page, "Keep").dblclick()
    expect(page.locator(".hc-edit").last).to_contain_text("Taught “speck”")
    expect(page.locator(".hc-earlier")).to_contain_text("on the same ones before the edits")
    assert lab.run(page, f"print(mine.locate(three[2], 'speck').mask[{y}, {x}])") == "True"
    assert not any(page.locator(".hc > .hc-problem").all_inner_texts())


def test_the_bar_follows_the_notebook(explore):
    page = explore("clear", tab="Overview")
    lab.run(page, "mine.ban('fur')")
    expect(page.locator(".hc-state")).to_contain_text("Unsaved edits")
    lab.run(page, "mine.save('by-a-cell.safetensors')")
    expect(page.locator(".hc-state")).to_have_text("Saved as by-a-cell.safetensors")
    lab.run(page, "mine = cosines")
    expect(page.locator(".hc-panel-bar")).to_contain_text("“mine” now stands for another model")


def test_a_choice_stays_made_and_a_suggestion_stays_true(explore):
    page = explore("noisy")
    for label in ("The classes to ban it for", "The class to reach"):
        page.get_by_label(label).select_option(label="truck")
    for place in (2, 3):
        lab.click(page, "Next error")
        expect(page.locator(".hc-position")).to_contain_text(f"{place} of ")
    page.get_by_label("Image number").fill(lab.run(page, "print(list(mine.predict(noisy)).index('cat'))"))
    page.keyboard.press("Enter")
    expect(page.locator(".hc-prediction")).to_have_text("cat")
    lab.click(page, "Suggest a fix")
    lab.click(page, "Apply")
    expect(page.locator(".hc-prediction")).to_have_text("truck")
    lab.click(page, "Reset")
    lab.switch(page, "animal")
    lab.click(page, "Make it permanent")
    assert lab.run(page, "print(mine.edits_[0].classes)") == "['truck']"
    expect(page.get_by_role("button", name="Apply")).to_have_count(0)


@in_both_browsers
def test_keys_stay_in_the_panels(explore):
    page = explore("clear[1:]")
    page.get_by_label("The class to compare with").focus()
    page.keyboard.type("dd")
    expect(page.get_by_label("The class to compare with").locator(":checked")).to_have_text("dog")
    slider = page.locator(".hc-controls [type=range]").first
    name = slider.get_attribute("aria-label").removeprefix("Activation of ")
    slider.focus()
    page.keyboard.press("ArrowDown")
    expect(page.get_by_label(f"Release {name}")).to_be_visible()
    expect(slider).to_be_focused()
    link = page.locator(".hc-controls .hc-name").last
    last = link.inner_text()
    link.focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=last, exact=True)).to_be_visible()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    expect(page.get_by_label(f"Release {last}")).to_be_visible()
    press(page, "The model: budget, confusions and classes")
    expect(page.locator(".hc-point")).to_have_count(3)


@in_both_browsers
def test_a_whole_job_by_keyboard(explore, folder):
    page = explore("clear")
    page.get_by_label("Image number").focus()
    tab_to(page, page.get_by_label("Try a new phrase"))
    page.keyboard.type("type B")
    expect(page.get_by_role("heading", name="type B", exact=True)).to_be_visible()
    tiles, marks = page.locator(".hc-tile > button:first-child"), 0
    for turn in range(3):
        wanted = [text.endswith("truck") for text in tiles.all_inner_texts()][:6]
        tab_to(page, tiles.first)
        page.keyboard.type("".join("ny"[yes] for yes in wanted))
        marks += sum(wanted)
        expect(page.locator(".hc-marks")).to_contain_text(f"{marks} yes")
        if turn < 2:
            press(page, "Next page")
    press(page, "Learn from the marks")
    expect(page.locator(".hc-trial")).to_contain_text("of 14 held-out images")
    assert all(text.endswith("truck") for text in tiles.all_inner_texts()[:6])
    assert lab.run(page, "print(len(mine.edits_))") == "0"
    page.keyboard.press("Enter")  # The focus is on "Keep".
    expect(page.locator(".hc-state")).to_contain_text("Unsaved edits")
    press(page, "Save")
    expect(page.locator(".hc-state")).to_contain_text("Saved as model-edited.safetensors")
    saved, fresh = hc.load(folder / "model-edited.safetensors", backbone=toys.backbone()), toys.images(10, seed=9)
    top = np.argsort(-saved.transform(fresh)[:, saved.concepts_.index("type B")])[:5]
    assert set(fresh.labels[top]) == {"truck"}


@in_both_browsers
def test_regions_new_classes_and_downloads(explore, folder, downloads):
    page = explore("clear", "hc.explore(mine := copy.deepcopy(cosines), {})")
    lab.find(page, "fur")
    box = page.locator(".hc-photo").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 9, box["y"] + box["height"] / 2, steps=2)
    page.mouse.up()
    expect(page.locator(".hc-chip")).to_contain_text("region")
    assert lab.run(page, "print(shown.session.teaching.lesson.side(True)[0].box)") == "(2, 0, 8, 4)"
    lab.click(page, "Learn from the marks")
    lab.click(page, "Discard")
    expect(page.locator(".hc-box")).to_have_count(0)

    name, vans = lab.MARKUP[0], toys.images(8, noise=20, classes=[*toys.CLASSES, "van"])[4::5]
    files = sorted((toys.write_folder(folder / "new", vans) / "van").iterdir())
    page.get_by_label("Try a new phrase").fill(name)
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    page.locator(".hc-lesson [type=file]").set_input_files(files[:6])
    expect(page.locator(".hc-marks")).to_contain_text("6 yes")
    lab.click(page, "Make it a class")
    lab.click(page, "Keep")
    expect(page.locator(".hc-edit")).to_contain_text(name)
    saved = hc.load(lab.downloaded(page, downloads), backbone=toys.backbone(aligned=True))
    assert len(saved.edits_) == 1 and saved.predict(files[6:]).tolist() == [name] * 2


def test_questions_put_an_error_right(explore):
    page = explore("noisy")
    truth, links = lab.run(page, "print(noisy.labels[shown.session.selection.photo.row])"), toys.bank()
    lab.click(page, "Let the model ask me")
    page.evaluate(
        """() => { window.ringed = new Set(); const canvas = document.querySelector('.hc-disk canvas');
        let drawn = canvas.drawn;
        Object.defineProperty(canvas, 'drawn', {get: () => drawn, set: (frame) => {
          (drawn = frame).ringed.forEach((name) => ringed.add(name)); }}); }"""
    )
    asked = []
    for key in ("s", None, None, None, None, None):
        asked.append(page.locator(".hc-asked b").inner_text())
        page.keyboard.press(key or "ny"[truth in links[asked[-1]].classes])
        expect(page.locator(".hc-asked")).not_to_have_text(f"Can you see {asked[-1]}?")
    assert len(set(asked)) == 6
    expect(page.locator(".hc-prediction")).to_have_text(truth)
    page.wait_for_function("names => [...ringed].some(name => !names.includes(name))", arg=asked)
    lab.click(page, "As code")
    assert lab.run(page, page.locator(".hc pre").text_content()) == lab.run(page, "print(shown.result)")


def test_the_chart_is_drawn_in_any_box_on_a_slow_machine(explore, notebook):
    throttle = notebook.context.new_cdp_session(notebook)
    throttle.send("Emulation.setCPUThrottlingRate", {"rate": 4})
    page = explore("clear", "Tab([HBox([hc.widgets.ModelPanel(mine, {})], layout=dict(width='400px'))])")
    expect(page.locator(".hc-point:visible")).to_have_count(3)
    throttle.send("Emulation.setCPUThrottlingRate", {"rate": 1})
    assert 200 < page.locator(".hc-chart").bounding_box()["width"] < 400
    assert page.locator(".hc-chart text").first.text_content() == "100%"


def test_progress_bars_leave_no_widgets_in_the_notebook(notebook):
    count = "print(len(sys.modules['ipywidgets'].widgets.widget._instances))"
    before = lab.run(notebook, count)
    lab.run(notebook, "%env HYPCBM_PROGRESS=1\nspots.images(4)\n%env HYPCBM_PROGRESS=0")
    assert lab.run(notebook, count) == before


# It ends the kernel, so it comes last.
def test_panels_say_when_their_kernel_is_gone(in_chromium):
    lab.show(page := in_chromium, "hc.explore(fitted, clear)")
    expect(page.locator(".hc-headline")).to_be_visible()
    said = "getComputedStyle(document.querySelector('.hc-panel-bar'), '::before').content.includes('restarted')"
    assert not page.evaluate(said)
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.wait_for_function(said, timeout=30_000)
