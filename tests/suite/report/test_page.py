"""The report's files, and its page in headless Chromium."""

import re
import shutil

import numpy as np
import pytest

import shiftbench

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
HOSTILE = "</script><img src=http://localhost:9/x onerror=alert(1)>"
COMMAND = "shiftbench run single --set 'deploy={episodes=8}' --set 'seeds=[0]'"
NOISE = np.array([-0.1, 0, 0.1])


@pytest.fixture
def report(made_up, tmp_path):
    shared = {"command": COMMAND, "train_obs_bias": 0}
    clean, biased = shared | {"obs_bias": 0}, shared | {"obs_bias": 1, "shift": "obs_bias=1"}
    lines = [
        (label, mean + loss + NOISE, condition | {"train_flops": flops})
        for label, mean, flops in [("a", 9, 9e8), ("b", 10, 2e9), (HOSTILE, 5, 1e6)]
        for condition, loss in [(clean, 0), (biased, -2)]
    ]
    shiftbench.write_report(made_up(*lines), tmp_path)
    return tmp_path


def test_each_figure_is_linked_as_a_pdf(report):
    """One shift was swept and the costs differ, which makes two figures."""
    linked = re.findall(r'href="(figures/[^"]+)"', (report / "index.html").read_text("utf-8"))
    assert linked == [f"figures/target-v1-n-4-return-against-{x}.pdf" for x in ("obs-bias", "cost")]
    assert [(report / path).read_bytes()[:4] for path in linked] == [b"%PDF"] * 2


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_it_sorts_filters_and_explains_with_no_error_and_no_request(report):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page, trouble = browser.new_page(viewport={"width": 390, "height": 800}), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: trouble.append(message))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r))
        page.goto((report / "index.html").as_uri())
        table = page.locator("table").first

        def agents():
            return table.locator("tbody tr:not([hidden]) td:nth-child(2)").all_text_contents()

        assert agents() == ["b", "a", HOSTILE]
        table.get_by_text("Train FLOPs").click()
        table.get_by_text("Train FLOPs").click()
        assert agents() == [HOSTILE, "a", "b"]
        table.get_by_text("9.00 ± 0.25").click()
        assert page.locator("#source-command").text_content() == COMMAND.replace("[0]", "[0,1,2]")
        assert "8.9" in page.locator("#source-seeds").text_content()
        page.keyboard.press("Escape")
        page.get_by_role("searchbox").fill("onerror")
        assert agents() == [HOSTILE]

        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
        )
        assert trouble == []
        browser.close()
