"""A table of scores has the same columns, and needs the same ones, whatever scores it."""

import numpy as np
import pandas as pd
import pytest
from export_runners import C, Java

import quickset
from quickset.cli import main


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"loss": "quantile", "quantile": [0.1, 0.9]}, ["quantile_0.1", "quantile_0.9"]),
        ({"other_responses": ["z"]}, ["prediction_y", "prediction_z"]),
    ],
)
def test_python_java_and_c_name_predictions_alike(tmp_path, options, names):
    rows = pd.DataFrame({"a": np.arange(80) / 8, "b": 1, "c": "same", "d": 0})
    rows = rows.assign(y=rows.a**2, z=-rows.a)
    ignored = [] if "other_responses" in options else ["z"]
    run = quickset.train(
        rows, "y", n_estimators=2, ignored_columns=ignored, output=tmp_path / "m.qs", **options
    )
    rows[["a", "y"]].to_csv(path := tmp_path / "rows.csv", index=False, sep=";")
    assert main(["predict", str(run.path), str(path), "-o", str(tmp_path / "python.csv")]) == 0
    result = Java(run.model_, tmp_path).main("rows.csv", "java.csv")
    assert result.returncode == 0, result.stderr
    scores = pd.read_csv(tmp_path / "python.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "java.csv"), scores)
    np.testing.assert_allclose(scores[names], run.model.predict(rows))
    c = C(run.model_, tmp_path)
    assert [c.text("prediction_name", index) for index in range(3)] == [*names, None]
