"""The HTML report, with no kernel and no network."""

import lab
import located
import pytest
import toys
from playwright.sync_api import expect

import hypcbm_nb as hc

CARDS = ".examples > section:has(.hc-reason)"


@pytest.fixture(scope="module")
def report(marked_up):
    data = hc.load_images(marked_up / "photos")
    model = hc.HypCBM(marked_up / "bank.json", toys.backbone(), budget=3, budgets=(1,)).fit(data)
    return hc.write_report(model, data, marked_up / "report.html").as_uri()


@pytest.fixture(scope="module")
def with_maps(tmp_path_factory):
    return hc.write_report(
        located.model(), located.images(24, seed=1), tmp_path_factory.mktemp("maps") / "r.html"
    ).as_uri()


@pytest.fixture(params=["chromium", "firefox"])
def page(request):
    with lab.new_page(request.getfixturevalue(request.param), 1366, 768) as opened:
        yield opened


def test_the_report(page, report, with_maps):
    page.goto(report)
    expect(page.locator(".hc-point")).to_have_count(2)
    lab.drag(page, "vehicle")
    lab.check_that_markup_stays_text(page)
    assert page.locator(".hc-gallery img").evaluate_all("images => images.filter(i => i.naturalWidth).length") == 6
    assert len(set(page.locator(".hc-prediction").all_inner_texts())) == 4
    page.get_by_role("button", name="Show in the disk").first.click()
    top = page.locator(CARDS).first.locator(".hc-reason:not(:has-text('(for ')) button").first.get_attribute("title")
    expect(page.locator("#concept h3")).to_have_text(top)
    expect(page.locator(".hc-disk canvas")).to_be_in_viewport(ratio=0.9)
    page.goto(with_maps)
    found = page.locator(".hc-reason").filter(has_not_text="(for ")
    cards = page.locator(CARDS).filter(has=found).all()[:2]
    assert cards
    for card in cards:
        (seen := card.locator(found).last).hover()
        assert lab.lit_corner(card.locator(".hc-photo")) == located.CORNERS[seen.locator("button").inner_text()]


def test_a_finger_on_the_disk_scrolls_the_page(chromium, report, with_maps):
    with lab.new_page(chromium, 390, 800, has_touch=True, is_mobile=True) as page:
        page.goto(report)
        x, y = lab.position(page, "vehicle")
        start = page.evaluate("scrollY")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        touch = page.context.new_cdp_session(page)
        for kind, rise in [("Start", 0), *(("Move", 20 * step) for step in range(1, 8))]:
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y - rise}]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function(f"scrollY > {start} + 50")
        page.goto(with_maps)
        (card := page.locator(CARDS).first).locator(".hc-reason button").first.tap()
        expect(card.locator(".hc-photo")).to_be_in_viewport(ratio=1)
