"""What a path, a name in a workspace or an object stands for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from quickset.data.files.paths import list_files
from quickset.data.names import find_columns
from quickset.data.read_options import ReadOptions
from quickset.model.model import Model
from quickset.runtime.errors import DataError, ParameterError
from quickset.workflow.workspace.store import Entry, NameTakenError, Workspace, is_valid_name
from quickset.workflow.workspace.stored_model import model_from

READING = "reading"  # in Model.params: what scoring must know about how training read its file


@dataclass(frozen=True, eq=False)
class Source:
    """Rows that can be read: `data` is a path, a list of paths or a frame."""

    data: Any
    options: ReadOptions

    @property
    def is_on_disk(self) -> bool:
        return all(isinstance(part, str | os.PathLike) for part in self._parts)

    @property
    def files(self) -> list[Path]:
        return (
            [file for part in self._parts for file in list_files(part)] if self.is_on_disk else []
        )

    @property
    def _parts(self) -> Sequence[Any]:
        return self.data if isinstance(self.data, list | tuple) and self.data else [self.data]


def entry_for(given: Any, kind: Any, workspace: Workspace | None) -> Entry | None:
    """Text is a name if the workspace has it, and otherwise a path. A Path is never a name."""
    if isinstance(given, Entry):
        return given
    if workspace is None or not is_valid_name(given):
        return None
    is_file = os.path.exists(given) and not workspace.has(kind, given)
    return None if is_file else workspace.entry(kind, given)


def source_of(given: Any, read: Mapping[str, Any], workspace: Workspace | None = None) -> Source:
    """A data set in a workspace brings its own read options, which `read` overrides."""
    entry = entry_for(given, "data", workspace)
    if entry is None:
        return Source(given, ReadOptions(**read))
    return Source(entry.path, replace(entry.read_options, **read))


def open_model(given: Any, workspace: Workspace | None = None) -> Model:
    """From a file, a name, a fitted estimator, a run or a grid's candidate."""
    if (entry := entry_for(given, "models", workspace)) is not None:
        if workspace is not None and workspace.holds(entry):
            return workspace.raw_model(entry.name)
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


def check_output(
    path: Any, option: str, inputs: Iterable[Any] = (), may_replace: bool = True
) -> Path:
    """Find out, before any work is done, whether this file may be written."""
    target = Path(path).expanduser()
    folder = target.resolve().parent
    if target.exists() and not target.is_file():
        raise ParameterError(f"Cannot write {path}: it is not an ordinary file.", option)
    if not folder.is_dir():
        raise ParameterError(f"Cannot write {path}: its folder does not exist.", option)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise ParameterError(f"Cannot write {path}: its folder is read-only.", option)
    if any(is_same_file(target, each) for each in inputs):
        raise ParameterError(f"Cannot write {path}: this command also uses that file.", option)
    if target.exists() and not may_replace:
        message = f"{path} exists already. Choose another {option}, or ask to overwrite it."
        raise NameTakenError(message, option)
    return target


def free_path(path: Path) -> Path:
    """`path`, or else the first free one of name-2.suffix, name-3.suffix, ..."""
    others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(each for each in chain([path], others) if not each.exists())


def is_same_file(one: Any, other: Any) -> bool:
    if not isinstance(one, str | os.PathLike) or not isinstance(other, str | os.PathLike):
        return False
    one, other = Path(one).expanduser(), Path(other).expanduser()
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()
