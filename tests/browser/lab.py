"""Real JupyterLab and real browsers, for the browser tests, the benchmark and the screenshots."""

import contextlib
import io
import json
import math
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")
MARKUP = ["<img src=x onerror=alert(1)>", "</script><script>alert(2)</script>"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# No name resolves. Blocking by `page.route` would send every request through Python, and turn the cache off.
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_server(address, process):
    for _ in range(1800):
        assert process.poll() is None, "the server stopped"
        try:
            return urllib.request.urlopen(address, timeout=5).close()
        except urllib.error.HTTPError:
            return None
        except OSError:
            time.sleep(0.1)
    raise TimeoutError(address)


def chromium(playwright, **options):
    return playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET, **options)


def firefox(playwright, **options):
    """The system's own Firefox, through WebDriver BiDi. Playwright 1.66 sends a command that Firefox 157 lacks."""
    # The panel of downloads would take the focus from the page.
    options |= {"firefox_user_prefs": {"network.dns.disabled": True, "browser.download.alwaysOpenPanel": False}}
    return playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX, **options)


@contextlib.contextmanager
def new_page(browser, width, height, **options):
    """A page that cannot reach other hosts. `page.faults` collects attempts, console errors and dialogs."""
    page = browser.new_page(viewport={"width": width, "height": height}, **options)
    page.set_default_timeout(120_000)
    page.faults = faults = []

    def outside(url):
        return url.startswith("http") and not url.startswith("http://127.0.0.1:")

    page.on("request", lambda request: outside(request.url) and faults.append(request.url))
    page.on("console", lambda message: message.type == "error" and faults.append(f"{message.text} {message.location}"))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (dialog.type == "alert" and faults.append("alert"), dialog.accept()))
    yield page
    page.close()


@contextlib.contextmanager
def browser_page(width=1280, height=1100):
    with sync_playwright() as playwright, chromium(playwright) as browser, new_page(browser, width, height) as page:
        yield page


def command(page, name, **arguments):
    page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments])


@contextlib.contextmanager
def lab_server(folder, cells):
    """A JupyterLab of its own. Gives the address of a notebook of these cells, whose kernel is starting already."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [blank | {"source": source, "id": f"cell-{n}"} for n, source in enumerate(cells)]
    notebook = {"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 5}
    (folder / "explore.ipynb").write_text(json.dumps(notebook))
    # The kernel imports torch while the page loads.
    (folder / "startup.py").write_text("import hypcbm_nb.widgets.explorer as _")
    settings = {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        # Two browsers share the notebook, and would each be asked about the other's save.
        "docmanager-extension/plugin": {"autosave": False},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }
    for name, values in settings.items():
        file = folder / f"settings/@jupyterlab/{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    port, token = free_port(), secrets.token_hex(8)
    environment = {
        "JUPYTER_TOKEN": token,
        "PYTHONSTARTUP": str(folder / "startup.py"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--LabApp.extension_manager=readonly",
    ]
    with (folder / "lab.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=os.environ | environment, stderr=log
        )
    try:
        wait_for_server(f"http://127.0.0.1:{port}/api", server)
        session = {"path": "explore.ipynb", "name": "explore.ipynb", "type": "notebook", "kernel": {"name": "python3"}}
        urllib.request.urlopen(f"http://127.0.0.1:{port}/api/sessions?token={token}", json.dumps(session).encode())
        yield f"http://127.0.0.1:{port}/lab/tree/explore.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait()


@contextlib.contextmanager
def served(folder, *arguments):
    command = [sys.executable, "-m", "hypcbm_nb", "explore", *arguments, "--port=0", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as app:
        try:
            yield app, next(found for line in app.stdout for found in re.findall(r"http://127\.0\.0\.1:\S+", line))
        finally:
            app.terminate()


def open_notebook(page, address):
    page.goto(address)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'")
    page.evaluate("jupyterapp.shell.collapseLeft()")


@contextlib.contextmanager
def notebook_in_lab(page, folder, cells, run=True):
    """Open a notebook of these cells in a JupyterLab of its own."""
    with lab_server(folder, cells) as address, contextlib.closing(page):
        open_notebook(page, address)
        if run:
            command(page, "notebook:run-all-cells")
        yield


def drawn(page):
    """The nodes, labels and marks of the disk's last frame."""
    page.wait_for_function("document.querySelector('.hc-disk canvas')?.drawn?.nodes.length", timeout=150_000)
    return page.evaluate("document.querySelector('.hc-disk canvas').drawn")


