"""The page in headless Chromium."""

import shutil

import numpy as np
import pytest

import shiftbench

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
HOSTILE = "</script><img src=http://localhost:9/x onerror=alert(1)>"
NOISE = np.array([-0.1, 0, 0.1])


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_it_sorts_filters_and_explains_with_no_error_and_no_request(made_up, tmp_path):
    from playwright.sync_api import sync_playwright

    command = "shiftbench run single --set 'deploy={episodes=8}' --set 'seeds=[0]'"
    lines = [
        (label, mean + shift + NOISE, {"train_flops": flops, "shift": name, "command": command})
        for label, mean, flops in [("a", 9, 9e8), ("b", 10, 2e9), (HOSTILE, 5, 1e6)]
        for name, shift in [("", 0), ("obs_bias=1", -2)]
    ]
    shiftbench.write_report(made_up(*lines), tmp_path)
    assert all(path.read_bytes().startswith(b"%PDF") for path in tmp_path.glob("figures/*"))

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page, trouble = browser.new_page(viewport={"width": 390, "height": 800}), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: trouble.append(message))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r))
        page.goto((tmp_path / "index.html").as_uri())
        table = page.locator("table").first

        def agents():
            return table.locator("tbody tr:not([hidden]) td:nth-child(2)").all_text_contents()

        assert agents() == ["b", "a", HOSTILE]
        table.get_by_text("Train FLOPs").click()
        table.get_by_text("Train FLOPs").click()
        assert agents() == [HOSTILE, "a", "b"]
        table.get_by_text("9.00 ± 0.25").click()
        assert page.locator("#source-command").text_content() == command.replace("[0]", "[0,1,2]")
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
