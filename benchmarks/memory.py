"""Peak memory of a fit above its input, each library in a process of its own. Needs Linux."""

import ctypes
import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cases
import peers
from timing import IS_TRIAL


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def peak_megabytes(work: Callable[[], Any]) -> float:
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would hide what the work needs
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS")
    work()
    return _megabytes("VmHWM") - before


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    if IS_TRIAL:
        return function(*args)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def fit_megabytes(case: str, library: str) -> float:
    fit = getattr(peers, f"fit_{library}")
    fit(cases.synthetic(3000, 5, trees=2)[0])  # load the library's code
    job = cases.HEADLINE[case]()[0].briefly(10)
    return peak_megabytes(lambda: fit(job))


if __name__ == "__main__":
    for case in cases.HEADLINE:
        peaks = (
            f"{library} {in_new_process(fit_megabytes, case, library):.1f} MB"
            for library in ("quickset", "xgboost", "lightgbm")
        )
        print(f"{case:16}", ", ".join(peaks), flush=True)