def position(page, name):
    """Where a concept is on the page."""
    canvas = page.locator(".hc-disk canvas")
    canvas.scroll_into_view_if_needed()
    at, box = next(node["at"] for node in drawn(page)["nodes"] if node["name"] == name), canvas.bounding_box()
    return box["x"] + at[0], box["y"] + at[1]


RUN = """async (code) => {
  const future = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({ code });
  let printed = "";
  future.onIOPub = ({ content }) => (printed += content.name === "stdout" ? content.text : "");
  return [(await future.done).content, printed];
}"""
SHOW = """async (code) => {
  const { content } = jupyterapp.shell.currentWidget;
  content.activeCellIndex = content.widgets.length - 1;
  content.activeCell.model.sharedModel.setSource(code);
  await jupyterapp.commands.execute("notebook:run-cell");
}"""


def run(page, code):
    """Run code in the notebook's kernel, and return what it printed."""
    reply, printed = page.evaluate(RUN, code)
    assert reply["status"] == "ok", "\n".join(reply.get("traceback", ()))
    return printed.strip()


def show(page, code):
    """Make this the notebook's last cell, and run it."""
    page.evaluate(SHOW, code)


def settle(page):
    """Wait until the kernel has answered every panel."""
    page.wait_for_function("!document.querySelector('.hc[aria-busy=true]')")


def button(page, name):
    return page.locator(".hc").get_by_role("button", name=name, exact=True).first


def click(page, name):
    """Press a button of the explorer, and wait for what it does."""
    button(page, name).click()
    settle(page)


def find(page, concept):
    page.get_by_label("Find a concept").fill(concept)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=concept, exact=True)).to_be_visible()
    settle(page)


def switch(page, concept):
    find(page, concept)
    page.get_by_label(f"{concept} is present", exact=True).click()
    settle(page)


def wait_for_disk(page, condition):
    """Wait until the last frame meets a condition on its `marks`, `labels` and `nodes`."""
    frame = "document.querySelector('.hc-disk canvas').drawn"
    page.wait_for_function(f"(({{marks, labels, nodes}}) => marks && ({condition}))({frame})")


def wait_until_still(page):
    """Wait until the disk has stopped gliding."""
    page.evaluate(
        """async () => { const canvas = document.querySelector('.hc-disk canvas');
        for (let [last, still] = [null, 0]; still < 4; await new Promise(requestAnimationFrame)) {
          [last, still] = [canvas.drawn, canvas.drawn === last ? still + 1 : 0]; } }"""
    )


def drag(page, name):
    """Drag a node by (20, 15) pixels and check that it follows the pointer."""
    x, y = position(page, name)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 20, y + 15, steps=3)
    page.mouse.up()
    wait_until_still(page)
    assert math.dist(position(page, name), (x + 20, y + 15)) < 3


def check_that_markup_stays_text(page):
    for name in MARKUP:
        find(page, name)
    wait_until_still(page)
    page.mouse.move(*position(page, MARKUP[1]))
    expect(page.locator(".hc-disk canvas")).to_have_attribute("title", MARKUP[1])
    assert page.locator("img[src=x]").count() == 0 and page.faults == []


def point(locator):
    """Hover without the scrolling that Playwright does first in Firefox."""
    box = locator.bounding_box()
    locator.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def lit_corner(picture):
    """The (column, row) of the quarter that is brightest on the screen, once the picture has a heat map."""
    expect(picture.locator(".hc-heat")).not_to_have_css("background-image", "none")
    picture.evaluate("node => node.scrollIntoView({block: 'nearest'})")
    for _ in range(20):  # The map is decoded a moment after it is set.
        shot = Image.open(io.BytesIO(picture.page.screenshot(clip=picture.bounding_box()))).convert("L")
        pixels = np.asarray(shot.resize((2, 2), Image.Resampling.BOX), int)
        if np.ptp(pixels) > 20:
            return divmod(int(pixels.T.argmax()), 2)
    raise AssertionError("No corner is lit.")


def downloaded(page, folder, name="Download"):
    """Press a button, and return its file. Playwright gets no event for it from Firefox, so the folder is watched."""
    before = set(folder.iterdir())
    click(page, name)
    for _ in range(600):
        if (new := set(folder.iterdir()) - before) and not {file.suffix for file in new} & {".part", ".crdownload"}:
            (file,) = new
            if file.stat().st_size:
                return file
        page.wait_for_timeout(50)
    raise TimeoutError("Nothing was downloaded.")
