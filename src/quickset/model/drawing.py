"""One tree as a picture and as indented text."""

import os
from dataclasses import dataclass
from html import escape
from pathlib import Path
from unicodedata import east_asian_width

import numpy as np

from quickset.model.inspection import Node, traverse
from quickset.model.model import Model
from quickset.runtime.atomic import replacing
from quickset.runtime.errors import ParameterError
from quickset.runtime.visibility import visible

LONGEST_LINE = 48
LETTER, LINE, PADDING, GAP = 7.3, 16, 8, 10  # pixels, at a 12-pixel monospace font
EDGE = 118  # between a box and its children, with room for a label
BOX_HEIGHT = 2 * LINE + PADDING
FILLS = {"split": "#f3f4f6", "up": "#dbeafe", "down": "#ffedd5", "cut": "#ffffff"}


@dataclass(frozen=True, repr=False)
class Drawing:
    """Notebooks show `svg`; printing shows `text`."""

    svg: str
    text: str

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return self.text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to an .svg file, or the text to a .txt file."""
        content = {".svg": self.svg, ".txt": self.text}.get(Path(path).suffix.lower())
        if content is None:
            raise ParameterError(f"A drawing is saved as .svg or .txt, not as {path}.", "path")
        with replacing(path) as draft:
            draft.write_text(content + "\n", encoding="utf-8")


def draw_tree(model: Model, tree: int = 0, max_depth: int | None = None) -> Drawing:
    """The root is at the left. Nodes deeper than `max_depth` are left out."""
    if max_depth is not None and not (isinstance(max_depth, int | np.integer) and max_depth >= 0):
        raise ParameterError(f"max_depth must be 0 or more, not {max_depth!r}.", "max_depth")
    visited = traverse(model, tree, descend=lambda split: split.depth != max_depth)
    nodes = {node.node: node for node in visited}
    title = f"Tree {tree}"
    if model.n_outputs > model.forest.leaf_width:
        output = model.forest.tree_output[tree]
        title += (
            f", class {names[output]}"
            if (names := model.objective.class_names) and model.objective.outputs_compete
            else f", output {output}"
        )
    title = visible(title)
    return Drawing(_svg(title, nodes), _text(title, nodes))


def _lines(node: Node, nodes: dict[int, Node]) -> tuple[str, str]:
    if node.value is None:
        heading = str(node.condition) + ("" if node.left in nodes else " …")
    else:
        heading = ", ".join(f"{value:+.4g}" for value in np.atleast_1d(node.value))
    size = f"{node.rows:,} rows" if node.rows else f"cover {node.cover:.4g}" if node.cover else ""
    facts = f"#{node.node}", size, f"gain {node.gain:.4g}" if node.gain else ""
    return visible(heading), ", ".join(filter(None, facts))


def _edge_label(parent: Node, child: Node) -> str:
    is_left = child.node == parent.left
    return ("yes" if is_left else "no") + (", missing" if is_left == parent.missing_left else "")


def _text(title: str, nodes: dict[int, Node]) -> str:
    lines, indents = [title], {0: ""}
    for node in nodes.values():
        lead = ""
        if node.parent is not None:
            parent, indent = nodes[node.parent], indents[node.parent]
            branch, rail = ("├─ ", "│  ") if node.node == parent.left else ("└─ ", "   ")
            lead, indents[node.node] = (
                f"{indent}{branch}{_edge_label(parent, node)}: ",
                indent + rail,
            )
        heading, facts = _lines(node, nodes)
        lines.append(f"{lead}{heading}  ({facts})")
    return "\n".join(lines)


def _shortened(line: str) -> str:
    """A list of levels loses its end; a long name must not push out its threshold."""
    if len(line) <= LONGEST_LINE:
        return line
    tail = 0 if " in {" in line else LONGEST_LINE // 2
    return f"{line[: LONGEST_LINE - tail - 1]}…{line[len(line) - tail :]}"


def _width(lines: tuple[str, ...]) -> int:
    letters = (sum(1 + (east_asian_width(c) in "WF") for c in _shortened(line)) for line in lines)
    return round(max(letters) * LETTER) + 2 * PADDING


def _middles(nodes: dict[int, Node]) -> dict[int, float]:
    """Heights: the ends one under another, and each split halfway between its children."""
    ends = [node.node for node in nodes.values() if node.left not in nodes]
    middles = {
        end: 2 * LINE + BOX_HEIGHT / 2 + i * (BOX_HEIGHT + GAP) for i, end in enumerate(ends)
    }
    for node in reversed(nodes.values()):
        if node.left in middles and node.right in middles:
            middles[node.node] = (middles[node.left] + middles[node.right]) / 2
    return middles


def _svg(title: str, nodes: dict[int, Node]) -> str:
    lines = {number: _lines(node, nodes) for number, node in nodes.items()}
    widths = [0] * (max(node.depth for node in nodes.values()) + 1)
    for node in nodes.values():
        widths[node.depth] = max(widths[node.depth], _width(lines[node.node]))
    lefts, middles = (
        GAP + np.cumsum([0, *widths]) + EDGE * np.arange(len(widths) + 1),
        _middles(nodes),
    )
    parts = []
    for node in nodes.values():
        x, y = lefts[node.depth], middles[node.node]
        if node.parent is not None:
            label = _edge_label(nodes[node.parent], node)
            parts.append(
                f'<path d="M{x - EDGE} {middles[node.parent]:.1f}h{LINE}V{y:.1f}H{x}" fill="none" '
                f'stroke="#6b7280"/><text x="{x - PADDING}" y="{y - 5:.1f}" text-anchor="end" '
                f'fill="#4b5563">{label}</text>'
            )
        parts.append(_box(node, lines[node.node], x, y, widths[node.depth], node.left in nodes))
    width = max(lefts[-1] - EDGE + GAP, round(len(title) * 2 * LETTER))
    height = round(max(middles.values()) + BOX_HEIGHT / 2 + GAP)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="12" fill="#111827" '
        f'role="img"><title>{escape(title)}</title><rect width="100%" height="100%" fill="#fff"/>'
        f'<text x="{GAP}" y="{GAP + 10}" font-weight="bold">{escape(title)}</text>'
        f"{''.join(parts)}</svg>"
    )


def _box(node: Node, lines: tuple[str, str], x: int, y: float, width: int, is_open: bool) -> str:
    kind = "split" if is_open else "cut"
    if node.value is not None:
        kind = "down" if isinstance(node.value, float) and node.value < 0 else "up"
    heading, facts = (escape(_shortened(line)) for line in lines)
    return (
        f'<g><title>{escape(lines[0])}</title><rect x="{x}" y="{y - BOX_HEIGHT / 2:.1f}" '
        f'width="{width}" height="{BOX_HEIGHT}" rx="5" fill="{FILLS[kind]}" stroke="#9ca3af"/>'
        f'<text x="{x + PADDING}" y="{y - 4:.1f}" font-weight="bold">{heading}</text>'
        f'<text x="{x + PADDING}" y="{y + LINE - 4:.1f}" fill="#4b5563">{facts}</text></g>'
    )
