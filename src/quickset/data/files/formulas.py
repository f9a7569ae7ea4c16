"""The formula guard: an apostrophe before text that a spreadsheet would run.

Text that starts with =, +, - or @ is a formula. It is left alone if it can name no function or
cell, as a number, a phone number or a lone sign cannot, so that such identifiers still join.
A spreadsheet that splits on another separator than ours also starts a cell inside a text,
whatever our quotes.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickset.data.arrow import from_numpy, from_strings, to_numpy

_SIGNS = r"[-+/]+|[=@]"
_DIGITS = r"[-+][-0-9 ().,/%$€£]*([0-9][eE][-+]?[0-9]+|[0-9] ?(x|ext\.?) ?[0-9]+)?"
_HARMLESS = rf" *({_SIGNS}|{_DIGITS}) *"
_SUSPECT = r"^[\t\r]|(^|[;\t\r\n])\s*[-=+@]"
_FORMULA = re.compile(
    rf"^(?=[\t\r])|(^|(?<=[;\t\r\n]))(?=[^\S\t\r\n]*[-=+@])(?!{_HARMLESS}([;\t\r\n]|$))"
)


def guarded(texts: pa.Array) -> tuple[pa.Array, int]:
    """The texts, and how many of them were changed."""
    is_suspect = to_numpy(pc.match_substring_regex(texts, _SUSPECT))
    if is_suspect.any():
        is_suspect = is_suspect & ~to_numpy(pc.match_substring_regex(texts, f"^{_HARMLESS}$"))
    if not is_suspect.any():
        return texts, 0
    mask = from_numpy(is_suspect)
    before = texts.filter(mask).to_pylist()
    after = [_FORMULA.sub("'", text) for text in before]
    n_changed = int(np.sum([old != new for old, new in zip(before, after, strict=True)]))
    return pc.replace_with_mask(texts, mask, from_strings(after)), n_changed
