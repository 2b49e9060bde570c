"""`hypcbm explore FOLDER`, from a folder of photos to a saved model."""

import urllib.error
import urllib.request

import lab
import psutil
import pytest
from playwright.sync_api import expect

import hypcbm_nb as hc


def kernels(app):
    running = (child for child in psutil.Process(app.pid).children(recursive=True) if child.status() != "zombie")
    return {child for child in running if "ipykernel_launcher" in child.cmdline()}


def one_photo(page):
    lab.click(page, "One photo")
    lab.drawn(page)


def ban(page, concept):
    lab.find(page, concept)
    lab.click(page, "Ban it")


def edits_in(path):
    return [edit.concept for edit in hc.load(path).edits_]


def test_work_outlives_the_page_another_tab_and_the_server(page, chromium, marked_up, tiny_vit, tmp_path, monkeypatch):
    # The user's own python3 kernel, which cannot run the package.
    (tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    (tmp_path / "jupyter/kernels/python3/kernel.json").write_text('{"argv": ["false"], "language": "python"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    photos, model = marked_up / "photos", tmp_path / "photos.safetensors"
    (photos / "cat/broken.png").write_text("not a picture")
    with lab.served(tmp_path, photos, "--concepts", marked_up / "bank.json", "--backbone", tiny_vit) as (app, address):
        home = address.split("?")[0]
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(home + "api/kernels/00000000-0000-0000-0000-000000000000")
        assert "/login" in urllib.request.urlopen(home).url
        page.goto(address, wait_until="commit")
        page.locator(".hc-headline").wait_for(timeout=300_000)
        original = model.read_bytes()
        hc.load(model).backbone_.encode_text(["rust"])  # From the cache, the kernel needs no encoder for it.
        one_photo(page)
        expect(page.locator(".hc-accuracy")).to_contain_text("on 12 held-out images")
        expect(page.locator(".hc-panel-bar")).to_contain_text("broken.png")
        lab.click(page, "The model: budget, confusions and classes")
        lab.check_that_markup_stays_text(page)
        page.get_by_label("Try a new phrase").fill("rust")
        lab.click(page, "Add to the model and refit")
        expect(page.locator(".hc-state")).to_contain_text("Unsaved edits, kept in a draft")
        lab.find(page, "fur")
        marked = page.locator(".hc-tile > button").first.get_attribute("title")
        lab.click(page, "Yes")

        (first,) = kernels(app)
        with lab.new_page(chromium, 1366, 768) as other:
            other.goto(address)
            one_photo(other)
            expect(other.locator(".hc-edit")).to_contain_text("Added “rust”")
            ban(other, "wheels")
            (second,) = kernels(app) - {first}
            other.goto("about:blank")
            second.wait(60)  # Sooner than an idle kernel would be culled.
        ban(page, "paws")
        expect(page.locator(".hc-panel-bar")).to_contain_text("saves its edits as photos-edited.safetensors")
    expect(page.locator("#stopped")).to_contain_text("The explorer has stopped")
    first.wait(60)

    with lab.served(tmp_path, photos) as (app, address):
        page.goto(address)
        one_photo(page)
        expect(page.locator(".hc-edit")).to_contain_text(["Added “rust”", "Banned “wheels”"])
        expect(page.locator(".hc-tile:has(.hc-yes[aria-pressed=true]) > :first-child")).to_have_attribute(
            "title", marked
        )
        for name in ("Learn from the marks", "Keep", "Save"):
            lab.click(page, name)
    assert edits_in(tmp_path / "photos-edited.safetensors") == ["rust", "paws"]
    assert edits_in(tmp_path / "photos-edited-2.safetensors") == ["rust", "wheels", "fur"]
    assert hc.load(tmp_path / "photos-edited-2.safetensors").edits_[1].refit
    assert model.read_bytes() == original and not (tmp_path / "photos.notes").exists()
