"""Exports, compiled and callable from Python through one interface.

Rows are dictionaries of raw values. `score` gives predictions, label codes (None for a
regression), leaves, and each row's columns with an unseen level.
"""

import atexit
import ctypes
import datetime as dt
import json
import re
import shutil
import subprocess
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from quickset.data.frames.values import level_text
from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode
from quickset.interop.exporters import class_name_for, export_model
from quickset.interop.exporters.c import prefix_for
from quickset.model.prediction import label_codes, leaf_indices, predictions, raw_scores

C_FLAGS = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror"]
# Decimal commas, a dotless i, a legacy encoding, and a time zone far from UTC.
AWKWARD_JVM = [
    "-Duser.language=tr", "-Duser.country=TR", "-Dfile.encoding=ISO-8859-9",
    "-Duser.timezone=Pacific/Auckland", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
]  # fmt: skip


class Refused(Exception):
    """The export rejected its input."""


class Scores(NamedTuple):
    predictions: np.ndarray
    labels: np.ndarray | None
    leaves: np.ndarray
    unseen: list[list[str]]


class Typed(NamedTuple):
    """A Java object of this type, parsed from text."""

    type: str
    text: str


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def python_scores(model, rows, **offsets):
    counts = [{} for _ in rows]
    encoded = [encode(model.schema, *each) for each in zip(rows, counts, strict=True)]
    X = Matrix.stacked(encoded)
    predicted = predictions(model, raw_scores(model, X, **offsets)).reshape(len(rows), -1)
    labels = None if model.classes is None else label_codes(model, predicted)
    return Scores(predicted, labels, leaf_indices(model, X), [list(each) for each in counts])


def assert_same_scores(actual, expected):
    np.testing.assert_array_equal(actual.leaves, expected.leaves)
    np.testing.assert_allclose(actual.predictions, expected.predictions, rtol=1e-11, atol=1e-13)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    assert actual.unseen == expected.unseen


@cache
def _jvm():
    need("javac")
    source = Path(__file__).parent / "interop" / "ExportDriver.java"
    command = ["java", *AWKWARD_JVM, source]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen(command, text=True, **pipes)
    atexit.register(process.communicate)
    return process


def _ask(*words):
    _jvm().stdin.write(" ".join(words) + "\n")
    _jvm().stdin.flush()
    return json.loads(_jvm().stdout.readline())


def _hex(text):
    return str(text).encode("utf-16-be", "surrogatepass").hex()


def _words(value):
    if value is None:
        return "null"
    if isinstance(value, Typed):
        return " ".join(value)
    if isinstance(value, str):
        return f"String {_hex(value)}"
    if isinstance(value, bool):
        return f"Boolean {value}"
    if isinstance(value, int):
        kind = "Integer" if abs(value) < 2**31 else "Long" if abs(value) < 2**63 else "BigInteger"
        return f"{kind} {value}"
    if isinstance(value, float | np.float32):
        kind = "Float" if isinstance(value, np.float32) else "Double"
        return f"{kind} {np.float64(value).view(np.int64)}"
    if isinstance(value, Decimal):
        return f"BigDecimal {value}"
    if isinstance(value, dt.date | np.datetime64):
        return f"Instant {np.datetime_as_string(np.datetime64(value) + np.timedelta64(0, 's'))}Z"
    kind = {dict: "Map", np.ndarray: "double[]"}.get(type(value), "List")
    items = [part for pair in value.items() for part in pair] if kind == "Map" else list(value)
    return " ".join([kind, str(len(items)), *map(_words, items)])


