"""Standalone scorers: a model as Java, C or ONNX."""

import os
from contextlib import ExitStack
from pathlib import Path

from quickset.interop.exporters.c import c_sources, prefix_for
from quickset.interop.exporters.java import class_name_for, java_source
from quickset.model.model import Model
from quickset.runtime.atomic import replacing
from quickset.runtime.errors import ParameterError, listing, suggestion

__all__ = ["FORMATS", "class_name_for", "export_model"]

FORMATS = ("java", "c", "onnx")


def export_model(model: Model, format: str, path: str | os.PathLike[str]) -> list[Path]:
    """Write the model, and return the files written: `path`, and for C a header beside it."""
    chosen, path = str(format).lower(), Path(path)
    if chosen not in FORMATS:
        raise ParameterError(
            f"format must be one of {listing(FORMATS)}, not {format!r}."
            + suggestion(format, FORMATS),
            "format",
        )
    if chosen != "onnx" and path.suffix != f".{chosen}":
        raise ParameterError(
            f"The compiler needs a file name that ends in .{chosen}, not {path.name!r}.", "path"
        )
    if chosen == "java":
        files = {path: java_source(model, path.stem).encode("ascii")}
    elif chosen == "c":
        source, header = c_sources(model, prefix_for(path.stem))
        files = {path: source.encode("ascii"), path.with_suffix(".h"): header.encode("ascii")}
    else:
        from quickset.interop.exporters.onnx_model import onnx_model

        files = {path: onnx_model(model).SerializeToString()}
    _write_all(files)
    return list(files)


def _write_all(files: dict[Path, bytes]) -> None:
    """No file is replaced until all have been written."""
    for path in filter(Path.is_dir, files):
        raise ParameterError(f"Cannot write {path}: it is a folder.", "path")
    with ExitStack() as drafts:
        for path, content in files.items():
            drafts.enter_context(replacing(path)).write_bytes(content)
