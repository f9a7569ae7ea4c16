"""Claiming the files that a command will write, before it does any work.

Of several commands that want one file, the first gets it and the others are refused at once.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from quickset.runtime.atomic import writable_file
from quickset.runtime.drafts import ClaimedError, claim
from quickset.runtime.errors import ParameterError


class NameTakenError(ParameterError):
    """The result would replace something, and nobody asked for that."""


@dataclass(frozen=True)
class FirstFree:
    """As an output: this path, or else the first free one of its `numbered` variants."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)


class Claims(ExitStack):
    """What is claimed here stays so until the `with` block ends, or the process does."""

    def take(self, target: Path, shown: str, option: str) -> None:
        """`shown` is what the user calls the target."""
        try:
            with _refusing(shown, option):
                self.enter_context(claim(target))
        except ClaimedError:
            message = f"Another run is about to write {shown}. Choose another name, or wait for it."
            raise NameTakenError(message, option) from None

    def file(
        self, path: Any, option: str, inputs: Iterable[Any] = (), may_replace: bool = True
    ) -> Path:
        """Claim a file, if it may be written. `inputs` are files that it must not replace."""
        if isinstance(path, FirstFree):
            return self.free_file(path.path, option)
        target = Path(path).expanduser()
        with _refusing(path, option):
            writable_file(target)
        if any(is_same_file(target, each) for each in inputs):
            raise ParameterError(f"Cannot write {path}: this command also uses that file.", option)
        with Claims() as own:
            own.take(target, str(path), option)
            if target.exists() and not may_replace:
                message = f"{path} exists already. Choose another {option}, or ask to overwrite it."
                raise NameTakenError(message, option)
            self.enter_context(own.pop_all())
        return target

    def folder(self, path: Path, option: str) -> None:
        """Claim a folder, which need not exist yet."""
        with _refusing(path, option), suppress(FileNotFoundError):
            if not stat.S_ISDIR(path.stat().st_mode):
                raise ParameterError(f"Cannot write {path}: it is not a folder.", option)
        self.take(path, str(path), option)

    def free_file(self, path: Path, option: str, may_exist: bool = False) -> Path:
        """Claim the first of `path`'s numbered variants that nobody else has."""
        variants = (each for each in numbered(path) if may_exist or not os.path.lexists(each))
        while True:
            with suppress(NameTakenError):
                return self.file(next(variants), option, may_replace=may_exist)


def numbered(path: Path) -> Iterator[Path]:
    """`path`, and then name-2.suffix, name-3.suffix, ..."""
    return chain([path], (path.with_stem(f"{path.stem}-{number}") for number in count(2)))


def new_folder(path: Path) -> Path:
    """Make the first of `path`'s numbered variants that does not exist."""
    variants = numbered(path)
    while True:
        with suppress(FileExistsError):
            (folder := next(variants)).mkdir()
            return folder


def is_same_file(one: Any, other: Any) -> bool:
    if not isinstance(one, str | os.PathLike) or not isinstance(other, str | os.PathLike):
        return False
    one, other = os.path.expanduser(one), os.path.expanduser(other)
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return Path(os.path.realpath(one)) == Path(os.path.realpath(other))


@contextmanager
def _refusing(shown: Any, option: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = "its folder is read-only" if isinstance(error, PermissionError) else error.strerror
        reason = reason or str(error)
        reason = reason if reason.startswith("Windows") else reason[0].lower() + reason[1:]
        raise ParameterError(f"Cannot write {shown}: {reason}.", option) from None