class Java:
    def __init__(self, model, folder, stem="Scorer"):
        self.model, self.folder, self.name = model, folder, class_name_for(stem)
        (self.path,) = export_model(model, "java", folder / f"{stem}.java")
        messages = _ask("compile", _hex(self.path))
        assert not messages, messages[:3000]

    def each(self, method, calls):
        results = _ask("call", _hex(self.folder), _hex(self.name), _hex(method), _words(calls))
        for result in results:
            if isinstance(result, dict):
                assert result["error"].startswith("java.lang.IllegalArgumentException"), result
                raise Refused(result["error"])
        return results

    def call(self, method, *arguments):
        return self.each(method, [arguments])[0]

    def encode(self, rows):
        return np.array(self.each("encode", [[row] for row in rows]))

    def predict(self, rows, iterations=0):
        return np.array(self.each("predict", [[row, iterations] for row in rows]))

    def predict_encoded(self, X, iterations=0, offset=None):
        if offset is not None:
            return np.array(self.each("predictWithOffset", [[x, offset] for x in X]))
        return np.array(self.each("predict", [[x, iterations] for x in X]))

    def score(self, rows):
        calls, classes = [[row] for row in rows], self.call("classes")
        labels = classes and [classes.index(label) for label in self.each("label", calls)]
        leaves = np.array(self.each("leaves", [[x] for x in self.encode(rows)]))
        predicted = np.array(self.each("predict", calls))
        return Scores(predicted, labels or None, leaves, self.each("unseen", calls))

    def unseen_levels(self, row):
        return dict(self.call("unseenLevels", row))

    def main(self, *arguments, **options):
        command = ["java", *AWKWARD_JVM, "-cp", self.folder, self.name, *arguments]
        return subprocess.run(command, capture_output=True, cwd=self.folder, **options)


class _Value(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("text", ctypes.c_char_p),
        ("number", ctypes.POINTER(ctypes.c_double)),
        ("name_size", ctypes.c_size_t),
        ("text_size", ctypes.c_size_t),
    )


def _c_value(name, value):
    name = name.encode("utf-8", "surrogatepass")
    result = _Value(name=name, name_size=len(name))
    if isinstance(value, float):
        result.number = ctypes.pointer(ctypes.c_double(value))
    elif value is not None:
        text = value if isinstance(value, str) else level_text(value)
        result.text = text = text.encode("utf-8", "surrogatepass")
        result.text_size = len(text)
    return result


def _address(array):
    return None if array is None else ctypes.c_void_p(array.ctypes.data)


class C:
    STATUSES = (
        "SCORED", "ABSENT_COLUMN", "REPEATED_COLUMN", "BAD_VALUE", "BAD_OFFSET", "BAD_ITERATIONS",
    )  # fmt: skip

    def __init__(self, model, folder, stem="scorer", optimisation="-O0"):
        need("cc")
        self.model, self.prefix = model, prefix_for(stem)
        source, self.header = export_model(model, "c", folder / f"{stem}.c")
        library = folder / f"{self.prefix}.so"
        command = ["cc", *C_FLAGS, optimisation, "-shared", "-fPIC", source, "-o", library, "-lm"]
        compiled = subprocess.run(command, capture_output=True, text=True)
        assert compiled.returncode == 0, compiled.stderr[:3000]
        self.library = ctypes.CDLL(str(library))

        class Report(ctypes.Structure):
            _fields_ = (
                ("column", ctypes.c_char_p),
                ("n_unseen", ctypes.c_int),
                ("unseen", ctypes.c_ubyte * len(model.schema)),
                ("unseen_values", ctypes.POINTER(_Value) * len(model.schema)),
            )

        self.report = Report()

    def function(self, name):
        return getattr(self.library, f"{self.prefix}_{name}")

    def _check(self, status):
        if status:
            raise Refused(f"{self.STATUSES[status]} {self.report.column}")

    def _raw(self, function, row, width, *arguments):
        pairs = row.items() if isinstance(row, dict) else row
        values, out = (_Value * len(pairs))(*(_c_value(*pair) for pair in pairs)), np.zeros(width)
        self.values = values  # the report points into them
        size, report = ctypes.c_size_t(len(values)), ctypes.byref(self.report)
        status = self.function(function)(values, size, *arguments, _address(out), report)
        assert not status or function == "encode" or np.isnan(out).all()
        self._check(status)
        return out

    def encode(self, rows):
        width = int(re.search(r"_N_COLUMNS (\d+)", self.header.read_text())[1])
        return np.array([self._raw("encode", row, width) for row in rows])

    def predict(self, rows, iterations=0):
        width = self.model.objective.n_predictions
        return np.array([self._raw("predict", row, width, iterations) for row in rows])

    def predict_encoded(self, X, iterations=0, offset=None):
        predict, out = (
            self.function("predict_row"),
            np.zeros((len(X), self.model.objective.n_predictions)),
        )
        for x, each in zip(X, out, strict=True):
            self._check(predict(_address(x), iterations, _address(offset), _address(each)))
        return out

    def score(self, rows):
        predicted, labels, unseen = self.predict(rows), None, []
        leaves = np.zeros((len(rows), self.model.forest.n_trees), np.int32)
        for row, out in zip(rows, leaves, strict=True):
            x = self.encode([row])
            unseen.append([self.model.schema.names[i] for i in np.flatnonzero(self.report.unseen)])
            assert self.report.n_unseen == len(unseen[-1])
            self._check(self.function("leaves")(_address(x), _address(out)))
        if self.model.classes is not None:
            labels = [self.function("label_index")(_address(each)) for each in predicted]
        return Scores(predicted, labels, leaves, unseen)

    def unseen_levels(self, row):
        self.encode([row])
        values = [each.contents for each in self.report.unseen_values[: self.report.n_unseen]]
        return {value.name.decode(): value.text.decode() for value in values}

    def text(self, function, *arguments):
        size, name_at = ctypes.c_size_t(), self.function(function)
        name_at.restype = ctypes.c_void_p
        address = name_at(*arguments, ctypes.byref(size))
        return address and ctypes.string_at(address, size.value).decode("utf-8", "surrogatepass")


