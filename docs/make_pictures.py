"""Makes the pictures of the README and of timelines.md, and the output that they quote.

    python docs/make_pictures.py

It runs the examples, and needs Chromium. A quoted block follows a comment `<!-- quote: NAME -->`.
"""

import ast
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

ROOT = Path(__file__).resolve().parents[1]
TIMELINES = ROOT / "docs" / "timelines.md"
PICTURES = ROOT / "docs" / "pictures"
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def run_example(browser: Browser, example: str, *arguments: str) -> tuple[Page, Any]:
    """Gives its page and its report."""
    with tempfile.TemporaryDirectory() as folder:
        html, report = Path(folder, "run.html"), Path(folder, "report.json")
        command = [
            sys.executable,
            "-m",
            "pallas_sim",
            "run",
            f"--html={html}",
            f"--report={report}",
        ]
        script = f"examples/{example}.py"
        done = subprocess.run([*command, script, *arguments], cwd=ROOT, capture_output=True)
        if done.returncode not in (0, 3):
            sys.exit(done.stderr.decode())
        page = browser.new_page(viewport={"width": 1000, "height": 900})
        page.goto(html.as_uri())
        return page, json.loads(report.read_text())


def source_of(example: str, function: str) -> str:
    text = (ROOT / "examples" / f"{example}.py").read_text()
    [node] = [node for node in ast.parse(text).body if getattr(node, "name", "") == function]
    return ast.get_source_segment(text, node) or ""


def select(page: Page, query: str, nth: int) -> None:
    """Selects the nth match, and takes the search's marks away again."""
    page.fill("#search", query)
    for _ in range(nth):
        page.press("#search", "Enter")
    page.fill("#search", "")


def photograph(page: Page, name: str) -> None:
    page.add_style_tag(content=".toolbar, #keys { display: none }")
    page.evaluate(NEXT_FRAME)
    page.locator("#timeline").screenshot(path=PICTURES / f"{name}.png")


def quote(document: Path, name: str, text: str) -> None:
    block = re.compile(rf"(<!-- quote: {name} -->\n```\w+\n).*?(```)", re.DOTALL)
    new, count = block.subn(lambda old: f"{old[1]}{text.rstrip()}\n{old[2]}", document.read_text())
    if count != 1:
        sys.exit(f"{document} has no place for the quote {name!r}")
    document.write_text(new)


def main() -> None:
    with sync_playwright() as playwright:
        # Grey edges of letters make far smaller files than coloured ones.
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        for name in ("single", "double"):
            page, report = run_example(browser, "double_buffering", name)
            quote(TIMELINES, f"{name}_source", source_of("double_buffering", name))
            quote(TIMELINES, name, report["kernels"][0]["text"])
            if name == "single":
                select(page, "wait for sems", nth=3)
            photograph(page, name)

        page, _ = run_example(browser, "double_buffering")
        photograph(page, "single_then_double")

        page, report = run_example(browser, "mixture_of_experts")
        quote(ROOT / "docs" / "program-time.md", "experts", report["program"]["text"])
        page.select_option("#level", index=0)
        photograph(page, "mixture_of_experts")

        _, report = run_example(browser, "mpmd_handover")
        # The notes have the cycle, which would change with the timing model.
        text = re.sub(r"(?m)(^ *= note: .*\n)+", "...\n", report["findings"][0]["text"])
        quote(ROOT / "README.md", "race", text)


if __name__ == "__main__":
    main()
