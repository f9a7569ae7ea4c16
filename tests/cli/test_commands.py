import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import csv as arrow_csv
from tables import classes_of, mixed

import quickset
from quickset.cli import app, main
from quickset.data.files import reading
from quickset.model.file import model_bytes
from quickset.runtime.errors import DataError
from quickset.training.parameters import PARAMETERS
from quickset.workflow.command_lines import flag_of
from quickset.workflow.options import everything_for
from quickset.workflow.references import source_of
from quickset.workflow.scoring.api import Scoring

X, Y = mixed(600)
IDS = [f"{row:05}" for row in range(600)]
DATA = X.assign(id=IDS, y=np.take(["no", "yes"], classes_of(Y, 2)))
TRAIN = "train rows.csv -r y --ignored-columns id --n-estimators 5"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds rows.csv, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("QUICKSET_WORKSPACE", raising=False)
    DATA.to_csv("rows.csv", index=False)

    def run(line, *words, status=0):
        found = main([*line.split(), *map(str, words)])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed.out + printed.err

    return run


def read(path):
    options = arrow_csv.ConvertOptions(column_types={"id": "string"})
    return arrow_csv.read_csv(path, convert_options=options).to_pandas()


def test_train_prints_the_schema_and_a_summary_and_writes_what_was_asked(cli):
    printed = cli(f"{TRAIN} --n-folds 2 --keep-splits -o m.qs --report r.html --oof-output oof.csv")
    for expected in ("colour", "3: blue, green, red", "(classification)", "Confusion", "m_folds"):
        assert expected in printed
    run = quickset.train("rows.csv", "y", ignored_columns="id", n_estimators=5, n_folds=2)
    assert Path("m.qs").read_bytes() == model_bytes(run.model_)
    np.testing.assert_array_equal(read("oof.csv").p_yes, run.oof_predictions[:, 1])
    assert "out-of-fold" in Path("r.html").read_text(encoding="utf-8")
    assert len(pd.read_parquet("m_folds/fold_0_train.parquet")) == 300


def test_every_option_is_a_flag(cli):
    for command in ("train", "grid"):
        flags = {o for p in app.quickset.commands[command].params for o in p.opts}
        assert set(map(flag_of, everything_for(command))) <= flags >= set(map(flag_of, PARAMETERS))
        printed = cli(f"{command} --help")
        assert "--learning-rate VALUE" in printed and "--header / --no-header  " in printed
    assert cli("--version") == f"quickset {quickset.__version__}\n"


