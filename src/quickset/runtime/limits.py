"""Stated limits. Input past one is refused before any large allocation."""

MAX_CLASSES = 1_000
MAX_COLUMNS = 1_000_000
MAX_LEVELS = 5_000_000
MAX_BINS = 65_535
MAX_DEPTH = 10_000
MAX_LEAVES = 2**20
MAX_ROUNDS = 1_000_000
MAX_ROWS = 2**31 - 1
MAX_GRID_SIZE = 10_000
MAX_MODEL_BYTES = 4 * 2**30
