import lab
import pytest
import toys
from playwright.sync_api import expect, sync_playwright

import hypcbm_nb as hc

expect.set_options(timeout=30_000)


# Playwright runs an event loop in this thread, which must not last into other tests.
@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


def launched(playwright, name, downloads):
    if not getattr(lab, name.upper()):
        pytest.skip(f"no {name.title()} on PATH")
    with getattr(lab, name)(playwright, downloads_path=downloads) as opened:
        yield opened


@pytest.fixture(scope="module")
def chromium(playwright, downloads):
    yield from launched(playwright, "chromium", downloads)


@pytest.fixture(scope="module")
def firefox(playwright, downloads):
    yield from launched(playwright, "firefox", downloads)


@pytest.fixture
def page(chromium):
    with lab.new_page(chromium, 1366, 768) as opened:
        yield opened


@pytest.fixture(scope="session")
def marked_up(tmp_path_factory):
    """A folder of images and a bank, with markup in concept, class and file names."""
    folder, classes = tmp_path_factory.mktemp("marked-up"), [lab.MARKUP[0], "cat", "dog", "truck"]
    toys.write_folder(folder / "photos", toys.images(15, classes=classes))
    bank = toys.bank().with_links(toys.bank().links(toys.CLASSES), classes)
    bank.rename("animal", lab.MARKUP[1]).rename("car-like", lab.MARKUP[0]).save(folder / "bank.json")
    assert lab.MARKUP[1] in hc.load_concepts(folder / "bank.json")
    return folder
