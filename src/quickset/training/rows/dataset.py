"""Training and validation rows, checked and encoded once for any number of fits."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from quickset.data.binning.bins import (
    BinRules,
    Bins,
    Tally,
    choose_bins,
    spread_rows,
    tallies,
    with_rare,
)
from quickset.data.binning.counts import ColumnCounts
from quickset.data.binning.panels import BinnedRows, Storage, bin_rows
from quickset.data.matrix import Matrix
from quickset.data.names import match_columns
from quickset.data.rows.labels import in_order
from quickset.data.rows.source import Part, RowSource
from quickset.data.rows.target_checks import checked_classes, read_targets, reject_rows
from quickset.data.schema import Schema
from quickset.data.schema.encoding import encode, predictor_names
from quickset.data.targets import Targets, codes_of
from quickset.model.model import Model
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import DataError, listing
from quickset.runtime.lazy import lazy
from quickset.training.parameters import Settings, Task

LARGEST_FREQUENCY = 2**24


@dataclass(frozen=True, eq=False)
class Dataset:
    """This worker's training rows, then its validation rows. Rows of weight zero are gone."""

    schema: Schema
    sources: tuple[RowSource, ...]  # the features of the training rows, and of any validation rows
    targets: Targets
    n_train: int
    kept: np.ndarray | None = None  # each training row's place in the input, if any was dropped
    is_sparse: bool = False
    communicator: Communicator = ALONE
    first_input: tuple[int, ...] = (0, 0)  # of this worker's training and validation rows
    column_counts: dict[BinnedRows, ColumnCounts] = field(default_factory=dict)  # of each binning
    _binned: dict[Any, BinnedRows] = field(default_factory=dict)
    _derived: dict[str, Any] = field(default_factory=dict)
    _binning: threading.Lock = field(default_factory=threading.Lock)

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def task(self) -> Task:
        if self.targets.query is not None or self.targets.is_censored:
            return "survival" if self.targets.is_censored else "ranking"
        is_classified = self.targets.classes is not None or self.targets.are_labels
        return "classification" if is_classified else "regression"

    @lazy
    def first_row(self) -> int:
        """The place of this worker's first training row among all of them."""
        return int(self.communicator.before(np.array(self.n_train)))

    @lazy
    def total_train(self) -> int:
        return self.communicator.count(self.n_train)

    @lazy
    def total_rows(self) -> int:
        return self.communicator.count(len(self))

    @lazy
    def weight_unit(self) -> float:
        """What penalties treat as one row's weight: whole numbers count rows, others average 1."""
        weight = np.ones(0) if self.targets.weight is None else self.targets.weight[: self.n_train]
        are_counts = (weight == np.floor(weight)).all() and weight.max(
            initial=0
        ) < LARGEST_FREQUENCY
        if all(self.communicator.gather(bool(are_counts))):
            return 1.0
        return self.communicator.total(weight) / self.total_train

    def once(self, name: str, compute: Callable[["Dataset"], Any]) -> Any:
        """What `compute` makes of these rows, kept for every later fit."""
        if name not in self._derived:
            self._derived[name] = compute(self)
        return self._derived[name]

    def row_names(self, rows: np.ndarray) -> list[Any]:
        """Rows as the user would count them, for messages."""
        return [
            f"validation {self.first_input[1] + row - self.n_train}"
            if row >= self.n_train
            else int(self.first_input[0] + (row if self.kept is None else self.kept[row]))
            for row in rows
        ]

    def reject(self, is_bad: np.ndarray, problem: str) -> None:
        reject_rows(is_bad, problem, self.row_names, self.communicator)

    def chunks(self) -> Iterator[Matrix]:
        """The rows' features in order, read afresh unless they are in memory."""
        return (encode(self.schema, X) for source in self.sources for X in source.batches())

    def by_chunk(self, function: Callable[[Matrix], Any]) -> list[Any]:
        """`function` of each of `chunks`, worked out by whichever process reads those rows."""
        visit = partial(_of_each, function, self.schema)
        return [found for source in self.sources for own in source.visit(visit) for found in own]

    def columns(self, indices: Any, rows: np.ndarray | None = None) -> np.ndarray:
        """(columns, rows), of all rows or of some in ascending order.

        Each call may read the files again, so ask for all at once.
        """
        result = np.empty((len(indices), len(self if rows is None else rows)))
        for part, chunk in self.chunks_at(rows) if len(indices) else ():
            result[:, part] = chunk.columns(indices)
        return result

    def texts(self, rows: np.ndarray | None = None) -> dict[int, np.ndarray]:
        """The strings in each column of text, likewise."""
        indices = self.schema.text_columns
        parts = [chunk.texts for _, chunk in self.chunks_at(rows)] if indices else []
        return {i: np.concatenate([np.zeros(0, object), *(p[i] for p in parts)]) for i in indices}

    def chunks_at(self, rows: np.ndarray | None) -> Iterator[tuple[slice, Matrix]]:
        """The features of some rows in ascending order, or of all, and their places among those."""
        sources, done = self.sources, 0
        if rows is not None:
            n_first = sources[0].n_rows
            cut = np.searchsorted(rows, n_first)
            pairs = zip(sources, (rows[:cut], rows[cut:] - n_first), strict=False)
            sources = tuple(source.take(own) for source, own in pairs if len(own))
        for chunk in replace(self, sources=sources).chunks():
            yield slice(done, done := done + len(chunk)), chunk

    def binned(self, rules: BinRules, low_memory: bool, n_threads: int) -> BinnedRows:
        with self._binning:
            if (rules, low_memory) not in self._binned:
                self._binned[rules, low_memory] = self._bin(rules, low_memory, n_threads)
            return self._binned[rules, low_memory]

    def _bin(self, rules: BinRules, low_memory: bool, n_threads: int) -> BinnedRows:
        choose = partial(self._bins_from, rules, n_threads)
        sample = self.own_rows(spread_rows(self.total_train, rules.sample_size(self.total_train)))
        bins, counts = self.communicator.decide(self.features_of(sample), choose)
        bins = self._with_rare_values(bins, rules, n_threads)
        is_exact = rules.max_bins is None
        storage = Storage(len(self), self.is_sparse, is_exact, low_memory)
        with self.communicator.together():
            table = bin_rows(self.chunks(), bins, storage, n_threads)
        self.column_counts[table] = counts
        return table

    def narrowed(
        self, table: BinnedRows, is_kept: np.ndarray, low_memory: bool, n_threads: int
    ) -> BinnedRows:
        """The table's bins for only some of the columns."""
        bins = [each.bins for each in table.features if is_kept[each.bins.column]]
        is_exact = any(each.by_value is not None for each in table.features)
        with self.communicator.together():
            storage = Storage(len(self), self.is_sparse, is_exact, low_memory)
            return bin_rows(self.chunks(), bins, storage, n_threads)

    def _with_rare_values(self, bins: list[Bins], rules: BinRules, n_threads: int) -> list[Bins]:
        """A column that is constant in the sample may not be in all rows."""
        flat = sorted(set(range(len(self.schema))) - {each.column for each in bins})
        flat = [index for index in flat if rules.admits(self.schema.columns[index])]
        if not flat or self.total_train <= rules.sample_size(self.total_train):
            return bins
        found: list[list[Tally]] = []
        with self.communicator.together():
            start = 0
            for chunk in self.chunks():
                if start < self.n_train:
                    found.append(tallies(chunk.take(slice(self.n_train - start)), flat, n_threads))
                start += len(chunk)
        by_column = zip(
            flat, zip(*chain(*self.communicator.gather(found)), strict=True), strict=True
        )
        return with_rare(bins, self.schema, dict(by_column), self.total_train, rules)

    def own_rows(self, rows: np.ndarray) -> np.ndarray:
        """This worker's, counted from its first, among ascending training rows of all workers."""
        rows = rows - self.first_row
        return rows[rows.searchsorted(0) : rows.searchsorted(self.n_train)]

    def features_of(self, wanted: np.ndarray) -> list[Matrix]:
        """Of some ascending rows, in pieces. Every worker calls this."""
        pieces, start = [], 0
        with self.communicator.together():
            for chunk in self.chunks():
                rows = wanted[slice(*np.searchsorted(wanted, [start, start + len(chunk)]))] - start
                if len(rows):
                    pieces.append(chunk if len(rows) == len(chunk) else chunk.take(rows))
                start += len(chunk)
        return pieces

    def _bins_from(
        self, rules: BinRules, n_threads: int, samples: list[list[Matrix]]
    ) -> tuple[list[Bins], ColumnCounts]:
        pieces = [piece for own in samples for piece in own]
        if self.is_sparse and len(pieces) > 1:
            from scipy.sparse import vstack

            pieces = [Matrix(vstack([piece.block for piece in pieces], "csr"))]
        return choose_bins(self.schema, Matrix.stacked(pieces), self.total_train, rules, n_threads)


