"""`train`, validation and scoring read every column by the rules that training found."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quickset
from quickset.workflow.references import source_of
from quickset.workflow.scoring.api import Scoring

SMALL = {"n_estimators": 20, "learning_rate": 0.5, "n_jobs": 1}


@pytest.fixture
def saved(tmp_path):
    def save(name, header, rows):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text("\n".join([header, *rows]) + "\n")
        return path

    return save


def scored(model, data, **options):
    scoring = Scoring(model.model_, **options)
    batches = [each["prediction"] for each in scoring.batches(source_of(data, {}))]
    return np.concatenate(batches), scoring


@pytest.mark.parametrize("name", ["held.csv", "held/part.csv"])
def test_a_stored_validation_set_is_read_by_the_training_sets_rules(saved, tmp_path, name):
    rows = [
        f"{-9 if i % 4 == 0 else f'{i % 9 + 1}.200'};{i % 28 + 1}/{i % 3 + 1}/24;{i % 5:02};{i}"
        for i in range(100)
    ]
    held = [*rows[:12], "1.200;1/1/24;01;-9"]
    workspace, header = quickset.Workspace(tmp_path / "w"), "rent;day;code;y"
    workspace.add_data("rows", saved("t.csv", header, rows[12:]), missing=[-9], decimal=",")
    saved(name, header, held)
    workspace.add_data("held", tmp_path / name.partition("/")[0])
    run = quickset.train("rows", "y", validation="held", workspace=workspace, **SMALL)
    frame = pd.DataFrame([row.split(";") for row in held[:-1]], columns=header.split(";"))
    expected = np.mean((run.model.predict(frame) - np.arange(12)) ** 2)
    assert run.metrics["mse"] == pytest.approx(expected)
    assert "Validation rows skipped for having no response: 1." in run.notes


@pytest.mark.parametrize("low_memory", [False, True])
def test_a_file_its_frame_and_their_parquet_give_one_model(saved, tmp_path, low_memory):
    rows = [
        f"{i % 28 + 1}/{i % 12 + 1}/{40 + i % 50},{i % 40}.5 kg,{i % 30 or '?'},{i % 9 or '?'}"
        for i in range(300)
    ]
    frame = pd.read_csv(path := saved("t.csv", "born,mass,power,y", rows))
    frame.to_parquet(tmp_path / "t.parquet")
    options = SMALL | {"low_memory": low_memory, "classification": False}
    sources = path, frame, tmp_path / "t.parquet"
    models = [quickset.train(source, "y", **options).model for source in sources]
    expected = models[0].predict(frame)
    for model, source in zip(models, reversed(sources), strict=True):
        assert [each.kind for each in model.model_.schema.columns] == ["datetime", *["number"] * 2]
        assert_array_equal(scored(model, source)[0], expected)


@pytest.mark.parametrize(
    ("labels", "types", "classes"),
    [
        (["yes", "no", "NA", "?"], {"y": "category"}, ["no", "yes"]),
        (["yes", "no", "NA", ""], {}, ["no", "yes"]),
        (["01", "02", "NA", ""], {"y": "category"}, ["01", "02"]),
        (["EU", "NA", "NA", ""], {}, ["EU", "NA"]),
        (["EU", "NA", "NA", "?"], {"y": "category"}, ["EU", "NA"]),
    ],
)
def test_no_answer_is_no_class(saved, labels, types, classes):
    rows = [f"{i % 4},{labels[i % 4]}" for i in range(200)]
    held = saved("held.csv", "a,y", rows[:3] * 5)
    frame = pd.DataFrame({"a": np.arange(200) % 4, "y": labels * 50})
    for source in (saved("t.csv", "a,y", rows), frame):
        run = quickset.train(source, "y", types=types, validation=held, **SMALL)
        assert run.model.classes_.tolist() == classes
        assert any("Validation rows skipped" in note for note in run.notes) == ("NA" not in classes)
        assert quickset.evaluate(run.model, held).metrics["accuracy"] == 1


def test_declared_codes_of_a_file_keep_their_text(saved):
    path = saved("t.csv", "code,y", ["410,0.5", "410.0,10.5", "410.00,20.5"] * 50)
    model = quickset.train(path, "y", categorical_features=["code"], **SMALL).model
    assert_allclose(scored(model, path)[0][:3], [0.5, 10.5, 20.5], atol=0.01)


def test_a_headerless_file_scores_as_the_frame_that_pandas_makes_of_it(saved):
    path = saved("t.csv", "0.5,0,0", [f"{i + 0.5},{i},{i % 3}" for i in range(1, 99)])
    model, frame = quickset.train(path, "x0", **SMALL).model, pd.read_csv(path, header=None)
    for rows in (frame, frame[[2, 1]]):
        assert_array_equal(model.predict(rows), scored(model, path)[0])


def test_a_file_adds_levels_to_a_checkpoint_and_scoring_names_the_rest(saved):
    first = quickset.train(saved("a.csv", "shop,y", ["a,0.5", "b,1.5"] * 50), "y", **SMALL).model
    path = saved("b.csv", "shop,y", ["a,0.5", "b,1.5", "007,9.5", "d,-9.5"] * 50)
    _, scoring = scored(first, path)
    assert (
        scoring.unseen_levels == first.unseen(pd.read_csv(path)) == {"shop": {"007": 50, "d": 50}}
    )
    assert "'shop' (100): '007', 'd'" in scoring.unseen_note
    with pytest.raises(quickset.QuicksetError, match=r"'007'.*Strict"):
        scored(first, path, strict=True)
    for low_memory in (False, True):
        model = quickset.train(path, "y", checkpoint=first, low_memory=low_memory, **SMALL).model
        assert_allclose(scored(model, path, strict=True)[0][:4], [0.5, 1.5, 9.5, -9.5], atol=0.01)
