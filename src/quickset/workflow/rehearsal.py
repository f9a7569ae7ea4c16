"""A rehearsal: the checks of `train` or `grid` without the fit, and every error, not the first.

Each check raises, as it does in a real run. The option that it blames is then left out, and the
checks are made again, until they pass. For max_depth=0 with a response that is also ignored:

    first time     max_depth must be from 1 ...       leave out max_depth
    second time    The response cannot be ignored     leave out ignored_columns
    third time     passes
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from quickset.data.read_options import ReadOptions
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.training.parameters import PARAMETERS
from quickset.workflow.grid.api import check_search, grid_request
from quickset.workflow.options import ROLE_OPTIONS, TASK_ROLES, Command
from quickset.workflow.references import Source
from quickset.workflow.request import Request
from quickset.workflow.rows.loading import load_rows
from quickset.workflow.rows.storage import Place
from quickset.workflow.train.api import check_run, train_request

Problems = dict[str, QuicksetError]  # by the option to put right, or "data"
# Without these, the rows would be judged for some other model.
ESSENTIAL = {"data", "response", "checkpoint"}
# What takes the place of an option that is wrong or wanting, so that the checks can go on.
STAND_INS = {"response": 0, "max_candidates": 1}
CHOOSE_TASK = {"loss", "distribution", "classification", "other_responses", *TASK_ROLES}
DEPEND_ON_TASK = {
    "classification", "eval_metric", "sort_by", "shared_trees",
    *(name for name, parameter in PARAMETERS.items() if parameter.task),
}  # fmt: skip
DEPEND_ON_EVERY_ROW = {*DEPEND_ON_TASK, "fold_column", "holdout_fraction"}
# What messages call an option, besides its name.
SYNONYMS = {
    "response": "targets?|relevances?|time is|lower bound",
    "other_responses": "responses",
    "weight_column": "sample_weight",
    "n_classes": "its classes",
    "n_folds": "folds",
    "fold_column": "folds",
    "holdout_fraction": "holdout|validation",
}


@dataclass(eq=False)
class Rehearsal:
    """`problems` may start with those of options that could not even be read.

    `check_place` raises if the result has nowhere to go. `sample_of` gives some of the rows of a
    source that is too large to check whole, or None. The run settles what a sample cannot.
    """

    command: Command
    data: Any
    check_place: Callable[[Request], None]
    sample_of: Callable[[Source], Any] = lambda _: None
    problems: Problems = field(default_factory=dict)
    _is_sampled: bool = False

    def run(self, arguments: Mapping[str, Any]) -> Problems:
        given, left_out = dict(arguments), set(self.problems)
        while True:
            stand_ins = {name: STAND_INS[name] for name in left_out & STAND_INS.keys()}
            try:
                self._check(given | stand_ins, reads_rows=not left_out & ESSENTIAL)
                return self.problems
            except QuicksetError as error:
                name = _blamed(error, given)
                if not self._is_doubtful(error, name, left_out):
                    self.problems.setdefault(name, error)
                causes = {name}
                if name not in {*given, *STAND_INS, "data"}:  # others need it, so they must go
                    causes = {each for each in given if _mentions(error, each)} or {"data"}
                if causes <= left_out:
                    return self.problems
                left_out |= causes
                given = {key: value for key, value in given.items() if key not in causes}

    def _check(self, arguments: Mapping[str, Any], reads_rows: bool) -> None:
        if self.command == "grid":
            request, space, indexes = grid_request(self.data, arguments)
        else:
            request = train_request(self.data, arguments)
        self.check_place(request)
        if not reads_rows:
            return
        validation = request.validation and self._sampled(request.validation)
        request = replace(request, source=self._sampled(request.source), validation=validation)
        with Place(request) as place:
            rows = load_rows(request, place)
        if self.command == "grid":
            check_search(request, rows, space, indexes)
        else:
            check_run(request, rows)

    def _sampled(self, source: Source) -> Source:
        if (sample := self.sample_of(source)) is None:
            return source
        self._is_sampled = True
        return Source(sample, ReadOptions())

    def _is_doubtful(self, error: QuicksetError, name: str, left_out: set[str]) -> bool:
        """Whether it may come only of leaving out an option, or some rows."""
        if self._is_sampled and (name in DEPEND_ON_EVERY_ROW or type(error) is not ParameterError):
            return True
        if name in DEPEND_ON_TASK and left_out & CHOOSE_TASK:
            return True
        if name == "response" and "checkpoint" in left_out:
            return True
        needed = re.search(r" (needs|without) .*", str(error))
        return needed is not None and any(_mentions(needed[0], each) for each in left_out)


def _blamed(error: QuicksetError, given: Mapping[str, Any]) -> str:
    """The option that an error names or speaks of, or whose column it does, or else "data"."""
    if isinstance(error, ParameterError) and error.name:
        return error.name
    names = (*given, "n_folds", "query_column")  # which may be needed without being given
    found = {name: match.start() for name in names if (match := _mentions(error, name))}
    roles = (name for name in ROLE_OPTIONS if name in given and repr(given[name]) in str(error))
    return min(found, key=found.__getitem__) if found else next(roles, "data")


def _mentions(message: Any, option: str) -> re.Match[str] | None:
    """Outside quotes, since those hold columns' names and values."""
    if option == "workspace":
        return None
    words = filter(None, [option, option.removesuffix("_column"), SYNONYMS.get(option)])
    unquoted = re.sub(r"(?<!\w)'[^']*'", "", str(message))
    return re.search(rf"\b({'|'.join(words)})\b", unquoted, re.IGNORECASE)
