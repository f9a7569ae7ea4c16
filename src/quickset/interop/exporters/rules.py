"""Decisions that every export format shares."""

from typing import NamedTuple

from quickset.model.model import Model
from quickset.runtime.errors import ModelError

MAX_EXPORT_BYTES = 2**31 - 2**20  # Java's arrays and ONNX's protobuf both end at 2 GiB


class OffsetColumns(NamedTuple):
    """The names under which a raw row carries its offset and exposure; None if it does not."""

    offset: str | None = None
    exposure: str | None = None
    either: bool = False  # whether one of the two is enough


def offset_columns(model: Model) -> OffsetColumns:
    if not model.needs_offset:
        return OffsetColumns()
    if model.roles.offset is not None or model.roles.exposure is not None:
        return OffsetColumns(model.roles.offset, model.roles.exposure)
    taken = set(model.schema.names)
    exposure = unused_name("exposure", taken) if model.objective.link.is_multiplicative else None
    return OffsetColumns(unused_name("offset", taken), exposure, either=True)


def unused_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def decision_threshold(model: Model) -> float:
    """Slightly lowered, because exp() differs in its last digit from one library to the next.

    A calibrated model gives many rows the same probability, and that may be the threshold.
    """
    is_half = abs(model.threshold - 0.5) < 1e-15  # every library agrees on exp(0)
    return float(model.threshold) * (1 if is_half else 1 - 2.0**-44)


def check_size(n_bytes: int, format: str) -> None:
    if n_bytes > MAX_EXPORT_BYTES:
        raise ModelError(
            f"This model needs {n_bytes / 2**30:.1f} GiB as {format}; the limit is 2 GiB."
        )
