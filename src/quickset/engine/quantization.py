"""Gradients as integers: the words that histograms add, and the units of their sums.

`g` is a sum of scaled gradients, `hc` a sum of scaled hessians above a row count in the low
`count_bits`, and `w` a sum of scaled weights, kept only when leaves have a minimum weight.
"""

from quickset.runtime.jit.memory import Int64s, Struct

# Rows are first summed in one word per cell, whose lowest bits count them.
WORD_COUNT_BITS = 13
WORD_ROWS = 2**WORD_COUNT_BITS - 1


class Format(Struct):
    """How a histogram holds its sums: in a plane each, or packed into one as words are.

    Packing halves the memory that small nodes move, which is most of their time.
    """

    n_planes: int
    g_shift: int
    h_mask: int
    h_shift: int
    count_mask: int


class Quantization(Struct):
    """Written for each tree by `gradients.quantizing`, and read by the search for its splits."""

    words: Int64s  # (passes, stride)
    stride: int
    n_passes: int
    g_shift: int  # where the gradient starts in the first pass's word
    count_bits: int
    g_bits: int  # that hold any sum of gradients, but for its sign
    h_is_count: int  # every hessian is 1, so words hold none
    g_scale: float
    h_scale: float
    w_scale: float  # 0 where no weights are summed
    wide: Format
    packed: Format  # serves only trees of one pass
    # The penalties in these units:
    l1: float
    l2: float
    min_h: float
    min_w: float
    noise_gain: float  # what a split of pure noise would gain