def test_flags_reach_the_model(cli):
    cli(f"{TRAIN} --algorithm h2o --max-depth 2 --group-split false --monotonic-cst a=1 -q")
    expected = quickset.params_from("h2o", ntrees=5, max_depth=2, group_split=False)
    found = quickset.load("model.qs").get_params()
    assert {name: found[name] for name in expected} == expected
    assert found["monotonic_cst"] == {"a": 1}
    assert cli(f"{TRAIN} --score-each-iteration").count("training mse") == 5
    assert Path("model-2.qs").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv -r y -o new.qs", "no such file"),
        ("train rows.csv -r z -o new.qs", "no column 'z'"),
        (f"{TRAIN} -o m.qs", "add --overwrite"),
        (f"{TRAIN} -o rows.csv --overwrite", "also uses"),
        (f"{TRAIN} -o no/new.qs", "folder does not exist"),
        (f"{TRAIN} -o new.qs --report r.pdf", ".html"),
        (f"{TRAIN} -o new.html --report new.html", "also uses"),
        (f"{TRAIN} --n-folds 2 --oof-output rows.csv", "also uses"),
        (f"{TRAIN} --max-depth 0", "--max-depth must be"),
        (f"{TRAIN} --max-depth deep", "--max-depth must be"),
        (f"{TRAIN} --max-depth 2,3", "quickset grid"),
        (f"{TRAIN} --weight-column a", "'a' is missing in rows"),
        ("grid rows.csv -r y --max-depth 2,3 --leaderboard rows.csv", "also uses"),
        ("predict rows.csv rows.csv -o s.csv", "not a Quickset model"),
        ("predict cut.qs rows.csv -o s.csv", "Cannot load cut.qs"),
        ("predict m.qs rows.csv -o rows.csv", "also uses"),
        ("predict m.qs *.csv -o ./rows.csv", "also uses"),
        ("predict m.qs rows.csv -o cut.qs", "is a model file"),
        ("predict m.qs rows.csv -o s.xlsx", "formats are"),
        ("predict m.qs rows.csv -o s.csv --keep ident", "no column 'ident'"),
        ("predict m.qs rows.csv -o s.csv --n-iterations 9", "--n-iterations must"),
        ("predict m.qs rows.csv -o s.csv --interval 0.9", "--prediction-intervals"),
        ("report m.qs -o r.html", "Give data"),
        ("export m.qs -o m.txt", "--format"),
        ("import rows.csv", "not a model file"),
        ("list", "no workspace"),
    ],
)
def test_errors_name_the_cause_and_change_no_file(cli, line, message):
    cli(f"{TRAIN} -o m.qs -q")
    Path("cut.qs").write_bytes(Path("m.qs").read_bytes()[:-9])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli(line, status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_foreign_flag_suggests_ours(cli):
    assert "calls it --n-estimators" in cli("train rows.csv --ntrees 5", status=2)


def test_users_text_is_neither_markup_nor_control_codes(cli):
    name, level = "[/bold]:smile:\x1b[2J", "[red]\x1b]0;title\x07"
    DATA.assign(**{name: [level, "b"] * 300}, y=DATA.y + level).to_parquet("odd.parquet")
    printed = cli("train odd.parquet -r y --n-estimators 2 -o m.qs")
    printed += cli("train odd.parquet -r", "\x1b[31m", status=1) + cli("add odd.parquet")
    printed += cli("train odd.parquet", "--\x1b[31m", status=2)
    assert "[/bold]:smile:\\x1b[2J" in printed and not {"\x1b", "\x07"} & set(printed)


def test_predict_streams_and_carries_identifiers(cli, monkeypatch):
    cli(f"{TRAIN} -o m.qs")
    monkeypatch.setattr(reading, "BATCH_CELLS", 1)
    DATA.iloc[:, ::-1].drop(columns="y").to_csv("new.csv", index=False)
    assert "600 rows" in cli("predict m.qs new.csv -o s.csv --keep id --reasons 2 --n-iterations 3")
    scores, model = read("s.csv"), quickset.load("m.qs")
    assert list(scores)[:5] == ["id", "prediction", "p_no", "p_yes", "reason_1"]
    assert scores.id.tolist() == IDS and scores.prediction.tolist() == model.predict(X, 3).tolist()
    np.testing.assert_array_equal(scores.p_yes, model.predict_proba(X, 3)[:, 1])
    reasons = model.reasons(X, 2, n_iterations=3)
    assert scores.reason_1.fillna("").tolist() == [name or "" for name in reasons.columns[:, 0]]
    np.testing.assert_array_equal(scores.reason_2_contribution, reasons.contributions[:, 1])
    assert {*scores.reasons_towards, *scores.reasons_scale} == {"yes", "log-odds"}
    printed = read(io.BytesIO(cli("predict m.qs new.csv").encode()))
    np.testing.assert_array_equal(printed.p_no, model.predict_proba(X)[:, 0])


def test_a_kept_column_is_not_lost_to_a_prediction_of_its_name(cli):
    cli(f"{TRAIN} -o m.qs")
    DATA.assign(prediction="=old").to_csv("new.csv", index=False)
    cli("predict m.qs new.csv -o s.csv --keep prediction")
    scores = read("s.csv")
    assert set(scores.prediction) == {"'=old"} and set(scores.prediction_) == {"no", "yes"}


def test_unseen_levels_are_reported_or_refused(cli):
    cli(f"{TRAIN} -o m.qs")
    DATA.assign(colour=["mauve"] * 7 + ["red"] * 593).to_parquet("new.parquet")
    assert "'colour' (7)" in cli("predict m.qs new.parquet -o s.parquet")
    assert "'colour' (7)" in cli("predict m.qs new.parquet -o t.csv --strict", status=1)
    assert len(pd.read_parquet("s.parquet")) == 600 and not Path("t.csv").exists()


def test_strict_scoring_accepts_the_rare_levels_that_training_forgot():
    rows = X.assign(shop=["main"] * 300 + [f"s{i}" for i in range(300)])
    scoring = Scoring(quickset.QuicksetRegressor(n_estimators=2).fit(rows, Y).model_, strict=True)
    assert len(next(scoring.batches(source_of(rows, {})))["prediction"]) == 600
    with pytest.raises(DataError, match=r"training: 'colour' \(600\): 'mauve'\."):
        next(scoring.batches(source_of(rows.assign(colour="mauve"), {})))


def test_an_error_counts_rows_from_the_start_of_the_file(cli, monkeypatch):
    cli(f"{TRAIN} -o m.qs")
    monkeypatch.setattr(reading, "BATCH_CELLS", 1)
    rows = DATA.assign(a=["0.5"] * 599 + ["oops"])
    rows.to_parquet("new.parquet")
    rows.to_csv("new.csv", index=False)
    assert "'oops' in row 599 (counting from 0)" in cli("predict m.qs new.parquet", status=1)
    assert "row 600 (counting from 1) of new.csv" in cli("predict m.qs new.csv", status=1)


def test_an_ignored_column_of_lists_does_no_harm_with_missing_values(cli):
    DATA.assign(id=[[1, 2]] * 600).to_parquet("lists.parquet")
    cli(f"{TRAIN} --missing 0 -o m.qs".replace("rows.csv", "lists.parquet"))
    assert "600 rows" in cli("predict m.qs lists.parquet -o s.csv")


def test_output_survives_a_locale_that_lacks_its_letters(cli):
    DATA.assign(y=DATA.y + "ż").to_csv("rows.csv", index=False)
    for line in (f"{TRAIN} -o m.qs", "predict m.qs rows.csv"):
        command = [sys.executable, "-m", "quickset", *line.split()]
        ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
        done = subprocess.run(command, env=ascii_only, capture_output=True, check=True)
    assert done.stdout.decode().startswith("prediction,p_noż,p_yesż\n")


def test_exposure_comes_from_the_models_column_or_must_be_given(cli):
    years = np.linspace(0.1, 2, 600)
    claims = X.assign(years=years, n=np.random.default_rng(0).poisson(years))
    claims.to_csv("claims.csv", index=False)
    X.to_csv("bare.csv", index=False)
    cli("train claims.csv -r n --loss poisson --exposure-column years --n-estimators 3 -o m.qs")
    model = quickset.load("m.qs")
    cli("predict m.qs claims.csv -o s.csv")
    np.testing.assert_array_equal(read("s.csv").prediction, model.predict(X, exposure=years))
    assert "no exposure column 'years'" in cli("predict m.qs bare.csv -o s.csv", status=1)
    cli("predict m.qs bare.csv -o s.csv --exposure 1")
    np.testing.assert_array_equal(read("s.csv").prediction, model.predict(X, exposure=1))
    assert "Actual / expected" in cli("report m.qs claims.csv --report-by years")


def test_quantiles_and_intervals(cli):
    X.assign(y=Y).to_csv("numbers.csv", index=False)
    cli("train numbers.csv -r y --n-estimators 3 --loss quantile --quantile 0.1,0.9 -o q.qs")
    cli("predict q.qs numbers.csv -o s.csv")
    scores = read("s.csv")
    assert list(scores) == ["quantile_0.1", "quantile_0.9"]
    np.testing.assert_array_equal(scores, quickset.load("q.qs").predict(X))
    cli("train numbers.csv -r y --n-estimators 3 --prediction-intervals -o i.qs")
    cli("predict i.qs numbers.csv -o s.csv --interval 0.8")
    expected = quickset.load("i.qs").predict_interval(X, 0.8)
    np.testing.assert_array_equal(read("s.csv")[["lower", "upper"]], expected)


def test_what_was_missing_in_training_is_missing_at_scoring(cli):
    X.fillna({"a": 999}).assign(y=X.a.isna() * 5.5).to_csv("gaps.csv", index=False)
    cli("train gaps.csv -r y --missing 999 --missing 999.0 --n-estimators 3 -o m.qs")
    cli("predict m.qs gaps.csv -o s.csv")
    np.testing.assert_array_equal(read("s.csv").prediction, quickset.load("m.qs").predict(X))


def test_files_without_a_header_are_never_misaligned(cli):
    table = X[list("abcd")].assign(y=Y)[["y", "a", "b", "c", "d"]]
    for name, columns in {"all": "yabcd", "predictors": "abc", "shifted": "abcd"}.items():
        table[list(columns)].to_csv(f"{name}.csv", index=False, header=False)
    cli("train all.csv -r 0 --ignored-columns 4 --n-estimators 3 -o m.qs")
    assert cli("predict m.qs all.csv") == cli("predict m.qs predictors.csv")
    assert "without names" in cli("predict m.qs shifted.csv", status=1)


def test_a_model_of_an_array_scores_a_file(cli):
    values = X[list("abcd")].to_numpy()
    (model := quickset.QuicksetRegressor(n_estimators=3).fit(values, Y)).save("m.qs")
    X[list("abcd")].to_csv("named.csv", index=False)
    cli("predict m.qs named.csv -o s.csv")
    np.testing.assert_array_equal(read("s.csv").prediction, model.predict(values))


def test_a_grid_and_a_workspace(cli):
    cli("add rows.csv --name people")
    line = "grid people -r y --ignored-columns id --n-estimators 2,4 --max-depth 1:2 --n-folds 2"
    assert "4 candidates" in cli(f"{line} --destination best --leaderboard board.csv")
    assert read("board.csv").log_loss.is_monotonic_increasing
    assert all(name in cli("list") for name in ("people", "best", "log_loss"))
    assert "4 candidates" in cli("list best")
    assert "out-of-fold" in cli("report best -o r.html") and Path("r.html").stat().st_size
    assert "new data" in cli("report best people")
    cli("predict best people -o s.csv")
    cli("export best -o Best.java")
    cli("train people --ignored-columns id --checkpoint best --overwrite-checkpoint -q")
    assert quickset.Workspace().model("best").n_estimators_ == 8
    cli("remove model best")
    assert "no model named 'best'" in cli("predict best people", status=1)


def test_import(cli):
    lightgbm, rows = pytest.importorskip("lightgbm"), X[list("abcd")]
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(rows, Y), 3)
    booster.save_model("theirs.txt")
    cli("import theirs.txt")
    cli("predict theirs.qs rows.csv -o s.csv")
    np.testing.assert_allclose(read("s.csv").prediction, booster.predict(rows), atol=1e-9)
    assert "exists already" in cli("import theirs.txt", status=1)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_printed_lines_repeat_a_run(cli):
    odd = ["$(touch ran) 'x'", '-"a,b"', "tab\there"]
    DATA.rename(columns=dict(zip(["y", "id", "a"], odd, strict=True))).to_parquet(
        "-my rows.parquet"
    )
    options = {"ignored_columns": [odd[1]], "monotonic_cst": {odd[2]: -1}, "random_state": None}
    options |= {"n_estimators": 3, "max_depth": None, "subsample": 0.5, "classification": True}
    run = quickset.train("-my rows.parquet", odd[0], missing=["-1"], **options)
    assert model_bytes(eval(run.python_line).model_) == model_bytes(run.model_)
    script = f'quickset() {{ printf "%s\\0" "$@"; }}; {run.shell_line}'
    words = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout
    cli("", *words.split("\0")[:-1])
    assert Path("model.qs").read_bytes() == model_bytes(run.model_)
    assert run.shell_line.isprintable() and not Path("ran").exists()


