"""Dividing training rows into folds. A fold is an array of the rows' roles."""

import numpy as np

from quickset.engine.backend import TRAIN, UNUSED, VALIDATE
from quickset.runtime.errors import DataError
from quickset.runtime.hashing import Purpose, hashed, uniform
from quickset.training.rows.balancing import places_within
from quickset.training.rows.copies import Copies, copies_in
from quickset.training.rows.dataset import Dataset

MANY_ROWS = 100_000  # from which chance spreads the classes evenly enough


def default_roles(data: Dataset) -> np.ndarray:
    return np.repeat(
        np.array([TRAIN, VALIDATE], np.uint8), [data.n_train, len(data) - data.n_train]
    )


def training_only(roles: np.ndarray) -> np.ndarray:
    return np.where(roles == TRAIN, roles, UNUSED)


def make_folds(
    data: Dataset,
    n_folds: int,
    seed: int,
    within: np.ndarray | None = None,
    parts_few_copies: bool = False,
) -> list[np.ndarray]:
    """Folds of the rows that train under the roles `within`.

    With times, each fold validates on a later stretch and trains on all before it. With groups,
    a group's rows stay together. Otherwise rows are shuffled, and classes spread evenly, but
    copies of a row stay together, unless they are few and `parts_few_copies`.
    """
    rows = np.flatnonzero((default_roles(data) if within is None else within) == TRAIN)
    if data.targets.time is not None:
        stretches = _equal_stretches(data, data.targets.time[rows], n_folds + 1, "distinct times")
        later = [(stretches < fold, stretches == fold) for fold in range(1, n_folds + 1)]
        return [_roles(data, rows, *masks) for masks in later]
    if data.targets.group is not None:
        n_groups = int(data.communicator.peak(data.targets.group)) + 1
        shuffled = np.argsort(hashed(seed, Purpose.FOLDS, np.arange(n_groups)), kind="stable")
        what = "groups" if data.targets.query is None else "queries, or groups of them"
        numbers = _equal_stretches(data, shuffled[data.targets.group[rows]], n_folds, what)
    else:
        copies = copies_in(data)
        if copies is None or (parts_few_copies and not copies.are_many):
            numbers = _stratified(data, rows, n_folds, seed)
        else:
            numbers = _with_copies_together(data, rows, copies, n_folds, seed)
    return folds_from_numbers(data, numbers, n_folds, rows)


def holding_out(data: Dataset, share: float, seed: int, within: np.ndarray) -> np.ndarray:
    """One fold that validates on about this share of the rows that train under `within`."""
    copies = copies_in(data)
    if (
        data.targets.time is not None
        or data.targets.group is not None
        or data.total_train < MANY_ROWS
    ):
        return make_folds(data, round(1 / share), seed, within, parts_few_copies=True)[-1]
    rows = np.flatnonzero(within == TRAIN)
    units = (
        copies.own(data)[rows] if copies is not None and copies.are_many else data.first_row + rows
    )
    validates = uniform(seed, Purpose.FOLDS, units) < share
    return _roles(data, rows, ~validates, validates)


def folds_from_numbers(
    data: Dataset, numbers: np.ndarray, n_folds: int, rows: np.ndarray | None = None
) -> list[np.ndarray]:
    """`numbers` holds the fold that validates each of `rows`, by default all training rows."""
    rows = np.arange(data.n_train) if rows is None else rows
    return [_roles(data, rows, numbers != fold, numbers == fold) for fold in range(n_folds)]


def _roles(
    data: Dataset, rows: np.ndarray, trains: np.ndarray, validates: np.ndarray
) -> np.ndarray:
    roles = np.full(len(data), UNUSED, np.uint8)
    roles[rows] = TRAIN * trains + VALIDATE * validates
    return roles


def _with_copies_together(
    data: Dataset, rows: np.ndarray, copies: Copies, n_folds: int, seed: int
) -> np.ndarray:
    """The first of each set of copies among `rows` is dealt out, and the others follow it."""
    originals = data.communicator.gather(copies.own(data)[rows])
    start = sum(map(len, originals[: data.communicator.rank]))
    _, firsts, sets = np.unique(np.concatenate(originals), return_index=True, return_inverse=True)
    dealt = np.sort(firsts)
    own = dealt[(dealt >= start) & (dealt < start + len(rows))] - start
    numbers = np.concatenate(data.communicator.gather(_stratified(data, rows[own], n_folds, seed)))
    return numbers[np.searchsorted(dealt, firsts)][sets[start : start + len(rows)]]


def _stratified(data: Dataset, rows: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """With rows in order of class, each run of `n_folds` is dealt out in a shuffled order."""
    if (n_rows := data.communicator.count(len(rows))) < n_folds:
        raise DataError(f"{n_folds} folds need as many rows; there are {n_rows}.")
    codes = data.targets.strata[rows]
    local = np.bincount(codes, minlength=int(data.communicator.peak(codes)) + 1)
    counts = data.communicator.sum(local)
    firsts = np.cumsum(counts) - counts + data.communicator.before(local)
    runs, seats = np.divmod(places_within(codes, local) + firsts[codes], n_folds)
    used, runs = np.unique(runs, return_inverse=True)
    draws = hashed(seed, Purpose.FOLDS, used[:, None] * n_folds + np.arange(n_folds))
    return np.argsort(draws, axis=1, kind="stable")[runs, seats]


def _equal_stretches(data: Dataset, ranks: np.ndarray, count: int, what: str) -> np.ndarray:
    """Cut ranks into `count` runs of about equal rows, none empty, keeping equal ranks together."""
    sizes = data.communicator.sum(
        np.bincount(ranks, minlength=int(data.communicator.peak(ranks)) + 1)
    )
    present = np.flatnonzero(sizes)
    if len(present) < count:
        raise DataError(f"These folds need at least {count} {what}; there are {len(present)}.")
    middles = np.cumsum(sizes[present]) - sizes[present] / 2
    steps = np.arange(1, count)
    cuts = np.searchsorted(middles, steps * sizes.sum() / count)
    cuts = np.maximum.accumulate(np.clip(cuts - steps, 0, len(present) - count)) + steps
    return np.searchsorted(present[cuts], ranks, side="right")
