"""A workspace: the data sets, models and grids that Python, the shell and the browser share."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quickset.data.read_options import ReadOptions
from quickset.runtime.errors import QuicksetError
from quickset.workflow.workspace.catalog import Catalog
from quickset.workflow.workspace.entry import MODEL_FILE, REPORT_FILE, Entry, Kind, errors_calling
from quickset.workflow.workspace.lineage import Lineage, Trace

if TYPE_CHECKING:
    from quickset.data.frames.table import Table
    from quickset.estimators.model_io import Estimator
    from quickset.model.model import Model
    from quickset.reports.report import Report
    from quickset.workflow.leaderboard import Leaderboard
    from quickset.workflow.workspace.recipe import Recipe


class Workspace(Catalog):
    """By default the folder that QUICKSET_WORKSPACE names, or else ./quickset-workspace."""

    def add_data(
        self,
        name: str,
        source: Any,
        *,
        overwrite: bool = False,
        rename: bool = False,
        **read_options: Any,
    ) -> Entry:
        """Keep a copy of a file, a folder, a glob or a frame, and how to read it."""
        from quickset.workflow.workspace.stored_data import store_data

        options = ReadOptions(**read_options)

        def write(folder: Path) -> dict[str, Any]:
            with errors_calling(folder, source):
                return store_data(source, options, folder) | _source_file(source)

        return self.add("data", name, write, overwrite=overwrite, rename=rename)

    def set_read_options(self, name: str, **changes: Any) -> Entry:
        """Read a data set differently from now on: with a corrected type, for instance."""
        from quickset.workflow.workspace.stored_data import described

        entry = self.entry("data", name)
        with errors_calling(entry.folder, entry.file_name):
            return self.amend(entry, described(entry.path, replace(entry.read_options, **changes)))

    def table(self, name: str) -> "Table":
        from quickset.data.files import read_table

        entry = self.entry("data", name)
        with errors_calling(entry.folder, entry.file_name):
            return read_table(entry.path, entry.read_options)

    def add_model(self, name: str, model: Any, *, overwrite: bool = False) -> Entry:
        """Keep a fitted estimator or a model file, which then has no report."""
        from quickset.model.file import save_model
        from quickset.workflow.workspace.stored_model import model_details, model_from

        def write(folder: Path) -> dict[str, Any]:
            opened = model_from(model.path if isinstance(model, Entry) else model)
            save_model(opened, folder / MODEL_FILE)
            return model_details(opened) | _source_file(model)

        return self.add("models", name, write, overwrite=overwrite)

    def raw_model(self, name: str) -> "Model":
        from quickset.model.file import model_from_bytes

        return model_from_bytes(self.read("models", name, MODEL_FILE))

    def model(self, name: str) -> "Estimator":
        from quickset.estimators.model_io import estimator_of

        return estimator_of(self.raw_model(name))

    def report(self, name: str) -> "Report":
        from quickset.reports.report import Report

        try:
            report = Report.from_json(self.read("models", name, REPORT_FILE))
        except FileNotFoundError:
            message = f"The model {name!r} was not trained here, so it needs data for a report."
            raise QuicksetError(message) from None
        entry = self.entry("models", name)
        ignored = (
            entry.details.get("arguments", {}).get("ignored_columns") or ()
        )  # as 0.1.0 has them
        report = replace(report, ignored_columns=report.ignored_columns or list(map(str, ignored)))
        return report.naming(self.report_names(entry))

    def report_names(self, model: Entry) -> dict[str, str]:
        """What a model and its data sets are called today."""
        sources = Lineage(self).sources(model)
        names = {"training": sources.get("data"), "validation": sources.get("validation")}
        return {"model": model.name} | {k: trace.name for k, trace in names.items() if trace}

    def leaderboard(self, name: str) -> "Leaderboard":
        """A candidate has a `name` only while the workspace has its model."""
        from quickset.workflow.leaderboard import Leaderboard

        entry, recipe = self.entry("grids", name), self.recipe("grids", name)
        candidates = Lineage(self).candidates(entry)
        board = Leaderboard.from_record(entry.details | {"candidates": candidates})
        board.name, board.id = entry.name, entry.id
        board.python_line, board.shell_line = recipe.python_line, recipe.shell_line
        return board

    def sources(self, kind: Kind, name: str) -> dict[str, Trace]:
        """The entries that a model or a grid came from, each with what has become of it."""
        return Lineage(self).sources(self.entry(kind, name))

    def users(self, kind: Kind, name: str) -> list[Entry]:
        """The models and grids that came from an entry, or that rank it."""
        return Lineage(self).users(self.entry(kind, name))

    def recipe(self, kind: Kind, name: str) -> "Recipe":
        """The lines that repeat a model's or a grid's run, and why they may now give another."""
        from quickset.workflow.workspace.recipe import recipe_of

        return recipe_of(self.entry(kind, name), Lineage(self))


def _source_file(source: Any) -> dict[str, str]:
    return {"source_file": Path(source).name} if isinstance(source, str | os.PathLike) else {}
