"""The kernels take other paths on other processors, so each that can run here is checked."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from quickset.runtime.jit.target import has_feature

FOLDER = Path(__file__).parent
PROCESSORS = {
    "nehalem": "sse4.2",
    "haswell": "avx2",
    "skylake-avx512": "avx512bw",
}
# Code for a newer processor cannot run here, and nothing that CI could install would change that.
RUNNABLE = [name for name, feature in PROCESSORS.items() if has_feature(feature)]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 processor")
@pytest.mark.parametrize("processor", RUNNABLE)
def test_older_processors_give_the_same_scores_within_bounds(processor):
    feature = PROCESSORS[processor]
    features = list(PROCESSORS.values())
    settings = {
        "NUMBA_CPU_NAME": processor,
        "NUMBA_CPU_FEATURES": ",".join(
            f"+{name}" for name in features[: features.index(feature) + 1]
        ),
        "NUMBA_BOUNDSCHECK": "1",
    }
    files = [
        FOLDER / "test_prediction.py",
        FOLDER / "test_file.py",
        FOLDER.parent / "data/binning/test_search.py",
    ]
    chosen = "(both_methods and 3]) or vector_leaves or through_tails or version_1"
    chosen += " or (searchsorted and mixed)"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-p",
        "no:cacheprovider",
        "-k",
        chosen,
        *files,
    ]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
