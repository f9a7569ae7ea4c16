from typing import Annotated

import numpy as np
import pytest

from quickset.runtime.hashing import hashed, mix, uniform
from quickset.runtime.jit import vector_math
from quickset.runtime.jit.intrinsics import atomic_add
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct
from quickset.runtime.jit.vectors import lane_numbers, load, store
from quickset.runtime.team import Team
from quickset.runtime.threads import map_threads


class Pair(Struct):
    count: int
    weight: float


class Tally(Struct):
    pairs: Annotated[np.ndarray, Pair]
    total: Int64s


@kernel
def exp_and_log(x: Float64s, exps: Float64s, logs: Float64s) -> None:
    for i in range(0, len(x), 8):
        store(exps, i, vector_math.exp(load(x, i, 8)))
        store(logs, i, vector_math.log(abs(load(x, i, 8))))


@kernel
def hash_rows(seed: int, purpose: int, out: Int64s) -> None:
    for i in range(0, len(out), 8):
        store(out[i:], 0, mix(mix(seed, purpose), lane_numbers(8) + i) & (2**63 - 1))


@kernel
def visit(tally: Tally, task: int, thread: int) -> None:
    tally.pairs[task].count += 1
    tally.pairs[task].weight = task / 2
    atomic_add(tally.total, 0, task)


def test_exp_and_log_match_numpy():
    x = np.random.default_rng(0).normal(size=4000) * np.repeat([1e-8, 1, 10, 100], 1000)
    exps, logs = np.empty_like(x), np.empty_like(x)
    exp_and_log(x, exps, logs)
    np.testing.assert_allclose(exps, np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(logs, np.log(np.abs(x)), rtol=1e-15)


def test_kernels_and_python_hash_alike():
    out = np.empty(64, np.int64)
    hash_rows(7, 3, out)
    np.testing.assert_array_equal(out, hashed(7, 3, np.arange(64)))
    assert abs(uniform(7, 3, np.arange(100_000)).mean() - 0.5) < 0.005


@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_a_team_runs_each_task_once(n_threads):
    tally = Tally(pairs=Pair.zeros(100), total=np.zeros(1, np.int64))
    with Team(n_threads) as team:
        for _ in range(200):
            team.run(visit, tally, 100)
    assert (tally.pairs["count"] == 200).all()
    assert (tally.pairs["weight"] == np.arange(100) / 2).all()
    assert tally.total[0] == 200 * 4950


def test_a_wrong_array_never_reaches_a_kernel():
    with pytest.raises(TypeError, match="int64"):
        hash_rows(0, 0, np.empty(8, np.int32))


def test_map_threads_keeps_order_and_raises():
    assert map_threads(lambda x: x * x, range(50), 3) == [x * x for x in range(50)]
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda x: 1 / (x - 20), range(50), 3)
