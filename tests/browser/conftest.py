import lab
import pytest


@pytest.fixture
def page():
    if not lab.CHROMIUM:
        pytest.skip("no Chromium on PATH")
    with lab.browser_page(1280, 1500) as opened:
        yield opened
