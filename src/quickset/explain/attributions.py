"""SHAP values together with the cells that they explain, which is what a plot of them needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema import Column
from quickset.explain.grids import labels_of
from quickset.model.model import Model

MISSING = "(missing)"


@dataclass(frozen=True, eq=False)
class Attributions:
    columns: tuple[Column, ...]
    values: np.ndarray  # (rows, columns, outputs)
    base: np.ndarray  # (rows, outputs): with a row's values, it adds up to the raw score
    codes: np.ndarray  # (rows, columns): the cells as numbers, NaN if missing or unseen
    outputs: list[str]  # the classes or quantiles, if there are several outputs
    scale: str

    @classmethod
    def of(cls, model: Model, rows: Matrix, contributions: np.ndarray) -> "Attributions":
        values, columns = np.atleast_3d(contributions), model.schema.columns
        codes = np.array(rows.dense(), np.float64)
        for place, column in enumerate(columns):
            if column.kind == "category":
                codes[codes[:, place] >= len(column.levels), place] = np.nan
        labels = model.objective.output_labels
        if len(labels) != model.n_outputs or len(model.objective.class_names) == 2:
            labels = [str(place) for place in range(model.n_outputs)] * (model.n_outputs > 1)
        return cls(
            columns, values[:, :-1], values[:, -1], codes, labels, model.objective.link.scale
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def cells(self, place: int, rows: Any = slice(None)) -> np.ndarray:
        """One column as people read it: numbers, or the texts of levels and dates."""
        column, codes = self.columns[place], self.codes[rows, place]
        labels = labels_of(column, codes)
        if column.kind == "datetime":
            labels = np.datetime_as_string(labels, "auto")
        elif column.kind != "category":
            return labels.astype(np.float64)
        return np.where(np.isnan(codes), MISSING, labels.astype(object))

    def for_shap(self) -> Any:
        """As a `shap.Explanation`."""
        try:
            from shap import Explanation
        except ModuleNotFoundError as error:
            error.add_note("Install shap, or draw quickset.plot(model.attributions(X)) without it.")
            raise
        shown = np.empty(self.codes.shape, object)
        for place in range(len(self.columns)):
            shown[:, place] = self.cells(place)
        has_texts = any(column.kind in ("category", "datetime") for column in self.columns)
        outputs: Any = slice(None) if self.outputs else 0
        return Explanation(
            self.values[..., outputs],
            self.base[:, outputs],
            self.codes + [float(column.origin) for column in self.columns],
            display_data=shown if has_texts else None,
            feature_names=self.names,
            output_names=self.outputs or None,
        )
