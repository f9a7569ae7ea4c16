"""The kinds of job. Each has an estimator, and its own losses and parameters."""

from typing import Literal

Task = Literal["classification", "regression", "ranking", "survival"]
