"""A page in the system's Chromium."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium_page():
    """Yields the page. Any script error or blocked resource on it fails the test."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    problems = []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Security" in line.text and problems.append(line.text))
        yield page
        browser.close()
    assert problems == []