def test_the_example_needs_nothing_and_replaces_nothing(cli):
    assert "AUC" in cli("example")
    assert "churned" in Path("quickset-example/report.html").read_text(encoding="utf-8")
    cli("predict quickset-example/model.qs quickset-example/customers.csv -o s.csv")
    truth = read("quickset-example/customers.csv").churned
    assert (read("s.csv").prediction == truth)[4000:].mean() > 0.78
    assert "Choose a new folder" in cli("example quickset-example", status=1)


@pytest.mark.parametrize(
    ("file", "response"),
    {
        "AirQualityUCI.csv": "CO(GT)",
        "Auto.data": "mpg",
        "breast-cancer.csv": "9",
        "ecology_model.csv": "Angaus",
        "higgs_binary.test.tsv": "0",
        "horse-colic.csv": "x22",
        "planes.csv": "seats",
        "prostate.csv": "CAPSULE",
        "titanic_train.csv": "Survived",
        "winequality-red.csv": "quality",
    }.items(),
)
def test_published_files_train_and_score(cli, shared_data, file, response):
    path = shared_data / "raw" / file
    run = quickset.train(path, response, n_estimators=30, output="m.qs")
    cli("report m.qs", path, "-o", "r.json", "-q")
    judged = type(run.report).from_json(Path("r.json").read_text(encoding="utf-8"))
    assert judged.metrics["mse"] == pytest.approx(run.metrics["mse"])
    assert run.metrics["mse"] < 0.7 * run.report.mse_history[0]
    cli("predict m.qs", path, "-o", "s.csv")
    assert len(read("s.csv")) >= run.report.main.n_rows


