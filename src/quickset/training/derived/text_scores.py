"""Scores of free text: linear models of its hashed n-grams, cross-fitted.

Each is a ridge regression, or for classes a linear support vector machine with squared hinge loss.
Coordinate descent on the dual fits all the parts' models together, one in each vector lane.
An n-gram whose texts stand out in their mean target is penalised less, as in NBSVM.
"""

import math
from typing import Any

import numpy as np

from quickset.model.derived import TextScore
from quickset.model.derived.text import LETTERS, Grams
from quickset.runtime.communicator import Communicator
from quickset.runtime.hashing import Purpose, hashed
from quickset.runtime.jit.array_math import logarithms
from quickset.runtime.jit.intrinsics import optimization_barrier
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct
from quickset.runtime.jit.vectors import load, splat, store, where
from quickset.training.derived.additions import Additions
from quickset.training.derived.projections import newton_steps

N_PARTS = 7
LANES = N_PARTS + 1  # the last learns from every part
MOST_ROWS, MOST_CHARACTERS = 200_000, 2**24
FEWEST_BUCKETS, MOST_BUCKETS, GRAMS_PER_BUCKET = 2**10, 2**19, 2
MOST_OUTPUTS = 24
# The usual time to learn from one character, and the more for each output.
SECONDS_PER_CHARACTER, SECONDS_PER_OUTPUT = 2e-7, 1e-7
FEWEST_CHARACTERS = 2**15
N_PASSES = 5
PENALTY = 1.5  # where a text's features have a mean square length of 1
PRIOR_ROWS, LEAST_FREEDOM = 2.0, 0.02
LETTERS_WEIGHT = 0.4  # against a word's
LARGEST_WEIGHT = 2**15 - 1


class _Problem(Struct):
    starts: Int64s  # these three are the rows' features, in compressed sparse row form
    buckets: Int32s
    values: Float64s
    order: Int64s
    targets: Float64s
    stiffness: Float64s  # a row's penalty over its weight
    learns: Float64s  # (rows, LANES): 1 or 0
    freedom: Float64s  # (buckets, LANES): 1 over a weight's penalty
    is_one_sided: int  # a score beyond its target is no error
    duals: Float64s  # (rows, LANES): written
    weights: Float64s  # (buckets, LANES): written


@kernel
def _descend(problem: _Problem) -> None:
    weights, freedom = problem.weights, problem.freedom
    buckets, values = problem.buckets, problem.values
    for place in range(len(problem.order)):
        row = problem.order[place]
        score, length = splat(0.0, LANES), splat(problem.stiffness[row], LANES)
        for at in range(problem.starts[row], problem.starts[row + 1]):
            optimization_barrier()
            cell, x = buckets[at] * LANES, values[at]
            score = score + load(weights, cell, LANES) * x
            length = length + load(freedom, cell, LANES) * (x * x)
        old, target = load(problem.duals, row * LANES, LANES), problem.targets[row]
        miss = splat(target, LANES) - score - old * problem.stiffness[row]
        new = old + miss * load(problem.learns, row * LANES, LANES) / length
        if problem.is_one_sided:
            new = where(new * target > 0, new, 0.0)
        store(problem.duals, row * LANES, new)
        for at in range(problem.starts[row], problem.starts[row + 1]):
            optimization_barrier()
            cell = buckets[at] * LANES
            change = (new - old) * values[at] * load(freedom, cell, LANES)
            store(weights, cell, load(weights, cell, LANES) + change)


def seconds_to_learn(n_characters: int, n_outputs: int) -> float:
    each = SECONDS_PER_CHARACTER + SECONDS_PER_OUTPUT * min(n_outputs, MOST_OUTPUTS)
    return each * min(n_characters, MOST_CHARACTERS)


def count_characters(texts: np.ndarray, everyone: Communicator) -> int:
    return everyone.count(sum(map(len, filter(None, texts))))


