"""The migration of runs that release 0.1.0 pickled. Nothing else imports this module.

A pickle names each class by the module that it was in, and a run was in this one. Each class here
takes its old state, and then becomes today's class.
"""

import sys
from typing import Any

from quickset.data.frames import table, vector
from quickset.workflow.train import run

Split, Deferred = run.FoldSplit, table.Deferred


class Run(run.Run):
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"was_renamed": False})
        object.__setattr__(self, "__class__", run.Run)


class Table(table.Table):
    def __setstate__(self, state: dict[str, Any]) -> None:
        given = state["names"], state["natives"], state["_n_rows"]
        super().__init__(*given, named=state["named"], texts=state["texts"])
        object.__setattr__(self, "__class__", table.Table)


class Vector(vector.Vector):
    __slots__ = ()

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        super().__init__(**state[1])
        object.__setattr__(self, "__class__", vector.Vector)


# The rows of kept splits come later in the pickle than the run, so this is in time for them.
sys.modules["quickset.data.table"] = sys.modules["quickset.data.vector"] = sys.modules[__name__]