def _of_each(function: Callable[[Matrix], Any], schema: Schema, batches: Any) -> list[Any]:
    return [function(encode(schema, X)) for X in batches]


def prepare(
    training: RowSource,
    settings: Settings,
    validation: RowSource | None = None,
    checkpoint: Model | None = None,
    communicator: Communicator = ALONE,
) -> Dataset:
    """Check and encode rows. A checkpoint's columns and classes must be theirs.

    Every worker calls this, with or without rows of its own.
    """
    has_classes, is_sparse = settings.task == "classification", False

    def training_parts() -> Iterator[Part]:
        nonlocal is_sparse
        for part in training.parts():
            yield part
            is_sparse |= hasattr(part.X, "tocsr")
            if checkpoint is not None and part.n_rows:
                _check_same_columns(checkpoint.schema, part.X)

    names = () if checkpoint is None else checkpoint.target_names
    sources = [training]
    checked = [read_targets(training_parts(), has_classes, communicator, names=names)]
    if validation is not None:
        sources.append(validation)
        names = checked[0].targets.names
        checked.append(
            read_targets(validation.parts(), has_classes, communicator, "validation ", names)
        )
        if checked[1].targets.names != names:
            raise DataError("The validation y has several columns, but the training y has one.")
    pairs = zip(sources, checked, strict=True)
    first, *rest = (source if own.kept is None else source.take(own.kept) for source, own in pairs)
    before = None if checkpoint is None else checkpoint.schema
    schema, first = first.learn_schema(settings.categorical_features, communicator, before)
    parts = [each.targets for each in checked]
    if settings.task in ("ranking", "survival"):
        parts = _alike(parts, settings.task)
    return Dataset(
        schema,
        (first, *(source.ready(schema) for source in rest)),
        _joined(parts, settings, checkpoint, communicator),
        len(parts[0]),
        checked[0].kept,
        any(communicator.gather(is_sparse)),
        communicator,
        tuple(each.first_input for each in checked),
    )


