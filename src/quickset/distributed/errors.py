"""How a fit on a cluster fails."""

from quickset.model.model import Model
from quickset.runtime.errors import QuicksetError


class ClusterError(QuicksetError):
    """The cluster could not finish. `checkpoint` is the last model that reached the client."""

    def __init__(
        self, reason: str, checkpoint: Model | None = None, place: str = "this error's checkpoint"
    ) -> None:
        message = reason
        if checkpoint is not None:
            n_rounds = checkpoint.forest.n_iterations
            message += f" The first {n_rounds:,} rounds are in {place}."
        super().__init__(message)
        self.reason, self.checkpoint = reason, checkpoint


class WorkerLostError(Exception):
    """One attempt cannot go on, though another may."""
