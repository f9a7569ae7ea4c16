"""A run's progress: a live bar on a terminal, and otherwise plain lines."""

import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from rich import progress as bars

from quickset.cli.display import console, say, show_notes, show_schema
from quickset.workflow.watcher import NoteWarning, Watcher

if TYPE_CHECKING:
    from quickset.data.schema import Schema
    from quickset.training.loop import Progress
    from quickset.workflow.leaderboard import Candidate

SECONDS_PER_REDRAW = 0.1
SECONDS_PER_LINE = 15.0


class TerminalWatcher(Watcher):
    """`every_round` prints each round's errors on a line of its own."""

    def __init__(self, stage: str, quiet: bool = False, every_round: bool = False) -> None:
        self.shown_notes: list[str] = []
        self._quiet, self._every_round = quiet, every_round and not quiet
        if not quiet:
            warnings.simplefilter("ignore", NoteWarning)  # `loaded` shows it
        screen = console(stderr=True)
        self._is_live = screen.is_terminal and not quiet and not every_round
        self._bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(16),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[detail]}", markup=False),
            console=screen,
            transient=True,
            disable=not self._is_live,
            redirect_stdout=console().is_terminal,
        )
        self._task = self._bar.add_task(stage, total=None, detail="")
        self._stage, self._total, self._n_scored = stage, 0, 0
        self._shown_at = time.monotonic()

    def __enter__(self) -> Self:
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if self._is_live:
            with suppress(OSError):  # the terminal may have been closed
                self._bar.stop()

    def loaded(self, schema: "Schema", n_rows: int, notes: Sequence[str]) -> None:
        if self._quiet:
            return
        self.__exit__()
        show_schema(schema, n_rows)
        show_notes(notes)
        self.shown_notes += notes
        self.__enter__()

    def started(self, stage: str, total: int | None = None) -> None:
        self._stage, self._total = stage, total or 0
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(stage, total=total, detail="")

    def advanced(self, progress: "Progress") -> None:
        if self._every_round:
            say(f"{self._stage}, round {_count(progress)}  {_errors(progress.scores, True)}")
        elif self._is_due():
            detail = f"{_count(progress)}  {_errors(progress.scores, False)}"
            self.show(f"{progress.share_done:.0%}, round {detail}", progress.share_done, 1)

    def scored(self, candidate: "Candidate") -> None:
        self._n_scored += 1
        if self._is_live or self._is_due():
            self.show(f"{self._n_scored:,}/{self._total:,} candidates", self._n_scored, self._total)

    def show(self, detail: str, completed: float = 0, total: int | None = None) -> None:
        self._bar.update(self._task, completed=completed, total=total, detail=detail)
        if not self._is_live and not self._quiet:
            say(f"{self._stage}: {detail}", stderr=True)

    def counted(self, n_rows: int) -> None:
        if self._is_due():
            self.show(f"{n_rows:,} rows")

    def _is_due(self) -> bool:
        pause = SECONDS_PER_REDRAW if self._is_live else SECONDS_PER_LINE
        if is_due := time.monotonic() - self._shown_at >= pause:
            self._shown_at = time.monotonic()
        return is_due


def _count(progress: "Progress") -> str:
    total = f"/{progress.total:,}" if progress.total else ""
    return f"{progress.iteration:,}{total}" + (f" ({progress.stage})" if progress.stage else "")


def _errors(scores: dict[str, float], in_full: bool) -> str:
    """A bar has room only for the errors of the rows that judge the model best."""
    rows = "validation" if "validation_loss" in scores else "training"
    if in_full or f"{rows}_mse" not in scores:
        return "  ".join(f"{name.replace('_', ' ')} {x:.6g}" for name, x in scores.items())
    return f"{rows} loss {scores[f'{rows}_loss']:.4g}, MSE {scores[f'{rows}_mse']:.4g}"
