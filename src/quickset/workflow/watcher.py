"""Following a run or a grid while it works."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from quickset.runtime.errors import QuicksetWarning

if TYPE_CHECKING:
    from quickset.data.schema import Schema
    from quickset.training.loop import Progress
    from quickset.workflow.leaderboard import Candidate


class NoteWarning(QuicksetWarning):
    """One of a run's notes that must not be missed."""


class Watcher:
    """Override what matters. A grid calls the last three from several threads."""

    def loaded(self, schema: "Schema", n_rows: int, notes: Sequence[str]) -> None:
        """The table is read and encoded."""

    def started(self, stage: str, total: int | None = None) -> None:
        """A stage begins; rounds count from 1 again. A grid's search has a `total`."""

    def advanced(self, progress: "Progress") -> None:
        """A round of the current stage is done. A grid's search calls `tried` instead."""

    def tried(self, params: Mapping[str, Any], progress: "Progress") -> None:
        """A round is done in the fit of the grid's candidate that has these varied parameters."""

    def scored(self, candidate: "Candidate") -> None:
        """A grid's candidate has its metrics or its error."""

    def should_stop(self) -> bool:
        """Asked after every round. True ends the work as Ctrl-C does, keeping what is done."""
        return False
