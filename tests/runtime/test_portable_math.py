import math
import re

import numpy as np
import pytest
from scipy.optimize import brentq

import quickset
from quickset.runtime.portable_math import log, power, rising_root


def test_log_and_power_agree_with_the_c_library():
    for x in np.exp(np.random.default_rng(0).uniform(-200, 200, 200)):
        assert log(x) == pytest.approx(math.log(x), rel=3e-16)
        assert power(x, 0.7) == pytest.approx(x**0.7, rel=3e-16)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: x - 1e9,
        lambda x: math.exp(x) - 1e-7,
        lambda x: math.tanh(x + 3.3) + 0.5,
        lambda x: min(max(x - 7.25, -0.1), 0.1),
    ],
)
@pytest.mark.parametrize("start", [-4.0, 0.3, 20.0])
def test_roots_agree_with_brents_method_in_few_steps(function, start):
    tried = []
    root = rising_root(lambda x: tried.append(x) or function(x), start)
    expected = brentq(function, root - 1, root + 2, xtol=1e-15)
    assert root == pytest.approx(expected, rel=1e-12, abs=1e-14)
    assert len(tried) < 45


def test_a_function_that_never_crosses_zero_leaves_the_start():
    assert rising_root(lambda x: 1.0, 2.5) == 2.5


def test_training_calls_nothing_that_machines_round_differently():
    from pathlib import Path

    functions = r"(log|log1p|log2|log10|exp|expm1|pow|power|tanh|interp|einsum|dot|matmul|linalg)"
    unportable = re.compile(rf"\b(np|math)\.{functions}\b|scipy\.(optimize|special|stats)")
    root = Path(quickset.__file__).parent
    files = [f for name in ("data", "engine", "training") for f in (root / name).rglob("*.py")]
    assert files
    assert [f.name for f in files if unportable.search(f.read_text("utf-8"))] == []
