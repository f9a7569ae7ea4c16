"""Text as hashed n-grams. Java and C find the same ones.

A word is a run of UTF-8 bytes that are ASCII letters or digits, in either case, or not ASCII.
The n-grams are each word, each word with the one before it, and every four bytes of the words
set between single spaces:

    "Not bad!"    not, bad;  ^ not, not bad;  " not", "not ", "ot b", "t ba", " bad", "bad "
"""

from dataclasses import dataclass

import numpy as np

from quickset.model.forest import starts_of
from quickset.runtime.jit.intrinsics import optimization_barrier
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Bytes, Int64s, UInt32s

MOST_BYTES = 20_000  # of a text that are read
WORD, PAIR, LETTERS = range(3)
LOW_32 = 2**32 - 1
FNV_START, FNV_PRIME, SPREAD = 0x811C9DC5, 0x01000193, 0x45D9F3B
SPACE = 32


@dataclass(frozen=True, eq=False)
class Grams:
    """The n-grams of each distinct text. The low two bits of a hash tell its kind."""

    hashes: np.ndarray  # uint32
    starts: np.ndarray  # int64 (distinct texts + 1)
    text_of_row: np.ndarray

    @classmethod
    def of(cls, texts: np.ndarray) -> "Grams":
        """From strings and None."""
        places: dict[str | None, int] = {}
        rows = np.array([places.setdefault(text, len(places)) for text in texts.tolist()], np.intp)
        encoded = [(text or "")[:MOST_BYTES].encode(errors="replace") for text in places]
        encoded = [each[:MOST_BYTES] for each in encoded]
        ends = starts_of([len(each) for each in encoded])
        hashes = np.empty(2 * (int(ends[-1]) + len(encoded)), np.uint32)
        starts = np.zeros(len(ends), np.int64)
        _hash_grams(np.frombuffer(b"".join(encoded), np.uint8), ends, hashes, starts)
        return cls(hashes[: starts[-1]], starts, rows)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """For each row; NaN for a text without a word."""
        counts, scores = np.diff(self.starts), np.full(len(self.starts) - 1, np.nan)
        if len(found := np.flatnonzero(counts)):
            own = weights.take(self.hashes & np.uint32(len(weights) - 1))
            sums = np.add.reduceat(own, self.starts[found], dtype=np.int64)
            scores[found] = sums / np.sqrt(counts[found])
        return scores[self.text_of_row]


@inline
def _finished(bits: int, kind: int) -> int:
    bits = (bits ^ bits >> 16) * SPREAD & LOW_32
    bits = (bits ^ bits >> 16) * SPREAD & LOW_32
    return (bits ^ bits >> 16) << 2 & LOW_32 | kind


@kernel
def _hash_grams(text: Bytes, ends: Int64s, hashes: UInt32s, starts: Int64s) -> None:
    """Write `hashes`, which has room for two a byte and two a text, and `starts`."""
    count = 0
    for index in range(1, len(ends)):
        word, before, window = FNV_START, 0, SPACE
        for at in range(ends[index - 1], ends[index] + 1):
            optimization_barrier()
            byte = text[at] + 0 if at < ends[index] else SPACE
            if 97 <= byte | 32 <= 122:
                byte |= 32
            elif byte < 128 and not 48 <= byte <= 57:
                byte = SPACE
            if byte != SPACE:
                word = (word ^ byte) * FNV_PRIME & LOW_32
            elif window & 255 == SPACE:
                continue
            else:
                hashes[count] = _finished(word, WORD)
                hashes[count + 1] = _finished((before * FNV_PRIME + word) & LOW_32, PAIR)
                word, before, count = FNV_START, word, count + 2
            window = (window << 8 | byte) & LOW_32
            if window >> 24:
                hashes[count] = _finished(window, LETTERS)
                count += 1
        starts[index] = count