def text_scores(
    additions: Additions, column: int, texts: np.ndarray, seconds: float
) -> list[tuple[TextScore, np.ndarray]]:
    """With their cross-fitted values. Those and `texts` have one for every row of the data.

    They are learnt from as many rows as should take no more than `seconds`.
    """
    data, rows, parts = additions.data, additions.rows, additions.parts(N_PARTS)
    in_time = seconds / seconds_to_learn(1, additions.plan.objective.n_outputs)
    most = int(min(MOST_CHARACTERS, max(FEWEST_CHARACTERS, in_time)))
    affordable = additions.n_rows * most // max(1, count_characters(texts[rows], data.communicator))
    places = additions.sample(max(1, min(MOST_ROWS, affordable)))
    own = (
        texts[rows[places]],
        parts[places],
        *(d[:MOST_OUTPUTS, places] for d in additions.derivatives),
    )

    def fit(gathered: list[Any]) -> list[np.ndarray]:
        sample, sample_parts, *derivatives = map(np.hstack, zip(*gathered, strict=True))
        lanes = np.arange(LANES)
        is_timed = data.targets.time is not None
        learns = sample_parts[:, None] < lanes if is_timed else sample_parts[:, None] != lanes
        has_classes = data.targets.classes is not None
        return _fitted(Grams.of(sample), learns, *newton_steps(*derivatives), has_classes)

    fitted = data.communicator.decide(own, fit)
    values, lanes = np.empty((len(fitted), len(data))), np.full(len(data), N_PARTS)
    lanes[rows] = parts
    for lane in range(LANES):
        members = np.flatnonzero(lanes == lane)
        for piece in np.array_split(members, len(members) // 2**14 + 1):
            grams = Grams.of(texts[piece])
            for scores, weights in zip(values, fitted, strict=True):
                scores[piece] = grams.scores(weights[lane])
    scores_of = zip(fitted, values, strict=True)
    return [(TextScore((column,), weights[N_PARTS].copy()), own) for weights, own in scores_of]


def _fitted(
    grams: Grams, learns: np.ndarray, targets: np.ndarray, weights: np.ndarray, has_classes: bool
) -> list[np.ndarray]:
    """For each output, int16 (LANES, buckets)."""
    X, scale = _features(grams)
    n_rows, size = X.shape
    squares, holders = np.bincount(X.indices, X.data * X.data, size), X.T.copy()
    holders.data[:] = 1  # so that products are exact, fused or not
    counts = holders @ (learns * weights[:, None]) + PRIOR_ROWS
    draws = hashed(0, Purpose.PROJECTIONS, np.arange(N_PASSES * n_rows)).reshape(N_PASSES, -1)
    problem = _Problem(
        starts=X.indptr.astype(np.int64),
        buckets=X.indices.astype(np.int32, copy=False),
        values=X.data,
        order=np.argsort(draws, axis=1, kind="stable"),
        stiffness=PENALTY / np.maximum(weights, 1e-9),
        learns=learns.astype(np.float64),
        is_one_sided=has_classes,
    )
    fitted = []
    for target in targets.T:
        freedom = np.abs(holders @ (learns * (target * weights)[:, None])) / counts + LEAST_FREEDOM
        problem.freedom = freedom * (n_rows / (math.fsum(squares * freedom[:, -1]) or 1.0))
        problem.targets = np.sign(target) if has_classes else target.copy()
        problem.duals, problem.weights = np.zeros((n_rows, LANES)), np.zeros((size, LANES))
        _descend(problem)
        found = problem.weights.T * scale
        found *= LARGEST_WEIGHT / (np.abs(found).max() or 1.0)
        fitted.append(np.rint(found).astype(np.int16, order="C"))
    return fitted


def _features(grams: Grams) -> tuple[Any, np.ndarray]:
    """The rows as TF-IDF, and each bucket's factor. One that only one text has is left out."""
    from scipy.sparse import csr_array

    wanted = len(grams.hashes) // GRAMS_PER_BUCKET
    size = min(MOST_BUCKETS, max(FEWEST_BUCKETS, 1 << wanted.bit_length()))
    buckets, counts = (grams.hashes & np.uint32(size - 1)).astype(np.int32), np.diff(grams.starts)
    X = csr_array((np.ones(len(buckets)), buckets, grams.starts.copy()), (len(counts), size))
    X.sum_duplicates()
    X = X[grams.text_of_row]
    n_texts = np.bincount(X.indices, minlength=size)
    scale = (1 + logarithms((1.0 + X.shape[0]) / (1 + n_texts))) * (n_texts > 1)
    scale[LETTERS::4] *= LETTERS_WEIGHT
    X.data *= scale[X.indices] / np.repeat(np.sqrt(counts[grams.text_of_row]), np.diff(X.indptr))
    X.eliminate_zeros()
    return X, scale
