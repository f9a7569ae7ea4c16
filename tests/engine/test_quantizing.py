"""Integer gradients, against the same rounding in plain NumPy."""

import numpy as np
import pytest
from engine_parts import POISSON, SQUARED, Root, training_rows

from quickset.engine.backend import TRAIN, TreeParams
from quickset.runtime.hashing import GOLDEN, Purpose, mix

N_ROWS, KEY = 40_001, np.array([5])


def rows_and_gradients(**fields):
    rng = np.random.default_rng(0)
    roles = rng.choice(np.arange(4, dtype=np.uint8), N_ROWS, p=[0.1, 0.7, 0.1, 0.1])
    given = training_rows(rng.normal(size=(N_ROWS, 1)), roles=roles, **fields)
    return given, rng.normal(size=N_ROWS), rng.uniform(0.1, 3, N_ROWS)


def scale_of(values, bits):
    return 2.0 ** (bits - np.ceil(np.log2(np.abs(values).max())))


@pytest.mark.parametrize("n_threads", [1, 3])
def test_coarse_words_hold_dithered_gradients_of_the_drawn_rows(n_threads):
    given, g, h = rows_and_gradients(first_row=1000)
    root = Root(given, POISSON, TreeParams(subsample=0.6, seed=3), g, h, n_threads=n_threads)
    index, trains = 1000 + np.arange(N_ROWS), given.roles == TRAIN
    draws = mix(mix(mix(np.array([3]), np.array([Purpose.ROWS])), np.array([0])), index) % 2**32
    drawn = trains & (draws < int(0.6 * 2**32))
    dither = ((index * GOLDEN + mix(KEY, np.array([Purpose.DITHER]))) >> 32) / 2**32
    whole_g, whole_h = (np.rint(x * scale_of(x[trains], 12) + dither) * drawn for x in (g, h))
    assert root.units.n_passes == 1
    np.testing.assert_array_equal(root.integers()[:3], [whole_g, whole_h, drawn])
    node = root.tree.nodes[0]
    assert node["g"] == whole_g.sum()
    assert divmod(node["hc"], 2**root.units.count_bits) == (whole_h.sum(), drawn.sum())
    np.testing.assert_array_equal(root.rows_in(0, 0), np.flatnonzero(drawn))
    np.testing.assert_array_equal(root.rows_in(0, 1), np.flatnonzero(~drawn))


def test_dither_keeps_the_sum_of_gradients_that_would_all_round_one_way():
    given, _, h = rows_and_gradients()
    g = np.append(1.0, np.full(N_ROWS - 1, 10.3 / 2**12))
    given.roles[0] = TRAIN
    root = Root(given, POISSON, TreeParams(), g, h)
    total = root.tree.nodes[0]["g"] / root.units.g_scale
    assert total == pytest.approx(g[given.roles == TRAIN].sum(), rel=1e-3)


@pytest.mark.parametrize(
    ("objective", "exact", "n_passes"), [(SQUARED, False, 1), (POISSON, True, 2)]
)
def test_fine_words_round_to_nearest_and_may_carry_weights(objective, exact, n_passes):
    sizes = np.random.default_rng(1).uniform(1, 9, N_ROWS)
    given, g, h = rows_and_gradients(size_weight=sizes)
    root = Root(given, objective, TreeParams(exact=exact, min_weight_leaf=1.0), g, h)
    trains, bits = given.roles == TRAIN, root.units.count_bits
    whole_g, whole_w = (np.rint(x * scale_of(x[trains], 50 - bits)) * trains for x in (g, sizes))
    whole_h = np.rint(h * scale_of(h[trains], 62 - 2 * bits)) * trains if exact else trains
    assert root.units.n_passes == n_passes + 1
    np.testing.assert_array_equal(root.integers(), [whole_g, whole_h, trains, whole_w])
    assert root.tree.nodes[0]["w"] == whole_w.sum()


def test_gradients_get_a_pass_of_their_own_when_one_dwarfs_the_rest():
    given, g, h = rows_and_gradients()
    given.roles[0], g[0] = TRAIN, 1e7
    root = Root(given, POISSON, TreeParams(), g, h)
    assert root.units.n_passes == 2
    found = root.integers()[0] / root.units.g_scale
    np.testing.assert_allclose(found, g * (given.roles == TRAIN), atol=1e-6)
