import numpy as np

from quickset.data.targets import Targets
from quickset.reports.evaluation import Evaluation


def evaluation_of(name, target, predictions=None, table=None, **fields):
    return Evaluation(name, Targets(np.asarray(target), **fields), predictions, table)
