import html
import io
import json
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from serving import serving
from tables import classes_of, mixed

import quickset
from quickset.cli import main
from quickset.model.file import model_bytes
from quickset.training.parameters import PARAMETERS
from quickset.web.submission import HIDDEN
from quickset.workflow.options import OPTIONS

MARKUP = "<i id=x>'\"&"
FRAME, Y = mixed(400, n_levels=5)
FRAME = FRAME.round(3).rename(columns={"a": MARKUP}).replace({"red": MARKUP})
FRAME["y"] = np.array([MARKUP, "plain"])[classes_of(Y, 2)]
CSV = FRAME.to_csv(index=False)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("workspace")) as server:
        server.upload("rows.csv", CSV).raise_for_status()
        options = {"n_estimators": "5", "n_folds": 2, "keep_splits": True, "report_by": [MARKUP]}
        server.job = server.start("rows", response="y", destination="first", **options)
        assert server.wait(server.job)["model"] == "first"
        yield server


@pytest.fixture(scope="module")
def model(server):
    return quickset.Workspace(server.workspace).model("first")


def code(server, path, name):
    return html.unescape(re.search(f'<pre id="{name}">(.*?)</pre>', server.get(path).text, re.S)[1])


def test_a_data_set_is_described_and_corrected(server):
    content = "zip;size;when\n1000;1,5;x\n2000;;y\n1000;inf;z\n"
    columns = server.upload("My towns.csv", content).json()["columns"]
    assert [(each["kind"], each["missing"]) for each in columns[:2]] == [
        ("number", 0),
        ("number", 1),
    ]
    assert columns[1]["first_values"] == [1.5, None, "inf"]
    again = server.upload("My towns.csv", content).json()
    assert again["name"] == "My towns-2" and "'My towns' was taken" in again["notes"][0]
    assert server.upload("a.csv", content, name="My towns").status_code == 409

    def corrected(**types):
        return server.patch("/api/data/My towns", json={"types": types}).json()["columns"]

    assert corrected(zip="category")[0]["first_values"] == ["1000", "2000", "1000"]
    assert "'when'" in corrected(when="number")[2]["problem"]
    assert server.get("/data/My towns").status_code == 200
    assert [each["kind"] for each in corrected(when=None)] == ["category", "number", "category"]
    assert server.delete("/api/data/My towns").status_code == 204
    assert server.get("/api/data/My towns").status_code == 404


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", b"", "{}"),
        ("a.parquet", b"text", "{}"),
        ("a.xlsx", b"text", "{}"),
        ("a.csv.gz", b"text", "{}"),
        ("a.pkl", b"text", "{}"),
        ("a.csv", b"x\n1\n", "[1]"),
        ("a.csv", b"x\n1\n", '{"separator": 5}'),
        ("a.csv", b"x\n1\n", '{"missing": {"a": 1}, "types": 7}'),
    ],
)
def test_a_bad_upload_is_explained(server, name, content, options):
    answer = server.upload(name, content, options=options)
    assert answer.status_code == 422
    assert str(server.workspace) not in answer.json()["error"]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"response": ""}, "response"),
        ({"learning_rate": "2"}, "learning_rate"),
        ({"max_depth": "3, deep"}, "max_depth"),
        ({"max_depth": "3, -1"}, "max_depth"),
        ({"max_depth": {"a": 1}}, "max_depth"),
        ({"validation": "rows", "n_folds": 3}, "n_folds"),
        ({"validation": ["rows"]}, "validation"),
        ({"destination": "first"}, "destination"),
        ({"sort_by": "auc"}, "sort_by"),
        ({"ntrees": 5}, "ntrees"),
        ({"separator": ";"}, "separator"),
    ],
)
def test_a_bad_option_is_refused_at_once_by_name(server, options, field):
    answer = server.post("/api/jobs", json={"data": "rows", "options": {"response": "y"} | options})
    assert (answer.status_code // 100, answer.json()["field"]) == (4, field)


def test_the_form_has_every_option(server):
    fields = set(re.findall(r'data-field="(\w+)"', server.get("/train").text))
    assert fields == {*PARAMETERS, *OPTIONS, "algorithm", "data"} - HIDDEN


def test_names_and_values_are_text_on_every_page(server):
    tabs = [f"/models/first{tab}" for tab in ("", "/java", "/score", "/reproduce")]
    forms = ["/train?data=rows", f"/train?job={server.job}", "/train?checkpoint=first"]
    for path in ("/data/rows", f"/jobs/{server.job}", *forms, *tabs):
        page = server.get(path).raise_for_status().text
        assert "<i id" not in page
        assert "i id=x" in page
    for path in (
        "/data",
        "/jobs",
        "/models",
        "/api",
        f"/data/rows?find={MARKUP}",
        f"/data/{MARKUP}",
    ):
        answer = server.get(path, headers={"Accept": "text/html"})
        assert answer.status_code < 500
        assert "<i id" not in answer.text


def test_rows_are_scored_as_in_python_by_many_at_once(server, model):
    rows = FRAME.astype(object).where(FRAME.notna(), None).to_dict("records")

    def scored(row):
        return server.post("/api/models/first/predict", json={"rows": [row]}).json()["columns"]

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(scored, rows[:60]))
    assert [each["p_plain"][0] for each in answers] == model.predict_proba(FRAME[:60])[
        :, 1
    ].tolist()
    assert [each["prediction"][0] for each in answers] == model.predict(FRAME[:60]).tolist()
    request = {"rows": [rows[0] | {"town": "new"}], "reasons": 3, "towards": "predicted"}
    answer = server.post("/api/models/first/predict", json=request).json()
    assert answer["unseen"]["town"] == 1
    assert answer["unseen_levels"] == model.unseen(request["rows"]) == {"town": {"new": 1}}
    assert answer["columns"]["reason_1"][0] in FRAME
    assert answer["columns"]["reasons_towards"] == answer["columns"]["prediction"]
    answer = server.post("/api/models/first/predict", json={"rows": [{"b": 1}]})
    assert (answer.status_code, "town" in answer.json()["error"]) == (422, True)


