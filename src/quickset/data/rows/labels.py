"""Labels as codes: of classes, groups or times, which every worker must code alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quickset.data.targets import labels_of
from quickset.runtime.communicator import ALONE, Communicator


@dataclass(frozen=True, eq=False)
class Labels:
    classes: np.ndarray  # those of every worker
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def joined(
        cls, parts: Sequence["Labels"], name: str, communicator: Communicator = ALONE
    ) -> "Labels":
        """This worker's parts end to end, coded by the labels of all workers' parts."""
        if len(parts) == 1 == communicator.size:
            return parts[0]
        everyone = communicator.gather([part.classes for part in parts])
        found = [classes for own in everyone for classes in own]
        kinds = {each.dtype.kind for each in found if len(each)}
        dtype = object if len(kinds) > 1 and not kinds <= set("iuf") else None
        filled = [np.asarray(each, dtype) for each in found if len(each)] or found
        classes, positions = labels_of(np.concatenate(filled), name)
        tables = np.split(positions, np.cumsum([len(each) for each in found]))
        tables = tables[sum(map(len, everyone[: communicator.rank])) :]
        pairs = zip(tables, parts, strict=False)
        codes = [np.append(table, np.int32(-1))[part.codes] for table, part in pairs]
        return cls(classes, np.concatenate([np.zeros(0, np.int32), *codes]))

    def take(self, rows: np.ndarray, communicator: Communicator) -> "Labels":
        codes = self.codes[rows]
        occurs = communicator.sum(np.bincount(codes, minlength=len(self.classes))) > 0
        return Labels(self.classes[occurs], (np.cumsum(occurs, dtype=np.int32) - 1)[codes])
