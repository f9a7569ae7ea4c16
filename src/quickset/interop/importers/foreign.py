"""What a reader finds in another library's model, before it is checked and converted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import numpy as np

from quickset.data.frames.adapters import library_of
from quickset.model.assembly import Tree
from quickset.objectives.links import IDENTITY, LOGIT, SORTED, Link
from quickset.runtime.errors import ModelError, ParameterError, suggestion
from quickset.runtime.limits import MAX_CLASSES, MAX_COLUMNS

ABOVE_HALF = float(np.nextafter(0.5, 1))  # most libraries give an exact tie to the first class

# What the source was trained for. Survival is for a model that gives risks.
SourceTask = Literal[
    "classification", "regression", "ranking", "survival", "multi_target", "multi_label"
]


@dataclass
class ForeignTree(Tree):
    """Its `left_levels` are the source's codes."""

    range_is_missing: Any = False  # per node: values in `missing_range` count as missing


@dataclass(frozen=True)
class Columns:
    count: int
    names: list[str] | None
    levels: dict[int, Sequence[Any]]  # of each category whose codes stand for levels

    def name(self, index: int) -> str:
        return f"x{index}" if self.names is None else self.names[index]


@dataclass
class ForeignModel:
    library: str
    columns: Columns
    trees: list[ForeignTree]
    iteration_starts: Any
    intercept: np.ndarray
    link: Link = IDENTITY
    classes: Any = None
    threshold: float = ABOVE_HALF
    special_task: Literal["ranking", "survival"] | None = None
    coded: dict[int, Sequence[int]] = field(default_factory=dict)  # the data hold the codes
    unseen_goes_right: set[int] = field(default_factory=set)  # elsewhere it counts as missing
    partly_listed: set[int] = field(default_factory=set)  # only levels that splits test are known
    missing_range: tuple[float, float] = (np.nan, np.nan)
    absent_is_missing: bool = False  # in a sparse matrix, unlike a stored zero
    rounds_integers: bool = False  # an array of them, to float32
    splits_have_statistics: bool = True  # otherwise only leaves have covers, and no split a gain

    @property
    def task(self) -> SourceTask:
        if self.special_task:
            return self.special_task
        if self.classes is not None:
            return "classification"
        if len(self.intercept) == 1 or self.link is SORTED:
            return "regression"
        return "multi_label" if self.link is LOGIT else "multi_target"


@dataclass(frozen=True)
class Hints:
    """What the user adds to the source's own record of its columns."""

    feature_names: Sequence[str] | None
    categories: Mapping[Any, Sequence[Any]]
    sample: Any = None  # rows as the source takes them

    def sample_categories(self) -> dict[int, Sequence[Any]]:
        """By position, the levels of the sample's pandas category columns."""
        dtypes = self.sample.dtypes if library_of(self.sample) == "pandas" else ()
        return {i: each.categories for i, each in enumerate(dtypes) if each.name == "category"}

    def columns(self, count: int, recorded: Any) -> Columns:
        if not 1 <= count <= MAX_COLUMNS:
            raise ModelError(f"A model must have 1 to {MAX_COLUMNS:,} columns, not {count:,}.")
        names = recorded if self.feature_names is None else self.feature_names
        if self.feature_names is not None and len(names) != count:
            raise ParameterError(f"feature_names must hold {count:,} names.", "feature_names")
        names = None if names is None else [str(name) for name in names]
        if names is not None and len(names) != count:
            raise ModelError(f"The model names {len(names):,} columns but has {count:,}.")
        positions = {name: index for index, name in enumerate(names or ())}
        levels = {}
        for column, values in self.categories.items():
            index = positions.get(column, column)
            if not isinstance(index, int | np.integer) or not 0 <= index < count:
                problem = f"the model has no column {column!r}.{suggestion(column, positions)}"
                raise ParameterError(f"categories: {problem}", "categories")
            levels[int(index)] = values
        return Columns(count, names, levels)


def refuse(library: str, what: str, advice: str = "") -> NoReturn:
    raise ModelError(f"This {library} model cannot be imported exactly: {what}. {advice}".strip())


def require_fitted(is_fitted: bool, source: Any) -> None:
    if not is_fitted:
        raise ModelError(f"This {type(source).__name__} has not been fitted.")


def output_count(count: int) -> int:
    if not 1 <= count <= MAX_CLASSES:
        raise ModelError(f"A model must have 1 to {MAX_CLASSES:,} outputs, not {count:,}.")
    return count


def label_classes(foreign: ForeignModel, classes: Any) -> None:
    """Use a classifier's own labels, provided that its trees give their probabilities."""
    if foreign.task == "multi_label":
        return
    if foreign.classes is None or len(foreign.classes) != len(classes):
        refuse(
            foreign.library,
            f"it is a classifier of {len(classes)} label(s), but its objective does not give "
            "exactly one probability for each",
        )
    foreign.classes = np.asarray(classes)


def drop_classes(foreign: ForeignModel) -> None:
    """A regressor that was given a two-class objective predicts the probability, not a label."""
    if foreign.link is LOGIT:
        foreign.classes = None


def float32_threshold(threshold: Any, strict: bool = False) -> np.ndarray:
    """The largest float64 that, rounded to float32, is at most (or is under) the threshold."""
    threshold = np.asarray(threshold, np.float64)
    with np.errstate(over="ignore"):
        last = threshold.astype(np.float32)
        is_past = last >= threshold if strict else last > threshold
        last = np.where(is_past, np.nextafter(last, -np.inf), last)
        # Rounding treats infinity as the next power of two.
        ends = np.array([last, np.nextafter(last, np.inf)], np.float64)
        middle = ends.clip(-(2.0**128), 2.0**128).mean(axis=0)
        widened = np.where(middle.astype(np.float32) > last, np.nextafter(middle, -np.inf), middle)
    return np.where(last == np.inf, np.inf, widened)


def set_bits(words: np.ndarray) -> np.ndarray:
    """The members of a set held as 32-bit words."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