def modules_after(*lines):
    code = "import sys; from quickset.cli import main\n"
    code += "".join(f"assert main({line.split()!r}) == 0\n" for line in lines)
    done = subprocess.run(
        [sys.executable, "-c", code + "print(*sys.modules)"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_commands_import_only_what_they_need(cli):
    assert not {"numpy", "numba", "rich"} & modules_after("--help")
    lines = f"{TRAIN} -o m.qs --overwrite", "predict m.qs rows.csv -o s.csv"
    modules_after(*lines)  # compiles whatever is not cached yet
    heavy = {"sklearn", "scipy", "pandas", "plotly", "jinja2"}
    assert not heavy & modules_after(lines[0])
    assert not {*heavy, "rich"} & modules_after(lines[1])


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_saves_the_trees_so_far(cli):
    line = "train rows.csv -r y --n-estimators 1000000 --score-each-iteration -o m.qs"
    with subprocess.Popen(
        [sys.executable, "-m", "quickset", *line.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        next(each for each in process.stdout if "round 3/" in each)
        process.send_signal(signal.SIGINT)
        printed = process.stdout.read()
    assert process.returncode == 130 and "Traceback" not in printed and "was stopped" in printed
    assert 3 <= quickset.load("m.qs").n_estimators_ < 100_000


def test_warmup_reaches_the_kernels_of_ordinary_use(cli):
    """In a new process, so that only what warmup loads is there at first."""
    code = f"""
from quickset.cli import main
from quickset.runtime.jit import kernels
assert main(["warmup"]) == 0
def refuse(name, identity, make):
    raise SystemExit(f"warmup missed {{name}}")
assert kernels.cached
kernels.cached = refuse
assert main("{TRAIN} --n-folds 2 --algorithm h2o -o m.qs --report r.html".split()) == 0
assert main("train rows.csv -r y --ignored-columns id --effort 0.1".split()) == 0
assert main("predict model.qs rows.csv --reasons 2 -o s.csv".split()) == 0
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-500:]
