"""The size of the report and of the comparison page, their CPU time, and their speed in Chromium.

python tests/benchmarks/report_size.py [STUDIES:FEATURES ...]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import featmatch
from featmatch.comparison.page import comparison_page


def report_seconds(result, folder):
    """The CPU time of writing the report, but for its PCA."""
    stages = {}
    result.write(folder, progress=lambda stage, *_: stages.setdefault(stage, time.thread_time()))
    times = list(stages.values())
    after = list(stages).index("Writing the report") + 1
    return times[after] - times[after - 1]


def browser_seconds(path, tab, keys):
    """The page's CPU time to open, and for the slowest search, sort and key."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def clock():
            page.evaluate("new Promise((resolve) => requestAnimationFrame(resolve))")
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

        def timed(action, *arguments):
            start = clock()
            action(*arguments)
            return clock() - start

        def open_report():
            page.goto(path.as_uri())
            page.wait_for_selector("#table tbody tr")

        opening = timed(open_report)
        queries = "c", "compound 1", "m/z 301.14", ""
        search = max(timed(page.fill, "#search", query) for query in queries)
        page.click(f"#tabs button:has-text('{tab}')")
        sort = max(
            timed(heading.click) for heading in page.locator("#table th button:visible").all()
        )
        press = max(timed(page.keyboard.press, key) for key in keys)
    return opening, search, sort, press


def show(what, path, seconds, tab, keys):
    browser = ", ".join(f"{each:.2f}" for each in browser_seconds(path, tab, keys))
    print(f"{what} | {path.stat().st_size / 1e6:.1f} | {seconds:.2f} | {browser}", flush=True)


def main(sizes):
    print("page | MB | writing it (CPU s) | open, search, sort, key (CPU s)")
    for size in sizes:
        n_studies, n_features = map(int, size.split(":"))
        simulation = featmatch.simulate(n_studies=n_studies, n_features=n_features, case_rate=0.5)
        result = featmatch.match(simulation.studies, jobs=1)
        comparison = featmatch.compare(result, outcome="outcome")
        with tempfile.TemporaryDirectory() as folder:
            seconds = report_seconds(result, folder)
            what = f"report of {size}, {len(result.matches)} matches"
            show(what, Path(folder, "report.html"), seconds, "Accepted", "jfjr2u")

            start, path = time.process_time(), Path(folder, "compare.html")
            path.write_text(comparison_page(comparison.effects, comparison.methods), "utf-8")
            what = f"comparison of {size}, {len(comparison.effects)} features"
            show(what, path, time.process_time() - start, "All tested", "jjk")


if __name__ == "__main__":
    main(sys.argv[1:] or ["2:5000", "2:50000", "4:50000"])
