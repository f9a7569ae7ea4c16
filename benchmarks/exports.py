"""How fast exported scorers are for one row, and how long a large model takes to compile.

python benchmarks/exports.py [latency] [size]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import IS_TRIAL, duration, race, sized

from quickset.data.schema import Column, Schema
from quickset.interop.exporters import export_model
from quickset.model.forest import LEAF, Forest, starts_of
from quickset.model.model import Model

N_ROWS, LATENCY_GOAL, BUILD_GOAL = sized(4096, 16), 3e-6, 30

# Each prints the best processor seconds per row over its passes, then a sum that must be computed.
JAVA_TIMER = """
import java.lang.management.*;
import java.nio.*;
import java.nio.file.*;
public class Timer {
    public static void main(String[] arguments) throws Exception {
        DoubleBuffer file = ByteBuffer.wrap(Files.readAllBytes(Paths.get("rows")))
            .order(ByteOrder.nativeOrder()).asDoubleBuffer();
        double[][] rows = new double[file.remaining() / Scorer.N_COLUMNS][Scorer.N_COLUMNS];
        for (double[] row : rows) file.get(row);
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        double best = 1e9, sum = 0;
        for (int pass = 0; pass < 100; pass++) {
            long start = clock.getCurrentThreadCpuTime();
            for (double[] row : rows) sum += Scorer.predict(row)[1];
            best = Math.min(best, (clock.getCurrentThreadCpuTime() - start) / 1e9 / rows.length);
        }
        System.out.println(best + " " + sum);
    }
}
"""
C_TIMER = """
#include <stdio.h>
#include <time.h>
#include "scorer.h"
static double rows[N_ROWS][SCORER_N_COLUMNS];
int main(void) {
    double best = 1e9, sum = 0, out[2];
    if (!fread(rows, sizeof rows, 1, fopen("rows", "rb"))) return 1;
    for (int pass = 0; pass < 100; pass++) {
        clock_t start = clock();
        for (int i = 0; i < N_ROWS; i++) {
            scorer_predict_row(rows[i], 0, NULL, out);
            sum += out[1];
        }
        double seconds = (double)(clock() - start) / CLOCKS_PER_SEC / N_ROWS;
        best = seconds < best ? seconds : best;
    }
    printf("%g %g", best, sum);
}
"""


def full_trees(n_trees: int, n_numbers: int, n_categories: int = 0, n_levels: int = 0) -> Model:
    """A classifier of complete depth-6 trees whose splits are as unpredictable as can be."""
    rng, place = np.random.default_rng(0), np.tile(np.arange(127, dtype=np.int32), n_trees)
    is_split, n_nodes = place < 63, len(place)
    feature = np.where(is_split, rng.integers(n_numbers + n_categories, size=n_nodes), LEAF)
    sizes = (feature >= n_numbers) * min(n_levels // 2, 32)
    step = n_levels // max(sizes.max(), 1)
    members = np.arange(sizes.sum()) - np.repeat(starts_of(sizes)[:-1], sizes)
    levels = tuple(f"level {i}" for i in range(n_levels))
    columns = [Column(f"x{i}") for i in range(n_numbers)]
    columns += [Column(f"c{i}", "category", levels) for i in range(n_categories)]
    forest = Forest(
        iteration_starts=np.arange(n_trees + 1),
        tree_starts=np.arange(n_trees + 1) * 127,
        tree_output=np.zeros(n_trees, np.int32),
        feature=feature.astype(np.int32),
        threshold=rng.choice(rng.normal(scale=0.5, size=255), n_nodes),
        missing_left=rng.random(n_nodes) < 0.5,
        left=np.where(is_split, 2 * place + 1, LEAF),
        right=np.where(is_split, 2 * place + 2, LEAF),
        value=(rng.normal(scale=0.1, size=n_nodes) * ~is_split)[:, None],
        cover=np.ones(n_nodes),
        rows=np.zeros(n_nodes, np.int64),
        gain=np.zeros(n_nodes),
        set_starts=starts_of(sizes),
        set_levels=(members * step + rng.integers(step or 1, size=len(members))).astype(np.int32),
    )
    return Model(Schema(tuple(columns)), forest, np.zeros(1), "logit", np.array([0, 1]))


def run(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(model: Model, language: str, folder: Path) -> float:
    start = time.perf_counter()
    if language == "java":
        export_model(model, "java", folder / "Scorer.java")
        run(folder, "javac", "--release", "8", "Scorer.java")
    else:
        export_model(model, "c", folder / "scorer.c")
        run(folder, "cc", "-std=c99", "-O2", "-c", "scorer.c")
    return time.perf_counter() - start


def onnx_seconds(model: Model, X: np.ndarray, folder: Path) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    (path,) = export_model(model, "onnx", folder / "scorer.onnx")
    session = onnxruntime.InferenceSession(path, options)
    feed = {
        column.name: np.array(column.levels, object)[x.astype(int)] if column.levels else x.copy()
        for column, x in zip(model.schema.columns, X.T, strict=True)
    }
    return race({"onnx": lambda: session.run(None, feed)})[0]["onnx"] / len(X)


def latency(folder: Path) -> bool:
    print("One row, 100 trees of depth 6")
    (folder / "Timer.java").write_text(JAVA_TIMER)
    (folder / "timer.c").write_text(C_TIMER)
    cases = {
        "28 numbers": full_trees(100, 28),
        "200 numbers": full_trees(100, 200),
        "6 numbers, 8 categories": full_trees(100, 6, 8, 40),
    }
    times = []
    for case, model in list(cases.items())[sized(0, -1) :]:
        rng = np.random.default_rng(1)
        X = np.column_stack(
            [
                rng.integers(len(column.levels), size=N_ROWS)
                if column.levels
                else rng.normal(size=N_ROWS)
                for column in model.schema.columns
            ]
        )
        X.tofile(folder / "rows")
        build(model, "java", folder)
        build(model, "c", folder)
        run(folder, "cc", "-O2", f"-DN_ROWS={N_ROWS}", "timer.c", "scorer.o", "-lm", "-o", "timer")
        java = float(run(folder, "java", "-cp", ".", "Timer.java").split()[0])
        c = float(run(folder, "./timer").split()[0])
        onnx = duration(onnx_seconds(model, X, folder))
        print(f"  {case:34} Java {duration(java)}, C {duration(c)}, ONNX in a batch {onnx}")
        times += [java, c]
    return max(times) < LATENCY_GOAL


def size(folder: Path) -> bool:
    print("Export and compile")
    cases = {
        "10,000 trees of depth 6": full_trees(sized(10_000, 10), 28),
        "1,000 trees, 50,000 levels": full_trees(sized(1000, 10), 4, 1, 50_000),
    }
    times = []
    for case, model in list(cases.items())[sized(0, -1) :]:
        java, c = build(model, "java", folder), build(model, "c", folder)
        sizes = [(folder / name).stat().st_size / 1e6 for name in ("Scorer.java", "scorer.c")]
        print(
            f"  {case:34} Java {duration(java)} ({sizes[0]:.0f} MB), "
            f"C {duration(c)} ({sizes[1]:.0f} MB)"
        )
        times += [java, c]
    return max(times) < BUILD_GOAL


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts = [
            part for part in (latency, size) if part.__name__ in (sys.argv[1:] or [part.__name__])
        ]
        met = [part(Path(scratch)) for part in parts]
    sys.exit(0 if all(met) or IS_TRIAL else "A goal was missed.")
