import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from serving import serving
from tables import classes_of, mixed

import quickset

FIRST_JOB_MILLISECONDS = 600_000  # it may have to compile kernels


@pytest.mark.skipif(
    not (shutil.which("javac") and shutil.which("curl")), reason="needs javac and curl"
)
def test_from_an_upload_through_a_stopped_grid_to_java(page, downloaded, tmp_path):
    frame, y = mixed(1000, n_levels=6)
    frame = frame.assign(code=np.arange(1000) % 3, outcome=np.array(list("pqr"))[classes_of(y, 3)])
    frame.round(4).to_csv(tmp_path / "rows.csv", index=False)
    with serving(tmp_path / "workspace") as server:
        page.goto(server.address)
        assert "token" not in page.url
        page.set_input_files("[type=file]", tmp_path / "rows.csv")
        page.get_by_label("Type of code").select_option("category")
        page.wait_for_selector("select.changed")

        page.get_by_text("Train a model").click()
        page.select_option("#response", "outcome")
        page.check("[name=ignored_columns][value=d]")
        fields = {"n_estimators": "20", "holdout_fraction": "0.2", "learning_rate": "7"}
        for name, text in fields.items():
            page.fill(f"#{name}", text)
        page.get_by_text("Start training").click()
        assert "got 7" in page.locator(".invalid .problem").inner_text()
        page.fill("#learning_rate", "0.2:1:0.0001")  # far more than can finish
        page.get_by_text("Start training").click()

        page.wait_for_selector("#findings tbody tr:nth-child(3)", timeout=FIRST_JOB_MILLISECONDS)
        page.wait_for_selector("#curves .scatterlayer .trace")
        page.get_by_role("button", name="Stop").click()
        page.get_by_text("The model is the best candidate").wait_for(timeout=FIRST_JOB_MILLISECONDS)
        page.get_by_role("link", name="Leaderboard").click()
        assert "was stopped after" in page.locator(".notes").first.inner_text()
        page.get_by_role("link", name="learning_rate").click()
        page.wait_for_url("**sort=learning_rate")
        rates = page.locator("#leaderboard td:nth-child(2)").all_inner_texts()
        assert rates[:3] == ["0.2", "0.2001", "0.2002"]

        page.get_by_text("Open the best model").click()
        page.wait_for_selector("[data-drawn]")
        workspace, name = quickset.Workspace(server.workspace), page.url.rpartition("/")[2]
        diagonal = page.locator("#confusion .matrix").first.locator(".right").all_inner_texts()
        assert diagonal == [str(n) for n in np.diagonal(workspace.report(name).confusion_matrix)]

        page.get_by_role("link", name="Score", exact=True).click()
        page.wait_for_load_state()
        page.set_input_files("[type=file]", tmp_path / "rows.csv")
        scored = downloaded(page.get_by_text("Score the file").click)
        from_page = pd.read_csv(scored)

        page.get_by_text("Java Model").click()
        with page.expect_download() as download:
            page.locator("a[href$='download/java']").click()
        lines = page.locator("#java-lines").inner_text(), page.locator("#run-line").inner_text()
        subprocess.run(["sh", "-ec", "\n".join(lines)], cwd=tmp_path, check=True)
        source = (tmp_path / download.value.suggested_filename).read_text()
        assert source == download.value.path().read_text()
        assert source == page.locator("#java-source").text_content()

    model = workspace.model(name)
    kinds = {column.name: column.kind for column in model.model_.schema.columns}
    assert (kinds["code"], "d" in kinds) == ("category", False)
    expected = model.predict_proba(pd.read_csv(tmp_path / "rows.csv"))
    for scores in (pd.read_csv(tmp_path / "scores.csv"), from_page):
        np.testing.assert_allclose(scores.iloc[:, -3:], expected, rtol=1e-12)
