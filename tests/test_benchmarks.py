"""Each benchmark runs once on very little, and prints its results. Its timings mean nothing."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from export_runners import need

FOLDER = Path(__file__).parents[1] / "benchmarks"
HELPERS = {"cases", "chart", "peers", "timing"}
RATIO = r"\d\.\d\dx +quickset .*"
TINY_CLUSTER = "--rows 2000 --trees 2"
# By command line, what the output must hold.
TRIALS = {
    "accuracy --only titanic --effort 0.05": [r"titanic +loss \d", r"lower on \d of 1"],
    f"cluster race {TINY_CLUSTER}": [RATIO + r"xgboost.dask .* log loss 0\.\d+"],
    f"cluster memory {TINY_CLUSTER}": [r"2,000 x 28, 2 trees: \d\.\d\d GB"],
    f"cluster traffic {TINY_CLUSTER}": [r"2 workers: a tree costs each \d\.\d\d MB"],
    "distributions": [r"concrete +quickset -\d\.\d+, \d+\.\d% +catboost -\d"],
    "exact": [RATIO + "onedal", "exact: geometric mean"],
    "explanations": [RATIO + r"differ by \de-\d\d", "Batch contributions: geometric mean"],
    "exports": [r"8 categories +Java .* C .* ONNX", r"50,000 levels +Java .* C "],
    "imported": [r"lightgbm.* differs from the source by \de-(0[6-9]|1\d)", "geometric mean"],
    "intervals --repeats 5": [r"two classes, 300: log_loss \d+\.\d/\d", "gamma, 2,000 weighted"],
    "loading": [RATIO + "onedal .* MB", "Loading: geometric mean"],
    "losses": [r"quantiles, monotone .* test losses \d", r"custom .* test losses \d"],
    "memory": [r"20,000 x 20 +quickset .* MB, xgboost .* MB, lightgbm .* MB"],
    "noise magic": [r"magic +20 levels: importance \d.*gaussian"],
    "race --only 20,000|adult|zeros|Polars --chart race.svg": [
        rf"adult, strings: fit +\d*{RATIO}catboost",
        r"loss quickset \d",
        "predict 1,000,000: geometric mean",
    ],
    "ranking_survival": [
        RATIO + r"NDCG 0\.\d",
        r"cox.*concordance 0\.\d",
        r"aft.*concordance 0\.\d",
    ],
    "reports": [r"counts, 500, weights .* differ by \de[-+]\d\d", "whole report: build"],
    "scaling": ["ten times the trees", "of a one-thread fit is serial"],
    "several_targets": [RATIO + r"catboost .* RMSE quickset \d"],
    "startup": ["default fit and predict +first ever", "--help +first ever"],
    "switching --only adult|california": [r"lightgbm: loss \d.* of 20", r"xgboost: loss \d"],
    "time_to_loss --only m": [r"fremtpl2 +lightgbm .* loss 0\.\d", r"fremtpl2 +default, limit"],
    "time_to_loss --shapes --only classes": [r"classes +default +.* loss \d"],
    "web": ["/grids/search +median", "8 requests: 0 errors"],
    "workflow": [r"grid.* log loss 0\.\d", "scoring each iteration", "predict, csv.*" + RATIO],
}


def test_every_benchmark_is_tried():
    names = {path.stem for path in FOLDER.glob("*.py")}
    assert names - HELPERS == {command.split()[0] for command in TRIALS}


@pytest.mark.parametrize("command", TRIALS)
def test_a_benchmark_prints_its_results(command, request, tmp_path):
    name, *arguments = command.split()
    if name in ("accuracy", "distributions", "noise", "race", "switching", "time_to_loss"):
        request.getfixturevalue("shared_data")
    if name in ("exact", "imported", "loading", "race"):
        pytest.importorskip("daal4py")
    if name == "exports":
        need("javac")
        need("cc")
    if name in ("memory", "scaling") and sys.platform != "linux":
        pytest.skip("needs Linux")
    result = subprocess.run(
        [sys.executable, FOLDER / f"{name}.py", *arguments],
        env=os.environ | {"QUICKSET_BENCHMARK_TRIAL": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    for pattern in TRIALS[command]:
        assert re.search(pattern, result.stdout), result.stdout
