"""What a path, a name in a workspace or an object stands for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from quickset.data.files.paths import list_files
from quickset.data.files.reading import file_names
from quickset.data.names import find_columns
from quickset.data.read_options import ReadOptions
from quickset.model.model import Model
from quickset.runtime.errors import DataError, ParameterError
from quickset.workflow.workspace.entry import Entry
from quickset.workflow.workspace.names import is_reference
from quickset.workflow.workspace.store import Workspace
from quickset.workflow.workspace.stored_model import model_from


@dataclass(frozen=True, eq=False)
class Source:
    """Rows that can be read: `data` is a path, a list of paths or a frame."""

    data: Any
    options: ReadOptions
    entry: Entry | None = None  # if the rows are a workspace's data set

    @property
    def name(self) -> str | None:
        """A frame has none."""
        return file_names(self.data) if self.entry is None else self.entry.name

    @property
    def is_on_disk(self) -> bool:
        return all(isinstance(part, str | os.PathLike) for part in self.parts)

    @property
    def files(self) -> list[Path]:
        return [file for part in self.parts for file in list_files(part)] if self.is_on_disk else []

    @property
    def parts(self) -> Sequence[Any]:
        return self.data if isinstance(self.data, list | tuple) and self.data else [self.data]


def entry_for(given: Any, kind: Any, workspace: Workspace | None) -> Entry | None:
    """Text is a name if the workspace has it, and otherwise a path. A Path is never a name."""
    if isinstance(given, Entry):
        has_moved = workspace is not None and workspace.holds(given) and not given.folder.exists()
        return workspace.entry(kind, given.reference) if workspace and has_moved else given
    if workspace is None or not is_reference(given):
        return None
    is_file = os.path.exists(given) and not workspace.has(kind, given)
    return None if is_file else workspace.entry(kind, given)


def source_of(given: Any, read: Mapping[str, Any], workspace: Workspace | None = None) -> Source:
    """A data set in a workspace brings its own read options, which `read` overrides."""
    entry = entry_for(given, "data", workspace)
    if entry is None:
        return Source(given, ReadOptions(**read))
    return Source(entry.path, replace(entry.read_options, **read), entry)


def model_name(given: Any) -> str | None:
    """Of a model file, a run or an entry. An estimator has none."""
    return (
        file_names(given) or getattr(given, "name", None) or file_names(getattr(given, "path", 0))
    )


def open_model(given: Any, workspace: Workspace | None = None) -> Model:
    """From a file, a name, a fitted estimator, a run or a grid's candidate."""
    if (entry := entry_for(given, "models", workspace)) is not None:
        if workspace is not None and workspace.holds(entry):
            return workspace.raw_model(given if isinstance(given, str) else entry.reference)
        given = entry.path
    return model_from(given)


def column_named(names: Sequence[str], wanted: str | int, option: str) -> str:
    return columns_named(names, [wanted], option)[0]


def columns_named(names: Sequence[str], wanted: Iterable[str | int], option: str) -> list[str]:
    """By name or, if no column has that name, by position from 0."""
    distinct, texts = dict.fromkeys(names), []
    for text in map(str, wanted):
        if text not in distinct and text.isascii() and text.removeprefix("-").isdigit():
            if len(text) > 12 or not -len(names) <= int(text) < len(names):
                message = f"there is no column {text}; positions are 0 to {len(names) - 1:,}."
                raise ParameterError(f"{option}: {message}", option)
            text = names[int(text)]
        texts.append(text)
    known = list(distinct)
    try:
        return [known[position] for position in find_columns(known, texts)]
    except DataError as error:
        raise ParameterError(f"{option}: {error}", option) from None
