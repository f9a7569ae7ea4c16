"""The scripts of docs/worked-examples.md, on samples of their data."""

import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

import quickset

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture
def run_example(shared_data, tmp_path, monkeypatch, capsys):
    """Returns a function that finds the number printed after some words."""

    def run(script, data, step):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [script, "rows.parquet"])
        pd.read_parquet(shared_data / f"{data}.parquet")[::step].to_parquet("rows.parquet")
        runpy.run_path(str(EXAMPLES / script))
        printed = capsys.readouterr().out.replace(",", "")
        return lambda words: float(re.search(rf"{words} +([\d.]*\d)", printed)[1])

    return run


def test_claims(run_example):
    number = run_example("claims.py", "fremtpl2", 30)
    assert number("Gini") > 0.15
    assert 1 <= number("60: relativity") <= number("120: relativity") > 1.5
    assert number("claims") == pytest.approx(pd.read_parquet("rows.parquet").target.sum(), abs=1)
    assert "class Frequency" in Path("Frequency.java").read_text()


def test_fraud(run_example):
    number = run_example("fraud.py", "give_me_credit", 10)
    assert number("auc") > 0.8
    assert number("recall") > 0.5
    assert quickset.load("alerts.qs").threshold_ == pytest.approx(1 / 11, abs=0.04)


def test_species(run_example):
    number = run_example("species.py", "eel", 1)
    assert number("AUC") > 0.85
    assert number("SegSumT") > 20
    assert Path("interaction.html").stat().st_size > 0
