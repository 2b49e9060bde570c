"""The HTML report, with no kernel and no network."""

import lab
import located
import pytest
import toys
from playwright.sync_api import expect

import hypcbm_nb as hc


@pytest.fixture(scope="module")
def report(marked_up):
    data = hc.load_images(marked_up / "photos")
    model = hc.HypCBM(marked_up / "bank.json", toys.backbone(), budget=3, budgets=(1,)).fit(data)
    return hc.write_report(located.located(model), data, marked_up / "report.html").as_uri()


def test_the_report(page, report):
    page.goto(report)
    expect(page.locator(".hc-point")).to_have_count(2)
    lab.drag(page, "vehicle")
    lab.check_that_markup_stays_text(page)
    assert page.locator(".hc-gallery img").evaluate_all("images => images.filter(i => i.naturalWidth).length") == 6
    assert len(set(page.locator(".hc-prediction").all_inner_texts())) == 4
    card = page.locator(".examples > section").last
    card.locator(".hc-reason").last.hover()
    assert lab.lit_corner(card.locator(".hc-photo")) == located.corner(
        card.locator(".hc-reason button").last.inner_text()
    )
    page.get_by_role("button", name="Show in the disk").last.click()
    expect(page.locator(".hc-disk canvas")).to_be_in_viewport(ratio=0.9)


def test_a_finger_on_the_disk_scrolls_the_page(browser, report):
    with lab.new_page(browser, 390, 800, has_touch=True, is_mobile=True) as page:
        page.goto(report)
        x, y = lab.position(page, "vehicle")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        touch = page.context.new_cdp_session(page)
        for kind, rise in [("Start", 0), *(("Move", 20 * step) for step in range(1, 8))]:
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y - rise}]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function("scrollY > 50")
