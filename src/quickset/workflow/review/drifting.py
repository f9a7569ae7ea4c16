"""`quickset.drift`: from a model and a table, read batch by batch, to its drift."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from quickset.data.binning.bins import SAMPLE_ROWS, count_columns
from quickset.data.binning.deciles import score_counts
from quickset.data.files import read_batches
from quickset.data.files.reading import no_rows_in_words
from quickset.data.frames.table import Table
from quickset.data.frames.vector import CellError
from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode
from quickset.model.model import Model
from quickset.model.prediction import tree_sums
from quickset.model.profile import Profile
from quickset.reports.drift import DriftCounter
from quickset.reports.evaluation import NEW_DATA
from quickset.reports.report import Drift
from quickset.reports.results import fields_of
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.hashing import hashed
from quickset.runtime.threads import thread_count
from quickset.workflow.references import Source, model_name, open_model, source_of
from quickset.workflow.scoring.api import Scoring

REFERENCE_VALUES, FEWEST_REFERENCE_ROWS = 2**24, 2000  # that are held


def drift(model: Any, data: Any, reference: Any = None, *, n_jobs: int | None = None) -> Drift:
    """How far a frame or a file of any size is from the rows that a model was trained on.

    `reference` rows take the place of those, as they must for a model that has no record of them.
    """
    before = None if reference is None else source_of(reference, {})
    found = drift_on(open_model(model), source_of(data, {}), before, n_jobs)
    return found.naming({"model": model_name(model)})


def drift_on(model: Model, source: Source, reference: Source | None, n_jobs: int | None) -> Drift:
    profile, reader, before = model.profile, _reader(model, n_jobs), _reader(model, n_jobs)
    if reference is not None:
        profile = _profile_of(model, _batches(before, reference, "reference"), n_jobs)
    if profile is None:
        raise ParameterError(
            "The model has no record of its training rows: it was imported, built, interrupted, "
            "fitted on a fold or saved by Quickset 0.1.0. Give reference rows to compare with.",
            "reference",
        )
    counter = DriftCounter(model, profile, n_jobs)
    for rows in _batches(reader, source, "new"):
        counter.add(rows)
    unseen = {name: count / counter.n_rows for name, count in reader.unseen.items()}
    against = "reference" if reference else "training"
    found = Drift(**fields_of(counter.results(unseen, {*reader.absent, *before.absent}, against)))
    return found.naming({NEW_DATA: source.name, "reference": reference.name if reference else None})


def _reader(model: Model, n_jobs: int | None) -> Scoring:
    """Drift needs no offset or exposure, so their columns are not asked for."""
    return Scoring(model, offset=0.0, exposure=1.0, n_jobs=n_jobs)


def _batches(reader: Scoring, source: Source, name: str) -> Iterator[Matrix]:
    schema, n_jobs = reader.model.schema, reader.n_jobs
    if hasattr(source.data, "tocsr"):
        tables: Iterable[Any] = [source.data]
    else:
        optional = reader.optional
        tables = read_batches(source.data, source.options, schema, optional=optional, n_jobs=n_jobs)
    try:
        for table in tables:
            rows = reader.inputs(table)[0] if isinstance(table, Table) else encode(schema, table)
            if not len(rows):
                names = getattr(table, "names", schema.names)
                raise DataError(no_rows_in_words(source.data, names, f"The {name} data"))
            yield rows
            reader.n_rows += len(rows)
    except CellError as error:
        error.row += reader.n_rows
        raise


def _profile_of(model: Model, batches: Iterable[Matrix], n_jobs: int | None) -> Profile:
    """From the rows with the lowest hashes: a fair sample, whatever the batches."""
    size = int(np.clip(REFERENCE_VALUES // len(model.schema), FEWEST_REFERENCE_ROWS, SAMPLE_ROWS))
    texts = dict.fromkeys(model.schema.text_columns, np.zeros(0, object))
    sample, every = (
        Matrix(np.zeros((0, len(model.schema))), (), texts),
        np.arange(len(model.schema)),
    )
    keys, n_rows = np.zeros(0, np.int64), 0
    for rows in batches:
        keys = np.append(keys, hashed(0, 0, np.arange(n_rows, n_rows := n_rows + len(rows))))
        is_kept = keys <= (np.partition(keys, size)[size] if len(keys) > size else keys)
        more = rows.select(np.flatnonzero(is_kept[len(sample) :]), every)
        sample, keys = Matrix.stacked([sample.take(is_kept[: len(sample)]), more]), keys[is_kept]
    scores = score_counts(tree_sums(model, sample, n_jobs), model.forest.value)
    return Profile(count_columns(model.schema, sample, thread_count(n_jobs)), scores)
