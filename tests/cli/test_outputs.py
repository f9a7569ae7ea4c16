"""Commands in processes of their own: racing, signalled, or left without a reader."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from tables import mixed

import quickset
from quickset.cli import main
from quickset.runtime.drafts import claim
from quickset.training.parameters import PARAMETERS

TRAIN = "train rows.csv -r y --n-estimators 3"
ENDLESS = "train rows.csv -r y --n-estimators 1000000 --score-each-iteration -o m.qs"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("QUICKSET_WORKSPACE", raising=False)
    X, y = mixed(300)
    X.assign(y=y).to_csv("rows.csv", index=False)


def start(line, **options):
    words = [sys.executable, "-m", "quickset", *line.split()]
    return subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def race(flags):
    """The seeds of the runs that succeeded."""
    with ExitStack() as stack:
        runs = [stack.enter_context(start(f"{TRAIN} {flags} --random-state {i}")) for i in range(4)]
        printed = [run.stdout.read() for run in runs]
    assert not any("Traceback" in text for text in printed)
    return [seed for seed, run in enumerate(runs) if run.returncode == 0]


def test_of_four_runs_to_one_output_one_succeeds():
    assert race("-q -o m.qs") == [quickset.load("m.qs").random_state]
    assert sorted(os.listdir()) == ["m.qs", "rows.csv"]


def test_four_runs_without_an_output_keep_four_models():
    assert race("-q") == sorted(quickset.load(file).random_state for file in Path().glob("*.qs"))
    assert len(os.listdir()) == 5


@pytest.mark.parametrize(
    "line",
    [
        f"{TRAIN} --report out.html",
        f"{TRAIN} --n-folds 2 --oof-output out.csv",
        "grid rows.csv -r y --max-depth 1,2 --n-estimators 2 --leaderboard out.csv",
        "predict m.qs rows.csv -o out.csv",
        "report m.qs rows.csv -o out.html",
        "export m.qs -o out.c",
        "import rows.csv -o out.qs",
    ],
)
def test_every_output_is_claimed(line, capsys):
    quickset.train("rows.csv", "y", n_estimators=1, output="m.qs")
    with claim(Path(line.split()[-1])):
        assert main(line.split()) == 1
    assert "Another run is about to write out." in capsys.readouterr().err
    assert sorted(os.listdir()) == ["m.qs", "rows.csv"]


def test_a_killed_run_does_not_block_the_next():
    with start(ENDLESS) as run:
        next(line for line in run.stdout if "round 3/" in line)
        run.kill()
    assert main(f"{TRAIN} -o m.qs".split()) == 0 and sorted(os.listdir()) == ["m.qs", "rows.csv"]


@posix
def test_a_closed_terminal_keeps_the_trees_so_far():
    with start(ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as run:
        next(line for line in run.stdout if "round 3/" in line)
        run.stdout.close()
        run.send_signal(signal.SIGHUP)
    assert run.returncode == 130 and quickset.load("m.qs").n_estimators_ >= 3


@pytest.mark.parametrize("flags", ["--score-each-iteration", "--verbose 1 -q"])
def test_a_run_outlives_the_reader_of_its_progress(flags):
    with start(f"{TRAIN} {flags} -o m.qs") as run:
        run.stdout.close()
    assert run.returncode == 0 and quickset.load("m.qs").n_estimators_ == 3


@posix
@pytest.mark.parametrize("output", ["s.csv", "s.csv.gz", "s.parquet"])
def test_a_write_that_runs_out_of_room_names_the_file(output):
    import resource

    quickset.train("rows.csv", "y", n_estimators=20, output="m.qs")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))  # noqa: E731
    with start(f"predict m.qs rows.csv -o {output}", preexec_fn=limit) as run:
        assert run.stdout.read() == f"Error: File too large: {output}\n"
    assert run.returncode == 1 and sorted(os.listdir()) == ["m.qs", "rows.csv"]


def test_the_largest_seed_survives():
    seed = int(PARAMETERS["random_state"].high)
    assert main(f"{TRAIN} --random-state {seed} -o m.qs".split()) == 0
    assert quickset.load("m.qs").random_state == seed
