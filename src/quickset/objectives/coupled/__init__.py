"""Losses in which a row's derivatives depend on other rows: those of its query, or of its risk set.

Such an objective has no pointwise kernels. `among` gives it a `Coupling` of one set of rows, which
the engine asks for derivatives at the start of each round.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from quickset.objectives.objective import Objective, Sample
from quickset.runtime.communicator import Communicator
from quickset.runtime.errors import ParameterError
from quickset.runtime.team import Team

if TYPE_CHECKING:
    from quickset.data.targets import Targets

Learnt = Mapping[str, np.ndarray]


class Coupling:
    """A loss on this worker's share of some rows. Every worker calls each method together.

    Results depend on the scores alone, never on earlier calls, so a checkpoint carries on exactly.
    """

    team: Team | None = None  # whose threads it may use

    def derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gradients and hessians, before each row's own weight."""
        raise NotImplementedError

    def loss(self, scores: np.ndarray) -> float:
        """The mean, over all workers' rows."""
        raise NotImplementedError

    def learnt(self, scores: np.ndarray) -> Learnt:
        """What the loss fits beside the trees, for the model to keep."""
        return {}


class Linked:
    """This worker's rows, between those of the other workers that are linked to someone else's.

    They stay in the order of the whole table, so a sum over linked rows runs alike everywhere.
    """

    def __init__(self, is_linked: np.ndarray, communicator: Communicator) -> None:
        self._rows, self._communicator = np.flatnonzero(is_linked), communicator
        first = int(communicator.before(np.array(len(self._rows))))
        self.own = slice(first, first + len(is_linked))

    def joined(self, values: np.ndarray) -> np.ndarray:
        if self._communicator.size == 1:
            return np.ascontiguousarray(values)
        parts, rank = self._communicator.gather(values[self._rows]), self._communicator.rank
        return np.concatenate([*parts[:rank], values, *parts[rank + 1 :]])


@dataclass(frozen=True, eq=False)
class CoupledObjective(Objective):
    derivatives: Any = None
    errors: Any = None
    coupling: Coupling | None = None
    learnt: Learnt = field(default_factory=dict)  # of a finished model

    couples_rows = True
    learnt_names: ClassVar[tuple[str, ...]] = ()  # of arrays of one length

    def couple(self, targets: "Targets", communicator: Communicator) -> Coupling:
        raise NotImplementedError

    def among(self, targets: "Targets", communicator: Communicator) -> Self:
        return replace(self, coupling=self.couple(targets, communicator))

    def with_function(self, function: Callable[..., Any]) -> Self:
        raise ParameterError(f"loss cannot be a function for {self.task}.", "loss")

    def knowing(self, learnt: dict[str, np.ndarray]) -> Self:
        if set(learnt) != set(self.learnt_names) or len(set(map(len, learnt.values()))) > 1:
            raise ValueError(f"the {self.name} loss learns {' and '.join(self.learnt_names)}")
        return replace(self, learnt=learnt)

    def learns(self, targets: "Targets") -> bool:
        """Whether `Coupling.learnt` has anything to give."""
        return True

    @property
    def learns_from_held_out(self) -> bool:
        """Whether that is better learnt from rows which the trees did not see."""
        return False

    @property
    def _coupling(self) -> Coupling:
        assert self.coupling is not None, f"The {self.name} loss needs `among` first."
        return self.coupling

    def intercept(self, sample: Sample) -> np.ndarray:
        """Only differences between scores count."""
        return np.zeros(1)

    def derivatives_at(self, target: np.ndarray, scores: np.ndarray) -> tuple[Any, Any]:
        gradients, hessians = self._coupling.derivatives(scores[0])
        return gradients[None], hessians[None]

    def losses_at(self, target: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """No row has a loss of its own, so each is given the mean."""
        return np.full(len(target), self._coupling.loss(scores[0]))


def weights_of(targets: "Targets") -> np.ndarray:
    return np.ones(len(targets)) if targets.weight is None else targets.weight
