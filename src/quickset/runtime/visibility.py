"""Users' text, made harmless to a line, a terminal or XML."""

from unicodedata import category

HIDDEN_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")  # controls, halves of pairs, line separators
# The marks that reverse text, and two that XML forbids.
HIDDEN_MARKS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff"


def visible(text: str) -> str:
    """With control codes spelt out."""
    if text.isprintable():
        return text
    return "".join(
        ascii(mark)[1:-1] if category(mark) in HIDDEN_CATEGORIES or mark in HIDDEN_MARKS else mark
        for mark in text
    )
