"""The tutorial and every Python example in the manual run, and every link leads somewhere."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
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


@pytest.mark.skipif(not (shutil.which("javac") and shutil.which("sh")), reason="needs javac and sh")
def test_the_tutorial_gives_what_it_says(tmp_path, monkeypatch):
    text = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    script = ['quickset() { "$PYTHON" -m quickset "$@"; }']
    for name, language, body in re.findall(
        r"(?:Save this as `(.*?)`[^\n]*\n\n)?^```(sh|csv|java)\n(.*?)^```", text, re.S | re.M
    ):
        script.append(body if language == "sh" else f"cat > {name} <<'END'\n{body}END")
    printed = subprocess.check_output(
        ["sh", "-ec", "\n".join(script)],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable},
        encoding="utf-8",
    )
    assert re.search(r"```text\n(.*?)```", text, re.S)[1] in printed
    report = printed.rpartition("Model of churned")[2]
    assert float(re.search(r"AUC +([\d.]+)", report)[1]) == pytest.approx(0.83, abs=0.015)
    ranked = re.findall(r"^(\w+) +\S+ +[\d.]+% ", report, re.M)
    assert {"months", "support_calls"} < set(ranked[:5]) and ranked[-1] == "age"

    monkeypatch.chdir(tmp_path / "churn")
    scores = pd.read_csv("scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv("java-scores.csv"), scores, rtol=1e-9)
    assert scores.p_yes[0] > 0.9 and scores.p_yes[1] < 0.1
    label, probability = printed.split()[-2:]
    assert (label, float(probability)) == ("yes", pytest.approx(scores.p_yes[0], rel=1e-12))

    from_shell = Path("Churn.java").read_text()
    exec(re.search(r"```py\n(.*?)```", text, re.S)[1], {})
    assert Path("Churn.java").read_text() == from_shell


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [(page.parent / path if path else page, anchor) for path, anchor in found]


def test_links_lead_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


def test_the_parameter_page_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "write_parameters.py"))["page"]()
    assert (ROOT / "docs" / "parameters.md").read_text("utf-8") == written
