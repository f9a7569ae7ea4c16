from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import quickset
from quickset.cli import main
from quickset.data.files import reading
from quickset.estimators.model_io import estimator_of
from quickset.reports.drift import stability
from quickset.reports.report import Drift, Report


def rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["income", "idle"])
    frame["shop"] = rng.choice(["north", "south", "east"], n_rows, p=[0.5, 0.3, 0.2])
    frame["town"] = [f"t{code:03}" for code in rng.integers(0, 300, n_rows)]
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, n_rows), "D")
    frame["member"] = rng.random(n_rows) < 0.3
    y = 2 * frame.income + (frame.shop == "north") + rng.normal(size=n_rows)
    return frame.assign(idle=frame.idle.where(rng.random(n_rows) > 0.1), y=y)


OLD, NEW = rows(3000, 0), rows(3000, 1)
MOVED = NEW.assign(
    income=NEW.income + 1,
    idle=NEW.idle.where(NEW.index % 2 == 0) + 3,
    shop=NEW.shop.replace("east", "west"),
)


@pytest.fixture(scope="module")
def model():
    return quickset.train(OLD, "y", n_estimators=20, max_depth=3).model


def by_column(found):
    return pd.DataFrame(found.columns).set_index("column")


def psi(before, now):
    return ((now - before) * np.log(now / before)).sum()


def test_rows_like_the_training_rows_are_stable():
    model = quickset.train(OLD, "y").model
    same, alike, few = (quickset.drift(model, data) for data in (OLD, NEW, NEW[:25]))
    assert (same.score_psi, max(same.columns["psi"])) == (0, 0)
    assert {alike.score_verdict, *alike.columns["verdict"]} == {"stable"}
    assert {few.score_verdict, *few.columns["verdict"]} == {"stable", "too few rows"}


def test_shifts_are_measured_and_weighed_by_importance(model):
    found = quickset.drift(model, MOVED.drop(columns="y"))
    table = by_column(found)
    edges = [-np.inf, *OLD.income.quantile(np.arange(1, 10) / 10, "midpoint"), np.inf]
    assert table.psi["income"] == pytest.approx(
        psi(0.1, np.histogram(MOVED.income, edges)[0] / 3000)
    )
    assert table.index[0] == "income" and table.psi["idle"] > table.psi["income"]
    assert table.verdict[["income", "shop", "town"]].tolist() == ["large", "large", "stable"]
    assert table.loc["idle", ["missing_before", "missing"]].tolist() == pytest.approx(
        [OLD.idle.isna().mean(), MOVED.idle.isna().mean()]
    )
    assert table.loc["shop", ["missing", "unseen"]].tolist() == [0, (NEW.shop == "east").mean()]
    shares = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert found.weighted_psi == pytest.approx((table.psi * shares).sum())
    assert found.score_verdict == "large" and found.bins["member"]["bin"] == ["false", "true"]
    assert found.bins["day"]["bin"][0].startswith("up to 2024-01-")
    assert Drift.from_json(found.to_json()) == found and 'id="drift"' in found.to_html()
    report = quickset.evaluate(model, MOVED)
    assert report.drift.columns == found.columns and "Drift by column" in str(report)
    assert Report.from_json(report.to_json()) == report


def test_a_shift_among_many_rare_levels_is_seen(model):
    assert by_column(quickset.drift(model, NEW[NEW.town < "t150"])).verdict["town"] == "large"


def test_a_file_in_batches_gives_what_a_frame_does(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reading, "BATCH_CELLS", 1)
    model.save("m.qs")
    MOVED.iloc[:, ::-1].to_csv("new.csv", index=False)
    assert main(["drift", "m.qs", "new.csv", "-o", "d.json"]) == 0
    assert Drift.from_json((tmp_path / "d.json").read_text()) == quickset.drift(model, MOVED)
    assert "income" in capsys.readouterr().out


def test_a_model_without_a_profile_needs_reference_rows(model, monkeypatch):
    bare, expected = estimator_of(replace(model.model_, profile=None)), quickset.drift(model, MOVED)
    with pytest.raises(quickset.QuicksetError, match="Give reference rows"):
        quickset.drift(bare, MOVED)
    assert replace(quickset.drift(bare, MOVED, OLD), against="training") == expected
    monkeypatch.setattr("quickset.workflow.review.drifting.SAMPLE_ROWS", 2000)
    sampled = quickset.drift(bare, MOVED, OLD.sort_values("income"))
    assert 0 < abs(sampled.score_psi - expected.score_psi) < 0.1
    with pytest.raises(quickset.QuicksetError, match="no rows"):
        quickset.drift(model, NEW[:0])


def test_sparse_rows_many_classes_and_offsets():
    X = np.maximum(np.random.default_rng(0).normal(size=(900, 4)), 0)
    model = quickset.QuicksetClassifier(n_estimators=3)
    model.fit(csr_array(X), X[:, :3].argmax(axis=1), offset=X[:, 1:])
    assert quickset.drift(model, csr_array(X)) == quickset.drift(model, X, None)
    assert quickset.drift(model, X).score_psi == 0
    assert quickset.drift(model, X * [1, 1, 0, 1]).score_scale == "log-odds of 2"


def test_one_stray_value_among_many_rows_is_no_drift():
    assert stability(np.array([[20, 20, 0], [10**6, 10**6, 1]]))[0] < 1e-6


def test_a_long_tail_of_levels_is_no_drift():
    tickets = np.random.default_rng(0).integers(0, 4000, (2, 3000)).astype(str)
    old, new = (
        rows.assign(town=np.char.add("t", own))
        for rows, own in zip((OLD, NEW), tickets, strict=True)
    )
    model = quickset.train(old, "y", n_estimators=2, categorical_features=["town"]).model
    same, alike, other = (
        by_column(quickset.drift(model, data)) for data in (old, new, NEW.assign(town="x"))
    )
    assert (same.psi["town"], alike.verdict["town"], other.verdict["town"]) == (
        0,
        "stable",
        "large",
    )
