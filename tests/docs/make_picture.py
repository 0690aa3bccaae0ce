"""Remake docs/images/report.png: the verdict and the review of a report on two simulated studies.

python tests/docs/make_picture.py
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import featmatch

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "report.png"
WIDTH = 1320


def main():
    studies = featmatch.simulate(n_features=3000).studies.values()
    result = featmatch.match(*studies, names=["cohort_a", "cohort_b"])
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        result.write(folder)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 1700})
        page.goto(Path(folder, "report.html").as_uri())
        page.wait_for_selector(".rivals")
        # Go to the first pair that has a serious rival.
        for _ in range(20):
            if not page.locator(".rivals td:nth-child(3) .tag.doubt").count():
                page.keyboard.press("j")
        box = page.locator("#desk").bounding_box()
        height = box["y"] + box["height"] + 14
        page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})


if __name__ == "__main__":
    main()
