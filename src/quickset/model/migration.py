"""Bringing the header of an older model file up to the current format."""

from typing import Any

Header = dict[str, Any]


def migrated(header: Header, version: int) -> Header:
    for step in _STEPS[version - 1 :]:
        header = step(header)
    return header


def _from_version_1(header: Header) -> Header:
    """Its parameters held some read options, which now belong to the schema."""
    reading = header["params"].pop("reading", {})
    told = {"missing": reading.get("missing", [])}
    # Version 1 did not record which numbers were times of day, and any could be.
    header["spellings"] = [
        told,
        told | {"is_clock": True},
        told | {"date_format": reading.get("date_format", "")},
    ]
    for column in header["columns"]:
        column["spelling"] = {"number": 1, "datetime": 2}.get(column["kind"], 0)
    header["resume"], header["held_out_value"] = header["chosen"].pop("resume", None), None
    header["roles"]["ignored"] = []
    header["derived"] = [
        {"kind": "lookup", "inputs": [each["column"]], "lows": [0], "values": each["values"]}
        | {"sizes": [len(header["columns"][each["column"]]["levels"])]}
        for each in header.pop("encodings")
    ]
    header["numbered"], header["layout"] = False, None
    header["rounds_integers"] = False
    if "n_columns" in reading:
        header["layout"] = {"separator": "", "header": False, "n_columns": reading["n_columns"]}
    return header


_STEPS = (_from_version_1,)
