"""Every Python example in the manual runs, and every link leads somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert len(names) > 2


def test_links_lead_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    ]
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= {t for p, t in links if p == PAGES[0]}


def test_the_parameter_page_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "write_parameters.py"))["page"]()
    assert (ROOT / "docs" / "parameters.md").read_text("utf-8") == written
