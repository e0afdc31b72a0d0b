"""The size of `report --html` for a million events, and how long headless Chromium takes to draw it."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from turns import UNSTALL, timed_ms


def measure(label: str, trace: Path) -> None:
    page = trace.with_name("page.html")
    subprocess.run([UNSTALL, "report", trace, "--html", page], check=True, capture_output=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def draw() -> None:
            tab = browser.new_page()
            tab.goto(page.as_uri())
            tab.wait_for_selector("canvas[data-view]")
            tab.close()

        seconds = statistics.median(timed_ms(draw) for _ in range(5)) / 1e3
    print(f"| {label} | {page.stat().st_size / 1e6:.1f} | {seconds:.2f} |")


def main() -> None:
    """Further traces can be given as arguments."""
    print("| Trace | Page, MB | Opens in, s |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace"
        trace.write_bytes(subprocess.check_output([Path(UNSTALL).with_name("make_trace"), "native", "1000000"]))
        measure("generated, 1,000,000 events", trace)
        for path in sys.argv[1:]:
            measure(Path(path).name, Path(shutil.copy(path, trace)))


if __name__ == "__main__":
    main()
