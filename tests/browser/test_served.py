"""`hypcbm explore FOLDER`, from a folder of photos to a saved model."""

import re
import subprocess
import sys
import urllib.error
import urllib.request

import lab
import psutil
import pytest
from playwright.sync_api import expect

import hypcbm_nb as hc


def kernels(app):
    running = (child for child in psutil.Process(app.pid).children(recursive=True) if child.status() != "zombie")
    return [child for child in running if "ipykernel_launcher" in child.cmdline()]


def test_work_outlives_the_page(page, marked_up, tiny_vit, tmp_path, monkeypatch):
    # The user's own python3 kernel, which cannot run the package.
    (tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    (tmp_path / "jupyter/kernels/python3/kernel.json").write_text('{"argv": ["false"], "language": "python"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    options = ["--concepts", marked_up / "bank.json", "--backbone", tiny_vit, "--port=0", "--no-browser"]
    (marked_up / "photos/cat/broken.png").write_text("not a picture")
    command = [sys.executable, "-m", "hypcbm_nb", "explore", marked_up / "photos", *options]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as app:
        try:
            address = next(found for line in app.stdout for found in re.findall(r"http://127\.0\.0\.1:\S+", line))
            home, original = address.split("?")[0], (tmp_path / "photos.safetensors").read_bytes()
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.urlopen(home + "api/kernels/00000000-0000-0000-0000-000000000000")
            assert "/login" in urllib.request.urlopen(home).url
            page.goto(address)
            lab.drawn(page)
            expect(page.locator(".hc-accuracy")).to_contain_text("on 12 held-out images")
            expect(page.locator(".hc-panel-bar")).to_contain_text("broken.png")
            lab.click(page, "The model")
            lab.check_that_markup_stays_text(page)
            page.get_by_label("Try a new phrase").fill("rust")
            lab.click(page, "Add to the model and refit")
            expect(page.locator(".hc-state")).to_contain_text("Unsaved edits, kept in a draft")

            (first,) = kernels(app)
            page.reload()
            expect(page.locator(".hc-edit")).to_contain_text("add 'rust', with a refit", timeout=150_000)
            first.wait(60)  # Sooner than an idle kernel would be culled.
            lab.click(page, "Save")
            assert "rust" in hc.load(tmp_path / "photos-edited.safetensors").concepts_
            assert (tmp_path / "photos.safetensors").read_bytes() == original
            (second,) = kernels(app)
        finally:
            app.terminate()
    expect(page.locator("#stopped")).to_contain_text("The explorer has stopped")
    second.wait(60)
