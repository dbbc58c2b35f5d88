"""The pages in real Chromium, offline."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from jumar.cli.report import report
from jumar.report.charts import SIZE

pytestmark = pytest.mark.slow

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Whatever reaches past the window, other than inside a table that scrolls by itself.
OVERHANG = """() => [...document.body.querySelectorAll(':not(.scroll *)')]
    .filter(each => each.getBoundingClientRect().right > document.documentElement.clientWidth)
    .map(each => each.outerHTML.slice(0, 80))"""
PAGES = {
    "finished": "Training raised the reward",
    "failed": "Training failed after step 37",
    "running": "Training is running",
    "mine": "lr 3e-05 leads",
    "": "lr 3e-05 leads",
}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "These tests need Chromium on the PATH: apt-get install chromium fonts-noto-cjk"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET, timeout=300_000)


@pytest.fixture
def opened(browser, shown, tmp_path):
    """Opens a report, and checks afterwards that it asked for nothing and complained of nothing."""
    context, events = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}), []
    context.set_default_timeout(300_000)
    page, path = context.new_page(), tmp_path / "report.html"
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))

    def open_report(name):
        report([name] if name else [], shown.root / "results", output=path)
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert events == []


@pytest.mark.parametrize("name", PAGES)
def test_the_verdict_comes_first_and_nothing_scrolls_sideways(opened, name):
    page = opened(name)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert PAGES[name] in (verdict := page.locator("h2").first).inner_text()
        assert verdict.bounding_box()["y"] < 200
        assert page.evaluate(OVERHANG) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("path.line").first.bounding_box()["width"] > 10
    assert page.evaluate("[...document.querySelectorAll('nav a')].every(link => document.querySelector(link.hash))")


def test_model_output_is_text_and_a_spike_and_a_restart_are_drawn_in_place(opened, hostile):
    page = opened("finished")
    assert hostile in page.locator(".text").all_text_contents()
    assert (page.locator("script, img").count(), page.locator("header p").inner_text()) == (
        0,
        "用 GRPO 教模型做算术 <b>",
    )
    chart = page.locator("figure", has_text="Gradient norm")
    assert chart.locator(".band").evaluate("each => each.getBBox().y") < SIZE / 20
    assert chart.locator(".restart").evaluate("each => each.getBBox().x") == SIZE * 800 / 2000


def test_choosing_a_setting_singles_its_curves_out(opened):
    page = opened("mine")
    page.locator(".legend span", has_text="lr 1e-05").focus()
    curves = page.locator("figure").first.locator("g")
    opacities = curves.evaluate_all("all => all.map(each => +getComputedStyle(each).opacity)")
    assert (len(opacities), opacities.count(1)) == (9, 3)