def _joined(
    parts: list[Targets],
    settings: Settings,
    checkpoint: Model | None,
    communicator: Communicator,
) -> Targets:
    """The training rows' targets and then the validation rows', coded by one list of classes."""
    if (found := parts[0].classes) is not None:
        classes = checked_classes(found, communicator.count(len(parts[0])), settings.n_classes)
        order, is_ordinal = settings.class_order, settings.loss == "ordinal"
        if checkpoint is None or order is not None:
            classes = in_order(classes, order, is_ordinal)
        elif checkpoint.classes is not None and {*classes.tolist()} == {
            *checkpoint.classes.tolist()
        }:
            classes = in_order(classes, list(checkpoint.classes), is_ordinal)
        if checkpoint is not None:
            _check_same_classes(checkpoint.classes, classes)
        parts = [_recoded(part, classes) for part in parts]
    if len({part.has_offset for part in parts}) > 1:
        raise DataError("Give an offset or exposure for both training and validation, or neither.")
    targets = Targets.concat(parts)
    if targets.weight is not None and not communicator.count((targets.weight != 1).any()):
        return replace(targets, weight=None)
    return targets


def _alike(parts: list[Targets], task: Task) -> list[Targets]:
    """Training and validation rows with the same fields, and queries that folds keep whole."""
    training = parts[0]
    if task == "survival" and len({part.upper is None for part in parts}) > 1:
        return [replace(part, event=None, upper=part.upper_bounds) for part in parts]
    if task == "survival":
        return parts
    if any(part.query is None for part in parts):
        which = "" if training.query is None else "validation "
        raise DataError(f"Ranking needs query: the id of each {which}row's query.")
    if training.position is None and parts[-1].position is not None:
        raise DataError("The validation rows have positions, but the training rows have none.")
    if training.group is None and training.time is None:
        training = replace(training, group=training.query)
    return [training, *parts[1:]]


def _recoded(targets: Targets, classes: np.ndarray) -> Targets:
    codes = codes_of(classes, targets.classes, "y").astype(np.int16)
    return replace(targets, target=codes[targets.target], classes=classes)


def _check_same_classes(before: np.ndarray | None, now: np.ndarray) -> None:
    known = [] if before is None else before.tolist()
    if known != now.tolist():
        raise DataError(
            f"The checkpoint's classes ({listing(known) or 'none'}) are not the data's "
            f"({listing(now)})."
        )


def _check_same_columns(before: Schema, X: Any) -> None:
    """Names are matched as they are in prediction, but no column may be added."""
    names, named = predictor_names(X)
    if before.named and named and not before.numbered:
        found = match_columns(names, before.names)
        absent = [name for name, place in zip(before.names, found, strict=True) if place < 0]
        added = [names[place] for place in sorted(set(range(len(names))) - set(found))]
        if changed := absent + added:
            raise DataError(f"The columns differ from the checkpoint's: {listing(changed)}.")
    elif len(before) != len(names):
        raise DataError(f"The data has {len(names)} columns, but the checkpoint has {len(before)}.")
