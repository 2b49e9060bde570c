import lab
import pytest
import toys
from playwright.sync_api import expect

import hypcbm_nb as hc

expect.set_options(timeout=60_000)


# Playwright runs an event loop in this thread, which must not last into other tests.
@pytest.fixture(scope="module")
def browser():
    if not lab.CHROMIUM:
        pytest.skip("no Chromium on PATH")
    with lab.chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    with lab.new_page(browser, 1366, 768) as opened:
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