class Onnx:
    def __init__(self, model, folder, stem="scorer"):
        import onnx
        import onnxruntime

        from quickset.interop.exporters.onnx_model import onnx_model

        self.model = model
        (path,) = export_model(model, "onnx", folder / f"{stem}.onnx")
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)
        if model.forest.n_trees:
            with_leaves = onnx_model(model, leaves=True).SerializeToString()
            self.with_leaves = onnxruntime.InferenceSession(with_leaves, options)

    def feed(self, rows):
        return {
            each.name: _tensor(each, [row[each.name] for row in rows])
            for each in self.session.get_inputs()
        }

    def predict(self, rows):
        return self.session.run(None, self.feed(rows))[0].reshape(len(rows), -1)

    def score(self, rows):
        feed, labels = self.feed(rows), None
        outputs = self.session.run(None, feed)
        if self.model.classes is not None:
            labels = [
                self.model.objective.class_names.index(_label_text(each)) for each in outputs[1]
            ]
        leaves = np.zeros((len(rows), 0))
        if self.model.forest.n_trees:
            leaves = self.with_leaves.run(None, feed)[-1]
        names = json.loads(self.session.get_modelmeta().custom_metadata_map["unseen_columns"])
        flags = outputs[-1] if names else np.zeros((len(rows), 0))
        unseen = [[names[i] for i in np.flatnonzero(each)] for each in flags]
        return Scores(outputs[0].reshape(len(rows), -1), labels, leaves, unseen)


def _label_text(label):
    return label if isinstance(label, str) else level_text(label)


def _tensor(declared, values):
    """Raw values in the form that the manual prescribes for this input."""
    if declared.type == "tensor(string)":
        return np.array([v if isinstance(v, str) else level_text(v) or "" for v in values], object)
    if declared.type == "tensor(double)":
        return np.array(values, float)
    if len(declared.shape) == 2:
        parts = [(np.datetime64(v, "s"), np.datetime64(v, "ns")) for v in values]
        nanoseconds = [0 if np.isnat(s) else (ns - s).astype(int) for s, ns in parts]
        return np.column_stack([[s.astype(int) for s, _ in parts], nanoseconds])
    dtype, missing = (np.uint64, 2**64 - 1) if "uint" in declared.type else (np.int64, -(2**63))
    return np.array([missing if value is None else value for value in values], dtype)


def raw_rows(model, X):
    """Encoded rows of numbers and categories as raw ones, some with an unseen level."""

    def raw(column, x, row):
        if column.kind != "category":
            return None if np.isnan(x) and row % 2 else float(x)
        if np.isnan(x):
            return (None, "", float("nan"), "never seen")[row % 4]
        return "new" if x == len(column.levels) else column.levels[int(x)]

    columns = model.schema.columns
    return [
        {column.name: raw(column, x, i) for column, x in zip(columns, row, strict=True)}
        for i, row in enumerate(X)
    ]


SOURCES = [Java, C]
ALL = [Java, C, Onnx]
