"""A page in one of the system's own browsers, driven by Playwright.

A test takes the `page` fixture (see conftest.py) and so runs once in each browser.
"""

import shutil
import time
from contextlib import contextmanager

import pytest

PROGRAMS = {"chromium": ["chromium", "chromium-browser"], "firefox": ["firefox-esr", "firefox"]}
# Playwright's usual protocol needs its own build of Firefox. This channel speaks WebDriver BiDi.
CHANNELS = {"firefox": "moz-firefox"}


@contextmanager
def launched(name, downloads):
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if program is None:
        pytest.skip(f"{name} is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright[name].launch(
            executable_path=program, channel=CHANNELS.get(name), downloads_path=downloads
        )
        yield browser
        browser.close()


@contextmanager
def watched_page(browser):
    """Yields a page. Any script error or blocked resource on it fails the test."""
    problems = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Security" in line.text and problems.append(line.text))
        yield page
    assert problems == []


def downloaded_by(action, page, downloads):
    """The file that `action` makes the browser save.

    Firefox announces no download that a script makes from a blob, so this watches the folder.
    """
    before, deadline = set(downloads.iterdir()), time.monotonic() + 120
    action()
    while time.monotonic() < deadline:
        page.wait_for_timeout(50)
        new = list(set(downloads.iterdir()) - before)
        if (
            len(new) == 1
            and new[0].suffix not in (".part", ".crdownload")
            and new[0].stat().st_size
        ):
            return new[0]
    raise TimeoutError("nothing was downloaded")
