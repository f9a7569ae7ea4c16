"""Functions of single numbers whose last bit is the same on every machine.

The C library rounds `log` and `pow` differently from one system to the next, and compiled code
such as SciPy's may fuse a multiplication with an addition. Nothing that reaches a model uses them.
"""

from collections.abc import Callable
from decimal import Context, Decimal

_DECIMALS = Context(prec=28)
ROOT_TOLERANCE = 1e-13
MOST_DOUBLINGS = 64
MOST_ROOT_STEPS = 200


def log(x: float) -> float:
    return float(_DECIMALS.ln(Decimal(x)))


def power(base: float, exponent: float) -> float:
    return float(_DECIMALS.power(Decimal(base), Decimal(exponent)))


def rising_root(function: Callable[[float], float], start: float) -> float:
    """Where a rising function crosses zero; `start` if it never does."""
    near, at_near, step = start, function(start), max(1.0, abs(start) / 16)
    direction = -1.0 if at_near > 0 else 1.0
    for _ in range(MOST_DOUBLINGS if at_near else 0):
        far = near + direction * step
        if (at_far := function(far)) * direction > 0:
            return _root_between(function, near, at_near, far, at_far)
        near, at_near, step = far, at_far, 2 * step
    return start


def _root_between(
    function: Callable[[float], float], a: float, at_a: float, b: float, at_b: float
) -> float:
    """Chandrupatla's method: inverse quadratic interpolation where it is safe, else bisection."""
    share, width = 0.5, abs(b - a)
    for _ in range(MOST_ROOT_STEPS if at_a else 0):
        x = a + share * (b - a)
        at_x = function(x)
        if (at_x > 0) == (at_a > 0):
            c, at_c = a, at_a
        else:
            c, at_c, b, at_b = b, at_b, a, at_a
        a, at_a = x, at_x
        tolerance = ROOT_TOLERANCE * max(abs(a), ROOT_TOLERANCE * width)
        if not at_a or abs(b - a) <= 2 * tolerance:
            break
        place, rise, share = (a - b) / (c - b), (at_a - at_b) / (at_c - at_b), 0.5
        if rise * rise < place and (1 - rise) * (1 - rise) < 1 - place:
            share = at_a / (at_b - at_a) * at_c / (at_b - at_c)
            share += (c - a) / (b - a) * at_a / (at_c - at_a) * at_b / (at_c - at_b)
        least = tolerance / abs(b - a)
        share = min(max(share, least), 1 - least)
    return a if abs(at_a) <= abs(at_b) else b
