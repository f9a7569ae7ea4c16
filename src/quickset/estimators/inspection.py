"""The estimators' methods for looking into a fitted model.

Each imports what it needs, so that a process that only fits or predicts starts sooner.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from quickset.data.rows.several_targets import target_columns
from quickset.data.targets import Targets, codes_of, numbers_of
from quickset.estimators.evaluation import EvaluatedEstimator
from quickset.estimators.named_columns import offsets_in
from quickset.model.prediction import leaf_indices
from quickset.runtime.errors import ParameterError

if TYPE_CHECKING:
    from quickset.explain.attributions import Attributions
    from quickset.explain.dependence import Dependence, Interactions
    from quickset.explain.reasons import Reasons
    from quickset.model.drawing import Drawing
    from quickset.model.inspection import Node


class InspectableEstimator(EvaluatedEstimator):
    def explain(
        self,
        X: Any,
        n_iterations: int | None = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        interactions: bool = False,
    ) -> np.ndarray:
        """SHAP values on the raw-score scale: (rows, columns + 1[, classes]), bias last.

        With `interactions`, (rows, columns + 1, columns + 1[, classes]).
        """
        from quickset.explain import shap

        offset, exposure = offsets_in(self._model, X, offset, exposure)
        values = (shap.interaction_values if interactions else shap.contributions)(
            self._model,
            self._encoded(X),
            n_iterations=n_iterations,
            offset=offset,
            exposure=exposure,
            n_jobs=self.n_jobs,
        )
        return self._typed(values)

    def attributions(
        self, X: Any, n_iterations: int | None = None, *, offset: Any = None, exposure: Any = None
    ) -> "Attributions":
        """SHAP values with the names and cells that they explain, for `quickset.plot`."""
        from quickset.explain.attributions import Attributions

        offset, exposure = offsets_in(self._model, X, offset, exposure)
        rows = self._encoded(X)
        values = self.explain(rows, n_iterations, offset=offset, exposure=exposure)
        return Attributions.of(self._model, rows, values)

    def shap_explanation(
        self, X: Any, n_iterations: int | None = None, *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """The same as a `shap.Explanation`, for that package's plots."""
        return self.attributions(X, n_iterations, offset=offset, exposure=exposure).for_shap()

    def reasons(
        self,
        X: Any,
        count: int = 4,
        *,
        towards: Any = None,
        n_iterations: int | None = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> "Reasons":
        """For each row, the columns that push it furthest `towards` a class or a direction.

        That is a class, 'predicted', 'higher' or 'lower'; by default the second of two classes,
        the predicted one of more, or 'higher'.
        """
        from quickset.explain.reasons import reasons

        offset, exposure = offsets_in(self._model, X, offset, exposure)
        return reasons(
            self._model,
            self._encoded(X),
            count,
            towards=towards,
            n_iterations=n_iterations,
            offset=offset,
            exposure=exposure,
            n_jobs=self.n_jobs,
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the measure that `importance_measure_` names."""
        from quickset.explain.importance import relative_importance

        return relative_importance(self._model)

    @property
    def importance_measure_(self) -> str:
        """'held_out' after a default fit, and otherwise 'gain'."""
        from quickset.explain.importance import default_measure

        return default_measure(self._model)

    def importance(
        self, kind: str = "total_gain", X: Any = None, y: Any = None, **options: Any
    ) -> np.ndarray:
        """Per column: 'weight', 'total_cover', 'cover', 'total_gain', 'gain' or 'held_out'.

        'permutation' is measured on rows X and y that the model has not seen, and 'shap' on X.
        """
        from quickset.explain.importance import PERMUTATION, SHAP, importance

        if kind not in (PERMUTATION, SHAP):
            values = importance(self._model, kind)
            if X is not None or y is not None or options:
                raise ParameterError(f"{kind!r} comes from the model, and takes no rows.", "kind")
            return values
        if X is None or (y is None and kind == PERMUTATION):
            raise ParameterError(f"{kind!r} needs rows: X{' and y' * (kind != SHAP)}.", "kind")
        from quickset.explain.on_rows import mean_shap, permutation_importance

        model, rows = self._model, self._encoded(X)
        if kind == SHAP:
            return mean_shap(model, rows, n_jobs=self.n_jobs, **options)
        given = offsets_in(model, X, options.get("offset"), options.get("exposure"))
        options["offset"], options["exposure"] = given
        classes = model.objective.classes
        y = self._unpacked(Targets(y)).target
        if model.target_names:
            target = target_columns(y, "y", model.target_names)[1]
        else:
            target = numbers_of(y, "y") if classes is None else codes_of(classes, y, "y")
        return permutation_importance(model, rows, target, n_jobs=self.n_jobs, **options)

    def partial_dependence(self, X: Any, columns: Any, **options: Any) -> "Dependence":
        """The mean prediction over a grid of one or two columns."""
        from quickset.explain.dependence import partial_dependence

        return partial_dependence(self._model, X, columns, n_jobs=self.n_jobs, **options)

    def interaction_strength(self, X: Any, columns: Any = None, **options: Any) -> "Interactions":
        """Pairs of columns, ranked by how far their joint effect is from additive."""
        from quickset.explain.dependence import interaction_strength

        return interaction_strength(self._model, X, columns, n_jobs=self.n_jobs, **options)

    def apply(self, X: Any, n_iterations: int | None = None) -> np.ndarray:
        """The node that each row ends in: (rows, trees)."""
        rows = self._encoded(X)
        return leaf_indices(self._model, rows, n_iterations=n_iterations, n_jobs=self.n_jobs)

    def traverse(
        self, tree: int, order: str = "depth", descend: Callable[..., Any] | None = None
    ) -> Iterator["Node"]:
        """One tree's nodes in 'depth' or 'breadth' order, skipping where `descend` is false."""
        from quickset.model.inspection import traverse

        return traverse(self._model, tree, order, descend)

    def trees_to_frame(self, backend: str = "pandas") -> Any:
        """One row for each node, as a 'pandas', 'polars' or 'pyarrow' frame."""
        import narwhals

        from quickset.model.inspection import tree_columns

        columns = tree_columns(self._model)
        plain = {name: v.tolist() if v.dtype == object else v for name, v in columns.items()}
        return narwhals.from_dict(plain, backend=backend).to_native()  # type: ignore[arg-type]

    def draw_tree(self, tree: int = 0, max_depth: int | None = None) -> "Drawing":
        from quickset.model.drawing import draw_tree

        return draw_tree(self._model, tree, max_depth)