def test_a_file_is_scored(server, model):
    answer = server.post(
        "/api/models/first/score", files={"file": ("new.csv", CSV)}, data={"keep": "town"}
    )
    scores = pd.read_csv(io.BytesIO(answer.content))
    assert scores["town"].tolist() == FRAME["town"].tolist()
    np.testing.assert_allclose(scores["p_plain"], model.predict_proba(FRAME)[:, 1])


def test_each_request_is_told_its_own_warnings(server):
    def scored(content):
        files = {"file": ("new.csv", content)}
        return server.post("/api/models/first/score", files=files, data={"keep": "town"}).headers

    risky = FRAME.assign(town="=1+1").to_csv(index=False)
    for _ in range(2):
        headers = scored(risky)
        assert headers["X-Guarded-Cells"] == "400" and "apostrophe (400)" in headers["X-Notes"]
        assert "'town' (400" in headers["X-Notes"]
    assert "apostrophe" not in scored(CSV)["X-Notes"]
    (note,) = server.upload("joined.csv", "size,kind\n1,a\n2,b\n" * 2).json()["notes"]
    assert "header" in note and str(server.workspace) not in note
    assert note in html.unescape(server.get("/data/joined").text)


@pytest.mark.parametrize(("missing", "count"), [("-200,0", 1), ("-200, 0", 3), ("x, -200,0", 1)])
def test_a_missing_value_may_have_a_decimal_comma(server, missing, count):
    content = "level;n\n1,5;1\n-200,0;2\n0;3\n0;4\n"
    answer = server.upload("gas.csv", content, options=json.dumps({"missing": missing})).json()
    assert answer["columns"][0]["missing"] == count


def test_downloads(server, model):
    def fetched(path):
        return server.get(f"/api/models/first/{path}").raise_for_status().content

    assert fetched("download/qs") == model_bytes(model.model_)
    assert b"Confusion matrix" in fetched("download/html")
    assert pytest.importorskip("onnx").load_from_string(fetched("download/onnx")).graph.node
    assert len(pd.read_parquet(io.BytesIO(fetched("folds/fold_0_holdout.parquet")))) == 200
    assert server.get("/api/models/first/folds/report.json").status_code == 404
    assert len(server.get("/api/models/first/report").json()["folds"]) == 2


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("cc")), reason="needs curl and cc")
def test_the_shown_lines_work_as_pasted(server, tmp_path):
    for name in ("rows.csv", "train.csv"):
        (tmp_path / name).write_text(CSV)
    shown = [("/java", "c-lines"), ("/score", "file-line"), ("/score", "json-line")]
    lines = [code(server, f"/models/first{tab}", name) for tab, name in shown]
    script = "\n".join([*lines, code(server, "/api", "upload-line")])
    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True)
    assert '"p_plain"' in printed
    assert (tmp_path / "first.o").exists()
    assert len(pd.read_csv(tmp_path / "scores.csv")) == 400


def test_the_shown_lines_reproduce_the_run(server, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code(server, "/models/first/reproduce", "python-line"), names)
    assert model_bytes(names["result"].model_) == model_bytes(model.model_)
    assert main(shlex.split(code(server, "/models/first/reproduce", "shell-line"))[1:]) == 0
    again = quickset.Workspace(server.workspace).raw_model(f"{names['result'].name}-2")
    assert model_bytes(again) == model_bytes(model.model_)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_shown_line_that_is_refused_says_why_and_writes_nothing(server, tmp_path):
    (tmp_path / "rows.csv").write_text("größe,other\n1,2\n", encoding="utf-8")
    (tmp_path / "scores.csv").write_text("earlier")
    line = code(server, "/models/first/score", "file-line")
    result = subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert result.returncode and "The columns are 'größe', 'other'." in result.stderr
    assert (tmp_path / "scores.csv").read_text() == "earlier"
