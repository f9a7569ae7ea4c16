"""The files that an export writes, and the programs made from them."""

import csv
import io
import subprocess
from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
from export_runners import C_FLAGS, Java, need, python_scores, raw_rows
from random_models import random_model, random_rows

from quickset.data.schema import Schema
from quickset.interop.exporters import export_model, rules
from quickset.model.model import Roles
from quickset.runtime.errors import ModelError, ParameterError

LEVELS = ("a,b", 'say "hi"', "two\r\nlines", "Zürich", "NA")


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    model = random_model(2, n_numbers=2, n_categories=1, n_levels=len(LEVELS), n_iterations=20)
    columns = [replace(each, levels=each.levels and LEVELS) for each in model.schema.columns]
    model = replace(model, schema=Schema(tuple(columns)), classes=np.array(["=1+1", "já, yes"]))
    model = replace(model, needs_offset=True, roles=Roles(offset="prior"))
    return Java(model, tmp_path_factory.mktemp("java"), "Churn")


def records(data):
    return list(csv.reader(io.StringIO(data.decode(), newline="")))


def test_main_scores_a_csv(java):
    rows = raw_rows(java.model, random_rows(java.model, 80, 0))
    wanted = python_scores(java.model, rows, offset=0.25)
    ids = ["007", "-5", "=cmd()", " @x", "a;=b", "-x", "1,5", "", *map(str, range(72))]
    with (java.folder / "rows.csv").open("w", encoding="utf-8-sig", newline="") as file:
        names = [*reversed(java.model.schema.names), "id", "prior"]
        writer = csv.DictWriter(file, names, quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(row | {"id": i, "prior": 0.25} for row, i in zip(rows, ids, strict=True))
        file.write("\n \n")
    result = java.main("rows.csv", "scores.csv", "--keep", "id", check=True)

    header, *found = records((java.folder / "scores.csv").read_bytes())
    assert header == ["id", "prediction", "p_=1+1", "p_já, yes"]
    safe = ["007", "-5", "'=cmd()", "' @x", "a;'=b", "'-x", "1,5", ""]
    assert [each[0] for each in found[:8]] == safe
    assert [each[1] for each in found] == [["'=1+1", "já, yes"][i] for i in wanted.labels]
    np.testing.assert_allclose(np.array([each[2:] for each in found], float), wanted.predictions)
    counts = Counter(row["category0"] for row in compress(rows, wanted.unseen))
    listed = ", ".join(f"'{level}' ({count})" for level, count in counts.items())
    assert len(counts) == 2
    assert f"'category0' holds levels unseen in training: {listed}." in result.stderr.decode()


def test_main_reads_the_standard_input_by_position_for_an_array_model(tmp_path):
    model = replace(random_model(0, n_categories=0), schema=Schema.of_numbers(4))
    text = b"a;b;c;d\r1;-2.5e-1;NA;\r0;0;0;0"
    java = Java(model, tmp_path)
    result = java.main("-", "--separator", ";", input=text, check=True)
    rows = raw_rows(model, np.array([[1, -0.25, np.nan, np.nan], [0, 0, 0, 0]]))
    header, *found = records(result.stdout)
    assert header == ["prediction"]
    np.testing.assert_allclose(np.array(found, float), python_scores(model, rows).predictions)
    assert java.main("-", input=b"0,1,2,3\n1,2,3,4", check=True).stdout.count(b"\n") == 2
    assert java.main("-", input=b"1;-2.5e-1;NA;\n0;0;0;0", check=True).stdout == result.stdout


HEADER = b"number0,number1,category0,prior\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "empty"),
        (HEADER.replace(b",", b":"), "--separator"),
        (b"number0,category0,prior\n1,x,0\n", "no column 'number1'"),
        (b"number0,number1,category0\n1,2,x\n", "no column 'prior'"),
        (b"number0," + HEADER, "More than one column is called 'number0'"),
        (HEADER + b"1,2,x,0\n1,two,x,0\n", "Row 2: Column 'number1' holds 'two'"),
        (HEADER + b"1,2,x\n", "Row 1: It has 3 cells"),
        (HEADER + b'1,2,"x,0\n', "never closed"),
        (HEADER + b"1,2,Z\xfcrich,0\n", "not UTF-8"),
    ],
)
def test_main_names_the_fault_and_keeps_the_earlier_scores(java, text, message, tmp_path):
    scores = tmp_path / "scores.csv"
    scores.write_text("earlier")
    result = java.main("-", scores, input=text)
    assert result.returncode == 1
    assert message in result.stderr.decode()
    assert b"\tat " not in result.stderr
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_main_will_not_overwrite_its_input(java, tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_bytes(HEADER)
    assert java.main(rows, rows).returncode == 2
    assert rows.read_bytes() == HEADER
    assert b"Usage: java Churn" in java.main().stderr


PROGRAM = r"""
#include <stdio.h>
#include "first.h"
#include "second.h"
int main(int n_arguments, char **arguments) {
    double x = 0.5, one[FIRST_N_PREDICTIONS], other[SECOND_N_PREDICTIONS], row[] = {0.5};
    for (int i = 1; i < n_arguments; i++) {
        first_value values[] = {
            {.name = "number0", .text = arguments[i]}, {.name = "category0", .text = arguments[i]},
        };
        first_predict(values, 2, 0, one, NULL);
    }
    first_value values[] = {
        {.name = "category0", .text = "level00001"}, {.name = "number0", .number = &x},
    };
    if (first_predict(values, 2, 0, one, NULL) || second_predict_row(row, 0, NULL, other)) return 1;
    printf("%.17g %.17g", one[1], other[0]);
    return 0;
}
"""


def test_two_c_models_link_into_one_program_and_stay_in_bounds(tmp_path):
    need("cc")
    first = random_model(2, n_numbers=1, n_categories=1, calibrated=True, n_iterations=40)
    second = random_model(0, n_numbers=1, n_categories=0)
    written = export_model(first, "c", tmp_path / "first.c")
    assert written == [tmp_path / "first.c", tmp_path / "first.h"]
    export_model(second, "C", str(tmp_path / "second.c"))
    (tmp_path / "main.c").write_text(PROGRAM)
    checks = ["-fsanitize=undefined,address", "-fno-sanitize-recover=all"]
    command = ["cc", *C_FLAGS, *checks, "main.c", "first.c", "second.c", "-lm", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    texts = ["", " ", "-", "1e", "9" * 5000, "." + "1" * 5000, "1e" + "9" * 50, "inf", "-inf", "é"]
    printed = subprocess.run([tmp_path / "main", *texts], capture_output=True, check=True).stdout
    wanted = [
        python_scores(first, [{"number0": 0.5, "category0": "level00001"}]).predictions[0, 1],
        python_scores(second, [{"number0": 0.5}]).predictions[0, 0],
    ]
    assert [float(each) for each in printed.split()] == pytest.approx(wanted, rel=1e-12)
    unsafe = subprocess.run(
        ["cc", "-ffast-math", "-c", "first.c"], cwd=tmp_path, capture_output=True
    )
    assert b"without -ffast-math" in unsafe.stderr


@pytest.mark.parametrize(
    ("format", "name", "message"),
    [
        ("jav", "A.java", "Did you mean 'java'"),
        ("java", "model.qs", r"\.java"),
        ("c", "a.h", r"\.c"),
    ],
)
def test_a_wrong_format_or_suffix_is_refused(format, name, message, tmp_path):
    with pytest.raises(ParameterError, match=message):
        export_model(random_model(0), format, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["java", "c", "onnx"])
def test_exports_repeat_and_oversized_or_damaged_models_are_refused(format, tmp_path, monkeypatch):
    model, path = random_model(1), tmp_path / f"Scorer.{format}"
    first = [each.read_bytes() for each in export_model(model, format, path)]
    assert [each.read_bytes() for each in export_model(random_model(1), format, path)] == first
    with pytest.raises(ModelError, match="intercept"):
        export_model(replace(model, intercept=np.array([np.nan])), format, path)
    monkeypatch.setattr(rules, "MAX_EXPORT_BYTES", 100)
    with pytest.raises(ModelError, match=f"(?i){format}; the limit is 2 GiB"):
        export_model(model, format, path)
    assert path.read_bytes() == first[0]


def test_a_full_disk_leaves_both_c_files_as_they_were(tmp_path, monkeypatch):
    paths = export_model(random_model(0), "c", tmp_path / "scorer.c")
    before, write = {path: path.read_bytes() for path in paths}, Path.write_bytes
    has_room = iter([True, False])

    def fill_up(path, content):
        fits = next(has_room)
        write(path, content if fits else content[:10])
        if not fits:
            raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match="No space"):
        export_model(random_model(1), "c", tmp_path / "scorer.c")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
