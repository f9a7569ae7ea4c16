"""What every result that users hold can do: print, show in a notebook, and be saved."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from quickset.reports.rendering import page, terminal
from quickset.reports.rendering.outline import Outline
from quickset.reports.results import fields_of, rebuilt
from quickset.runtime.atomic import replacing
from quickset.runtime.errors import DataError, ParameterError


class Document:
    """Mixed into a dataclass of plain results."""

    def naming(self, names: Mapping[str, str | None]) -> Self:
        """With more of its `names`. None leaves one as it is."""
        results: Any = self
        return replace(results, names=results.names | {k: v for k, v in names.items() if v})

    def _outline(self) -> Outline:
        raise NotImplementedError

    def _terminal_outline(self) -> Outline:
        return self._outline()

    def to_json(self) -> str:
        return json.dumps(self, default=fields_of, allow_nan=False, separators=(",", ":"))

    def to_dict(self) -> dict[str, Any]:
        return json.loads(self.to_json())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            return rebuilt(cls, json.loads(text))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise DataError(f"This is not a Quickset report ({error}).") from None

    def to_html(self) -> str:
        """One page that needs no other file and no network."""
        return page.document(self._outline())

    def save(self, path: str | os.PathLike[str]) -> None:
        forms: dict[str, Callable[[], str]] = {
            ".html": self.to_html,
            ".htm": self.to_html,
            ".json": self.to_json,
            ".txt": lambda: f"{self}\n",
        }
        form = forms.get(Path(path).suffix.lower())
        if form is None:
            raise ParameterError(f"A report is saved as .html, .json or .txt, not {path}.", "path")
        with replacing(path) as draft:
            draft.write_text(form(), encoding="utf-8")

    def __repr__(self) -> str:
        return terminal.plain_text(self._terminal_outline())

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        return terminal.renderables(self._terminal_outline(), options.max_width)

    def _repr_html_(self) -> str:
        return page.framed(self._outline())
